package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/invoker/inspect"
	"fireworks/snapshotter"
)

// A storedSnapshot is an entry of the store, as --json has it.
type storedSnapshot struct {
	snapshotter.Entry
	State snapshotter.State `json:"state"`
}

func snapshotsCommand() *cobra.Command {
	var l lookout
	var all bool
	cmd := &cobra.Command{
		Use:   "snapshots",
		Short: "List the snapshots in every state, and what each holds compiled",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cli.NeedRoot(); err != nil {
				return err
			}
			// Programs take each element of the plain JSON for a folder in the store.
			var attempts []snapshotter.Status
			if all || !l.asJSON {
				var err error
				if attempts, err = l.attempts(cmd.Context()); err != nil {
					return err
				}
			}
			entries := slices.DeleteFunc(snapshotter.List(l.dataDir), func(e snapshotter.Entry) bool { return e.Generation == 0 })
			slices.SortFunc(entries, func(a, b snapshotter.Entry) int {
				return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(a.Generation, b.Generation))
			})
			elements, rows := []any{}, [][]string{}
			for _, e := range entries {
				elements = append(elements, storedSnapshot{e, e.State()})
				rows = append(rows, []string{cmp.Or(e.Action, "(base)"), e.Kind, age(time.Unix(0, e.Generation)), mib(e.DiskBytes), string(e.State()), holdings(e)})
			}
			for _, a := range attempts {
				if a.State == snapshotter.Declined && slices.ContainsFunc(entries, func(e snapshotter.Entry) bool { return e.Action == a.Action && e.Declined == a.Reason }) {
					continue
				}
				why := "-"
				if a.Reason != "" {
					why = "(" + a.Reason + ")"
				}
				elements, rows = append(elements, a), append(rows, []string{cmp.Or(a.Action, "(base)"), a.Kind, age(a.Since), "-", string(a.State), why})
			}
			if l.asJSON {
				return printJSON(elements)
			}
			slices.SortStableFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
			return printTable(os.Stdout, "ACTION\tKIND\tAGE\tDISK\tSTATE\tCOMPILED", rows)
		},
	}
	l.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&all, "all", false, "with --json: add those that are queued, building or failed, as the table does")
	return cmd
}

// attempts lists what has no folder in the store: the builds of any running server, and the failed loads on disk.
func (l *lookout) attempts(ctx context.Context) (attempts []snapshotter.Status, err error) {
	clients, err := l.connect(ctx)
	if err != nil && !errors.Is(err, inspect.ErrNoServer) {
		return nil, err
	}
	for _, client := range clients {
		builds, err := client.Builds(ctx)
		if err != nil && !errors.Is(err, inspect.ErrStopped) {
			return nil, err
		}
		attempts = append(attempts, builds...)
	}
	for _, failure := range snapshotter.ListFailures(l.dataDir) {
		at := slices.IndexFunc(attempts, func(a snapshotter.Status) bool { return a.Action == failure.Action && a.Namespace == failure.Namespace })
		if at < 0 {
			attempts = append(attempts, failure)
		} else if attempts[at].State == snapshotter.Failed && attempts[at].Reason == "" {
			attempts[at] = failure
		}
	}
	return attempts, nil
}

func holdings(e snapshotter.Entry) string {
	holds := cmp.Or(strings.Join(e.JIT, ", "), "-")
	for _, code := range e.Dropped {
		holds += fmt.Sprintf(" (dropped %s: %s)", code.Function, code.Reason)
	}
	switch {
	case e.Traffic != nil && e.Declined != "":
		return "(not warmed by traffic: " + e.Declined + ")"
	case e.Traffic != nil:
		return holds + fmt.Sprintf(" (warmed by %d calls)", e.Traffic.Calls)
	case e.Declined != "":
		return "(no snapshot: " + e.Declined + ")"
	}
	return holds
}
