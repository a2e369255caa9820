package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/kinds"
	"fireworks/runtimes"
)

func imageCommand() *cobra.Command {
	cache := runtimes.Cache{Progress: os.Stderr}
	var all bool
	cmd := &cobra.Command{
		Use:   "image [KIND]...",
		Short: "Build or repair guest images, by default nodejs:20 and python:3.11",
		Long: "Build or repair guest images, by default nodejs:20 and python:3.11.\n\n" +
			"The kind pypy stands for what runs actions with the annotation fireworks-interpreter pypy.\n" +
			"The kind blackbox stands for what guests on OCI images boot from. Those images are pulled when an action needs them.",
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				names = []string{"nodejs:default", "python:default"}
			}
			aliases, err := kinds.NewTable(nil, nil, kinds.Stock)
			var wanted []kinds.Kind
			for _, name := range names {
				kind, resolveErr := aliases.Resolve(name)
				switch name {
				case kinds.Blackbox:
					kind, resolveErr = runtimes.OCI, nil
				case kinds.PyPy.Name, "pypy":
					kind, resolveErr = kinds.PyPy, nil
				}
				wanted, err = append(wanted, kind), errors.Join(err, resolveErr)
			}
			dir, dirErr := filepath.Abs(cache.Dir)
			if err := errors.Join(err, cli.NeedRoot(), dirErr); err != nil {
				return err
			}
			cache.Dir = dir
			if all {
				wanted = runtimes.Kinds
			}
			for _, kind := range wanted {
				image, err := cache.GetVerified(cmd.Context(), kind)
				if err != nil {
					return err
				}
				fmt.Printf("%-12s %s\n", kind.Name, cmp.Or(image.Root, image.Initrd))
			}
			return nil
		},
	}
	platform.AddCacheDirFlag(cmd.Flags(), &cache.Dir)
	cmd.Flags().BoolVar(&all, "all", false, "build every kind")
	return cmd
}
