package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

func annotateCommand() *cobra.Command {
	var s platform.Settings
	var file actionFile
	cmd := &cobra.Command{
		Use:   "annotate FILE|FOLDER",
		Short: "Print an action as the annotator rewrites it, and say which functions can be compiled",
		Long: "Print an action as the annotator rewrites it, and say which functions can be compiled.\n\n" +
			"The source goes to standard output and the verdicts to standard error. None of the action runs.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request, kind, err := file.request(cmd.Context(), args[0], whisk.MaxCode, &s)
			if err != nil {
				return err
			} else if kind.Image != "" {
				return fmt.Errorf("%s runs on the image %s as it is: only our own Node.js and Python kinds are annotated", kind.Name, kind.Image)
			} else if kind == kinds.PyPy {
				return errors.New("PyPy runs an action as it is, so there is nothing to annotate: leave out fireworks-interpreter")
			}
			return once(cmd.Context(), &s, whisk.MaxPayload, func(p *platform.Platform) error {
				fmt.Fprintf(os.Stderr, "starting a VM to annotate %s\n", cli.Cell(args[0]))
				source, functions, err := p.Annotate(cmd.Context(), request)
				if err != nil {
					return explained(err, args[0], request.Action)
				}
				fmt.Println(strings.TrimSuffix(source, "\n"))
				table := tabwriter.NewWriter(os.Stderr, 0, 0, 2, ' ', 0)
				for _, f := range functions {
					verdict := "candidate"
					if !f.Candidate {
						verdict = fmt.Sprintf("not a candidate: line %d: %s", cmp.Or(f.ReasonLine, f.Line), f.Reason)
					}
					if isFolder(args[0]) {
						f.File = filepath.Join(args[0], f.File)
					} else if !request.Action.Code.Archive {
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
