// Package cli owns what fireworks and its benchmark have in common as commands: signals, flags from the environment,
// messages and the exit status.
package cli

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

// ErrReported ends a command that has already said what went wrong.
var ErrReported = errors.New("reported")

// An ExitStatus is ErrReported with a status other than 1.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// A TeardownError is worth showing even after Ctrl-C, since something may have been left on the host.
type TeardownError struct{ Err error }

func (e TeardownError) Error() string { return e.Err.Error() }

// Execute runs a program's command, and returns the exit status.
func Execute(root *cobra.Command, args []string) int {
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

	root.SilenceUsage, root.SilenceErrors = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) }
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	switch status, isStatus := errors.AsType[ExitStatus](err); {
	case err == nil || isStatus:
		return int(status)
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "fireworks: interrupted")
		if left, ok := errors.AsType[TeardownError](err); ok {
			fmt.Fprintln(os.Stderr, "fireworks:", left)
		}
		return 130
	case !errors.Is(err, ErrReported):
		Report(err)
	}
	return 1
}

// Report prints a failure.
func Report(err error) { fmt.Fprintln(os.Stderr, "fireworks:", Printable(err.Error())) }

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

// NeedRoot fails for any other user.
func NeedRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("this needs root, to make network namespaces and guest images: run it with sudo")
	}
	return nil
}
