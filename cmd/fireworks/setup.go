package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"fireworks/internal/cgroup"
	"fireworks/internal/kinds"
	"fireworks/microvm/choose"
	"fireworks/microvm/firecracker"
	netsetup "fireworks/netns-setup"
	"fireworks/runtimes"
)

func imageCommand() *cobra.Command {
	cache := runtimes.Cache{Progress: os.Stderr}
	var all bool
	cmd := &cobra.Command{
		Use:   "image [KIND]...",
		Short: "Build guest images, by default nodejs:20 and python:3.11",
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
				image, err := cache.Get(cmd.Context(), kind)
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

func doctorCommand() *cobra.Command {
	var s settings
	var database databaseSettings
	var cluster bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run actions, and change nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cluster {
				return surveyCluster(cmd.Context(), &database, s.aliases)
			}
			var failed error
			report := func(name, good string, err error) {
				if err != nil {
					failed = errReported
					fmt.Printf("FAIL  %-12s %v\n", name, err)
				} else {
					fmt.Printf("ok    %-12s %s\n", name, good)
				}
			}
			report("root", "running as root", needRoot())
			tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
			if err == nil {
				tun.Close()
			}
			report("tun", "/dev/net/tun opens", err)
			report("iptables", "installed", netsetup.MissingTools())
			version, err := cgroup.Check()
			report("cgroups", version, err)

			_, installed := firecracker.Installed(s.hypervisor.CacheDir)
			if s.hypervisor.Name != "qemu" && s.hypervisor.FirecrackerBin == "" && !installed && firecracker.CheckKVM() == nil {
				report("hypervisor", "KVM works; Firecracker "+firecracker.Version+" is downloaded on first use", nil)
			} else if choice, err := choose.Hypervisor(cmd.Context(), s.hypervisor); err != nil {
				report("hypervisor", "", err)
			} else {
				report("hypervisor", choice.String(), nil)
			}

			report("image tools", "installed", runtimes.MissingTools())
			var built []string
			for _, kind := range kinds.All {
				if (&runtimes.Cache{Dir: s.hypervisor.CacheDir}).Has(kind) {
					built = append(built, kind.Name)
				}
			}
			report("images", fmt.Sprintf("built: [%s]; others are built on first use", strings.Join(built, " ")), nil)
			return failed
		},
	}
	s.addFlags(cmd.Flags())
	database.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&cluster, "cluster", false, "instead list the actions stored in an OpenWhisk cluster that fireworks could not run")
	return cmd
}
