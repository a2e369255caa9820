package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"fireworks/cmd/internal/cli"
	"fireworks/invoker"
	"fireworks/invoker/inspect"
)

func logsCommand() *cobra.Command {
	var l lookout
	var name inspect.Name
	cmd := &cobra.Command{
		Use:   "logs [ACTION]",
		Short: "Follow the lines that a running server's activations write",
		Long: "Follow the lines that a running server's activations write, until Ctrl-C.\n\n" +
			"With ACTION it follows only that action, or the steps of that sequence. wsk activation logs has the lines of those that have ended.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name.Action = cmp.Or(args...)
			return unlessLeft(cmd.Context(), l.follow(cmd.Context(), name))
		},
	}
	l.addFlags(cmd.Flags())
	addNamespaceFlag(cmd.Flags(), &name)
	return cmd
}

func (l *lookout) follow(ctx context.Context, name inspect.Name) error {
	clients, err := l.connect(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	var sources []func() (invoker.Line, error)
	for _, client := range clients {
		var next func() (invoker.Line, error)
		if next, err = client.Follow(ctx, name); err == nil {
			sources = append(sources, next)
		} else if !errors.Is(err, inspect.ErrNoSuchAction) {
			return err
		}
	}
	if len(sources) == 0 {
		return err
	}
	fmt.Fprintf(os.Stderr, "Following %s. Ctrl-C ends it.\n", cli.Cell(cmp.Or(name.Action, "all actions")))
	var printing sync.Mutex
	for _, next := range sources {
		group.Go(func() error {
			line, err := next()
			for ; err == nil; line, err = next() {
				printing.Lock()
				err = l.printLine(line)
				if printing.Unlock(); err != nil {
					break
				}
			}
			return err
		})
	}
	// A write to a pipe that nobody reads cannot be interrupted, so Ctrl-C does not wait for one.
	<-ctx.Done()
	return context.Cause(ctx)
}

func (l *lookout) printLine(line invoker.Line) (err error) {
	switch {
	case l.asJSON && line.Missed > 0:
		return printJSON(map[string]int{"missed": line.Missed})
	case l.asJSON:
		return printJSON(line)
	case line.Missed > 0:
		_, err = fmt.Printf("fireworks: %d lines are missing here, since they came faster than they were read. The records have them.\n", line.Missed)
		return err
	}
	if written, err := time.Parse(time.RFC3339Nano, line.Time); err == nil {
		line.Time = written.Local().Format("15:04:05.000")
	}
	_, err = fmt.Println(cli.Printable(fmt.Sprintf("%s %s %s %s: %s", line.Time, cli.Cell(line.Action), cli.Cell(line.Activation), line.Stream, line.Text)))
	return err
}
