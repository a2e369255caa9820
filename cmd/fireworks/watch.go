package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/folder"
)

// checkWatchable refuses a mistyped name, and a pipe, which can be read only once.
func checkWatchable(paths []string) error {
	if len(paths) == 0 {
		return errors.New("--watch needs a file, a folder or -P FILE to watch")
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil {
			return err
		} else if !info.IsDir() && !info.Mode().IsRegular() {
			return fmt.Errorf("--watch cannot watch %s, which is neither a file nor a folder", path)
		}
	}
	return nil
}

// onEachSave calls run now and after each save, whether it fails or not, until ctx ends.
func onEachSave(ctx context.Context, paths []string, ours folder.Ours, run func() error) error {
	for {
		watch, err := folder.NewWatch(paths, ours)
		if err != nil {
			return err
		}
		if err := run(); ctx.Err() == nil {
			if err != nil {
				cli.Report(err)
			}
			fmt.Fprintf(os.Stderr, "watching %s; Ctrl-C stops\n", cli.Cell(strings.Join(paths, " and ")))
		}
		changed, err := watch.Wait(ctx)
		if err := cmp.Or(ctx.Err(), err, watch.Close()); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "\n%s changed\n", cli.Cell(filepath.Base(cmp.Or(changed, paths[0]))))
	}
}
