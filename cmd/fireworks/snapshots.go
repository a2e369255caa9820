package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/snapshotter"
)

func snapshotsCommand() *cobra.Command {
	var dataDir string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "snapshots",
		Short: "List the snapshots, and what each holds compiled",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := cli.NeedRoot(); err != nil {
				return err
			}
			entries := slices.DeleteFunc(append([]snapshotter.Entry{}, snapshotter.List(dataDir)...),
				func(e snapshotter.Entry) bool { return e.Generation == 0 })
			slices.SortFunc(entries, func(a, b snapshotter.Entry) int {
				return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(a.Generation, b.Generation))
			})
			if asJSON {
				return json.NewEncoder(os.Stdout).Encode(entries)
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ACTION\tKIND\tAGE\tDISK\tCOMPILED")
			for _, e := range entries {
				holds := cmp.Or(strings.Join(e.JIT, ", "), "-")
				for _, code := range e.Dropped {
					holds += fmt.Sprintf(" (dropped %s: %s)", code.Function, code.Reason)
				}
				switch {
				case e.Traffic != nil && e.Declined != "":
					holds = "(not warmed by traffic: " + e.Declined + ")"
				case e.Traffic != nil:
					holds += fmt.Sprintf(" (warmed by %d calls)", e.Traffic.Calls)
				case e.Declined != "":
					holds = "(no snapshot: " + e.Declined + ")"
				}
				fmt.Fprintf(table, "%s\t%s\t%v\t%d MiB\t%s\n", cli.Cell(cmp.Or(e.Action, "(base)")), e.Kind,
					time.Since(time.Unix(0, e.Generation)).Round(time.Second), e.DiskBytes>>20, cli.Cell(holds))
			}
			return table.Flush()
		},
	}
	platform.AddDataDirFlag(cmd.Flags(), &dataDir)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
