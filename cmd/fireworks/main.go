// Command fireworks runs OpenWhisk actions in microVMs that are restored from pre-JIT snapshots.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// errReported ends a command that has already said what went wrong.
var errReported = errors.New("reported")

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	// Jails' users have to read what we link into them, whatever the caller's mask.
	syscall.Umask(0o022)
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// The teardown's helpers inherit this, so a second Ctrl-C cannot leave it half done.
	defer context.AfterFunc(ctx, func() { signal.Ignore(signals...) })()
	// SIGPIPE's default is to end the process on the spot.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := &cobra.Command{
		Use:               "fireworks",
		Short:             "Run OpenWhisk actions in microVMs restored from pre-JIT snapshots",
		Long:              "Run OpenWhisk actions in microVMs restored from pre-JIT snapshots.\n\nEvery flag can also be set as FIREWORKS_<FLAG>, such as FIREWORKS_DATA_DIR.",
		Version:           version,
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.AddCommand(runCommand(), annotateCommand(), standaloneCommand(), invokerCommand(), namespaceCommand(), snapshotsCommand(), imageCommand(), doctorCommand(), benchCommand())
	root.SetArgs(joinPairs(args))
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "fireworks: interrupted")
		if left, ok := errors.AsType[teardownError](err); ok {
			fmt.Fprintln(os.Stderr, "fireworks:", left)
		}
		return 130
	case !errors.Is(err, errReported):
		fmt.Fprintln(os.Stderr, "fireworks:", printable(err.Error()))
	}
	return 1
}

// readEnvironment sets each flag that is not on the command line from its variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "FIREWORKS_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
			}
		}
	})
	return err
}

func needRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("this needs root, to make network namespaces and guest images: run it with sudo")
	}
	return nil
}
