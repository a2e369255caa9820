package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/snapshotter"
)

func annotateCommand() *cobra.Command {
	var s platform.Settings
	var file actionFile
	cmd := &cobra.Command{
		Use:   "annotate FILE",
		Short: "Print an action as the annotator rewrites it, and say which functions can be compiled",
		Long: "Print an action as the annotator rewrites it, and say which functions can be compiled.\n\n" +
			"The source goes to standard output and the verdicts to standard error. None of the action runs.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request, kind, err := file.request(args[0], whisk.MaxCode, &s)
			if err != nil {
				return err
			} else if kind.Image != "" {
				return fmt.Errorf("%s runs on the image %s as it is: only our own Node.js and Python kinds are annotated", kind.Name, kind.Image)
			} else if kind == kinds.PyPy {
				return errors.New("PyPy runs an action as it is, so there is nothing to annotate: leave out fireworks-interpreter")
			}
			return once(cmd.Context(), &s, whisk.MaxPayload, func(p *platform.Platform) error {
				source, functions, err := p.Annotate(cmd.Context(), request)
				if err != nil {
					return err
				}
				fmt.Println(strings.TrimSuffix(source, "\n"))
				table := tabwriter.NewWriter(os.Stderr, 0, 0, 2, ' ', 0)
				for _, f := range functions {
					verdict := "candidate"
					if !f.Candidate {
						verdict = fmt.Sprintf("not a candidate: line %d: %s", cmp.Or(f.ReasonLine, f.Line), f.Reason)
					}
					if !request.Action.Code.Archive {
						f.File = args[0]
					}
					fmt.Fprintf(table, "%s:%d\t%s\t%s\n", cli.Cell(f.File), f.Line, cli.Cell(f.Name), cli.Cell(verdict))
				}
				return table.Flush()
			})
		},
	}
	s.AddFlags(cmd.Flags())
	file.addFlags(cmd.Flags())
	return cmd
}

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
