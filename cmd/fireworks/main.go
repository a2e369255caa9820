// Command fireworks runs OpenWhisk actions in microVMs that are restored from pre-JIT snapshots.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
)

func main() {
	root := &cobra.Command{
		Use:     "fireworks",
		Short:   "Run OpenWhisk actions in microVMs restored from pre-JIT snapshots",
		Long:    "Run OpenWhisk actions in microVMs restored from pre-JIT snapshots.\n\nEvery flag can also be set as FIREWORKS_<FLAG>, such as FIREWORKS_DATA_DIR.",
		Version: version,
	}
	root.AddCommand(runCommand(), annotateCommand(), standaloneCommand(), invokerCommand(), namespaceCommand(),
		psCommand(), explainCommand(), logsCommand(), snapshotsCommand(), imageCommand(), doctorCommand(), benchCommand())
	os.Exit(cli.Execute(root, joinPairs(os.Args[1:])))
}
