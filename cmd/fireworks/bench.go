package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

const benchProgram = "fireworks-bench"

// benchCommand knows none of the benchmark's flags, so it leaves help and completion to that program too.
func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:                "bench",
		Short:              "Measure start times, memory and throughput against other ways of running an action",
		DisableFlagParsing: true,
		RunE:               func(_ *cobra.Command, args []string) error { return becomeBench(args...) },
		ValidArgsFunction: func(_ *cobra.Command, args []string, partial string) ([]cobra.Completion, cobra.ShellCompDirective) {
			// The shell's first word says whether it wants descriptions.
			err := becomeBench(slices.Concat(os.Args[1:2], args, []string{partial})...)
			cobra.CompDebugln(err.Error(), false)
			return nil, cobra.ShellCompDirectiveError
		},
	}
	cmd.SetHelpFunc(func(*cobra.Command, []string) {
		fmt.Fprintln(os.Stderr, "fireworks:", becomeBench("--help"))
		os.Exit(1)
	})
	return cmd
}

// becomeBench replaces this process, so that signals and the exit status need no relay. It returns only if it fails.
// It does not search PATH, where it could find another version, whose guest images would displace this one's.
func becomeBench(args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find %s: %w", benchProgram, err)
	}
	path := filepath.Join(filepath.Dir(self), benchProgram)
	err = syscall.Exec(path, append([]string{path}, splitPairs(args)...), os.Environ())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the benchmark is a program of its own, and %s is missing: copy it there from the bin folder of this version's archive or build", path)
	}
	return fmt.Errorf("run %s: %w", path, err)
}
