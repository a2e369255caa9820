package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"fireworks/invoker"
)

func psCommand() *cobra.Command {
	var l lookout
	var watch bool
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "List a running server's VMs, and what waits for one",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			err := l.showActivity(ctx, watch)
			if !watch {
				return err
			}
			for ticks := time.Tick(time.Second); err == nil; err = l.showActivity(ctx, watch) {
				select {
				case <-ticks:
				case <-ctx.Done():
				}
			}
			return unlessLeft(ctx, err)
		},
	}
	l.addFlags(cmd.Flags())
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again every second, until Ctrl-C")
	return cmd
}

// activity adds up the servers that share the data folder.
func (l *lookout) activity(ctx context.Context) (all invoker.Activity, err error) {
	clients, err := l.connect(ctx)
	for at, client := range clients {
		one, err := client.Activity(ctx)
		if err != nil {
			return all, err
		} else if at == 0 {
			all = one
			continue
		}
		all.VMs, all.Waiting, all.Queued = append(all.VMs, one.VMs...), append(all.Waiting, one.Waiting...), append(all.Queued, one.Queued...)
		all.Spares, all.ReservedBytes, all.LimitBytes = all.Spares+one.Spares, all.ReservedBytes+one.ReservedBytes, all.LimitBytes+one.LimitBytes
	}
	return all, err
}

func (l *lookout) showActivity(ctx context.Context, watch bool) error {
	activity, err := l.activity(ctx)
	if err != nil {
		return err
	} else if l.asJSON {
		return printJSON(activity)
	}
	var page strings.Builder
	if err := printActivity(&page, activity); err != nil {
		return err
	}
	text := page.String()
	if size, err := unix.IoctlGetWinsize(unix.Stdout, unix.TIOCGWINSZ); watch && err == nil {
		text = "\x1b[H\x1b[2J" + fitted(text, int(size.Row))
	} else if watch {
		text += "\n"
	}
	_, err = io.WriteString(os.Stdout, text)
	return err
}

// fitted keeps a page's top on a screen of that many rows, which is 0 if the terminal does not say.
func fitted(page string, rows int) string {
	lines := strings.SplitAfter(page, "\n")
	if rows < 3 || len(lines) <= rows {
		return page
	}
	return fmt.Sprintf("%s... and %d more lines\n", strings.Join(lines[:rows-2], ""), len(lines)-rows+1)
}

func printActivity(w io.Writer, a invoker.Activity) error {
	fmt.Fprintf(w, "VMs: %d   Waiting: %d   Spares: %d   Memory reserved: %d of %s\n\n",
		len(a.VMs), len(a.Waiting)+len(a.Queued), a.Spares, a.ReservedBytes>>20, mib(a.LimitBytes))
	var vms, waiting [][]string
	for _, vm := range a.VMs {
		vms = append(vms, vmRow(vm))
	}
	for _, call := range a.Waiting {
		waiting = append(waiting, []string{call.ID, call.Action, age(call.At), map[string]string{
			"memory": "the server's --memory is used up", "image": "its image is being pulled",
		}[call.For]})
	}
	for _, build := range a.Queued {
		waiting = append(waiting, []string{"snapshot", actionOrBase(build.Action, build.Kind), age(build.Since), build.Reason})
	}
	if err := printTable(w, "VM\tACTION\tSTATE\tAGE\tMEMORY\tACTIVATION", vms); err != nil || len(waiting) == 0 {
		return err
	}
	return printTable(w, "\nWAITING\tACTION\tFOR\tWHY", waiting)
}

func actionOrBase(action, kind string) string { return cmp.Or(action, "(base of "+kind+")") }

func vmRow(vm invoker.VMStatus) []string {
	id, memory, state, activation := "-", "-", vm.State, "-"
	if vm.ID != "" {
		id, memory = fmt.Sprintf("%.8s", vm.ID), mib(vm.MemoryBytes)
	}
	if vm.Trainee {
		state += ",trainee"
	}
	if len(vm.Activations) > 0 {
		activation = fmt.Sprintf("%s (%s)", vm.Activations[0].ID, age(vm.Activations[0].At))
	}
	if len(vm.Activations) > 1 {
		activation += fmt.Sprintf(" and %d more", len(vm.Activations)-1)
	}
	return []string{id, actionOrBase(vm.Action, vm.Kind), state, age(vm.Began), memory, activation}
}
