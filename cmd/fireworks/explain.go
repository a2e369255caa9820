package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/invoker"
	"fireworks/invoker/inspect"
	"fireworks/snapshotter"
)

// exitStatuses are those of explain --wait, but for a snapshot that is ready. 1 is any command's own failure.
var exitStatuses = map[snapshotter.State]cli.ExitStatus{
	snapshotter.Failed: 2, snapshotter.Declined: 3, invoker.NoSnapshot: 3, snapshotter.Queued: 4, snapshotter.Building: 4,
}

func explainCommand() *cobra.Command {
	var l lookout
	var name inspect.Name
	var wait bool
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "explain ACTION",
		Short: "Say whether an action has its snapshot, how its calls went, and what to do next",
		Long: "Say whether an action has its snapshot, how its calls went, and what to do next.\n\n" +
			"ACTION is a name as wsk takes it. If the server has never tried its snapshot, it starts to.\n" +
			"With --wait the exit status is 0 if the snapshot is ready, 2 if it has failed, 3 if the action runs without one,\n" +
			"and 4 if --wait-timeout has passed. It is 1 if there is no server or no such action.",
		Example: "  wsk action update hello hello.py && sudo fireworks explain hello --wait",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if name.Action = args[0]; patience <= 0 {
				return errors.New("--wait-timeout must be above 0")
			}
			e, client, err := l.explain(cmd.Context(), name)
			if err == nil && wait {
				e, err = awaitOutcome(cmd.Context(), client, name, e, patience)
			}
			if err != nil {
				return err
			}
			if l.asJSON {
				err = printJSON(e)
			} else {
				err = printExplanation(os.Stdout, e)
			}
			if status, notReady := exitStatuses[e.State]; err == nil && wait && notReady {
				return status
			}
			return err
		},
	}
	flags := cmd.Flags()
	l.addFlags(flags)
	addNamespaceFlag(flags, &name)
	flags.BoolVar(&wait, "wait", false, "return when the snapshot is ready or cannot be, with an exit status; a failed load is tried again")
	flags.DurationVar(&patience, "wait-timeout", 15*time.Minute, "how long --wait waits")
	return cmd
}

// explain asks the first server that has the action.
func (l *lookout) explain(ctx context.Context, name inspect.Name) (e inspect.Explanation, client inspect.Client, err error) {
	clients, err := l.connect(ctx)
	for _, client = range clients {
		if e, err = client.Explain(ctx, name, false); !errors.Is(err, inspect.ErrNoSuchAction) {
			break
		}
	}
	return e, client, err
}

// awaitOutcome returns what there is to say after that time, if there is no outcome by then.
func awaitOutcome(ctx context.Context, client inspect.Client, name inspect.Name, now inspect.Explanation, patience time.Duration) (inspect.Explanation, error) {
	if now.IsPending() || now.State == snapshotter.Failed || now.Remake != nil {
		fmt.Fprintf(os.Stderr, "Waiting for the snapshot of /%s...\n", cli.Cell(now.Action))
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e, err := client.Explain(waiting, name, true)
	if errors.Is(err, context.DeadlineExceeded) {
		fmt.Fprintf(os.Stderr, "The --wait-timeout of %v has passed.\n", patience)
		return client.Explain(ctx, name, false)
	}
	return e, err
}
