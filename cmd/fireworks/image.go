package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"fireworks/internal/kinds"
	"fireworks/runtimes"
)

func imageCommand() *cobra.Command {
	cache := runtimes.Cache{Progress: os.Stderr}
	var all bool
	cmd := &cobra.Command{
		Use:   "image [KIND]...",
		Short: "Build or repair guest images, by default nodejs:20 and python:3.11",
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				names = []string{"nodejs:default", "python:default"}
			}
			aliases, err := kinds.NewAliases(nil)
			var wanted []kinds.Kind
			for _, name := range names {
				kind, resolveErr := aliases.Resolve(name)
				wanted, err = append(wanted, kind), errors.Join(err, resolveErr)
			}
			if err := errors.Join(err, needRoot(), absolute(&cache.Dir)); err != nil {
				return err
			}
			if all {
				wanted = kinds.All
			}
			for _, kind := range wanted {
				image, err := cache.GetVerified(cmd.Context(), kind)
				if err != nil {
					return err
				}
				fmt.Printf("%-12s %s\n", kind.Name, image.Root)
			}
			return nil
		},
	}
	addCacheDirFlag(cmd.Flags(), &cache.Dir)
	cmd.Flags().BoolVar(&all, "all", false, "build every kind")
	return cmd
}

// mendImages builds damaged images again until stop is called. A server may not otherwise look at one for a day, since its
// snapshots need only the root.
func mendImages(cache *runtimes.Cache, log *slog.Logger) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() {
		for ticks := time.Tick(time.Minute); ctx.Err() == nil; {
			for _, kind := range cache.Built() {
				if _, err := cache.Get(ctx, kind); err != nil && ctx.Err() == nil {
					log.Error("a guest image is damaged", "kind", kind.Name, "error", err)
				}
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() error { cancel(); working.Wait(); return nil }
}
