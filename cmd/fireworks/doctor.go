package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/cgroup"
	"fireworks/internal/files"
	"fireworks/microvm/choose"
	netsetup "fireworks/netns-setup"
	"fireworks/runtimes"
	"fireworks/snapshotter"
)

func doctorCommand() *cobra.Command {
	var s platform.Settings
	var database databaseSettings
	var cluster, report bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine, and run an action on it from a restore",
		Long: "Check this machine, and run an action on it from a restore.\n\nThe action connects to a server that the command starts on " +
			"this machine. A guest image that is missing or damaged is built first. None of the host's settings is left changed.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cluster {
				return surveyCluster(cmd.Context(), &database, &s)
			}
			s.SetProgress(redacting{os.Stderr})
			if report {
				for _, fact := range facts(cmd.Context(), &s, cmd.Flags()) {
					printFinding("", fact[0], fact[1])
				}
			}
			return examine(cmd.Context(), &s)
		},
	}
	s.AddFlags(cmd.Flags())
	database.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&cluster, "cluster", false, "instead list the actions stored in an OpenWhisk cluster that fireworks could not run")
	cmd.Flags().BoolVar(&report, "report", false, "first print what a bug report needs to say about this machine, with no secret")
	return cmd
}

// credentials are the user and password in a URL, such as a mirror's or a proxy's that a download quotes.
var credentials = regexp.MustCompile(`://[^/\s]*@`)

// redacting takes them out of whole lines, since people paste what doctor prints.
type redacting struct{ io.Writer }

func (r redacting) Write(lines []byte) (int, error) {
	_, err := r.Writer.Write(credentials.ReplaceAll(lines, []byte("://***@")))
	return len(lines), err
}

func printFinding(verdict, name, text string) {
	fmt.Fprintf(redacting{os.Stdout}, "%-5s %-12s %s\n", verdict, name, cli.Printable(text))
}

// An examination prints a line for each check.
type examination struct{ failed bool }

func (e *examination) check(name, good string, err error) (passed bool) {
	if err != nil {
		e.failed = true
		printFinding("FAIL", name, err.Error())
	} else {
		printFinding("ok", name, good)
	}
	return err == nil
}

func examine(ctx context.Context, s *platform.Settings) error {
	var e examination
	isRoot := e.check("root", "running as root", cli.NeedRoot())
	tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err == nil {
		tun.Close()
	}
	e.check("tun", "/dev/net/tun opens", err)
	e.check("iptables", "installed", netsetup.MissingTools())
	version, err := cgroup.Check()
	e.check("cgroups", version, err)
	if isRoot {
		choice, err := choose.Hypervisor(ctx, s.Hypervisor())
		if e.check("hypervisor", choice.String(), err); choice.WhySlow != "" {
			printFinding("warn", "speed", choice.WhySlow)
		}
		if err == nil && !choice.TakesPatches() {
			printFinding("note", "sharing", "actions cannot run on their base snapshot's memory, so each one in use takes a merged file: "+
				"that needs CAP_SYS_PTRACE, and QEMU or Firecracker 1.16.1")
		}
		if !files.HasReflinks(nearestFolder(s.DataDir())) {
			printFinding("note", "reflinks", "the data folder's file system has none, so each merged file takes a whole base snapshot "+
				"more of --snapshot-disk than on XFS or btrfs")
		}
		examineImages(ctx, s, &e)
		for _, root := range snapshotter.ExposeDamagedRoots(s.DataDir()) {
			printFinding("warn", "snapshots", root+" is damaged. The snapshots that use it are made again on first need.")
		}
	}
	if e.failed {
		printFinding("skip", "action", "it is run once all of the above passes")
	} else if err := tryAction(ctx, *s, &e); err != nil {
		e.check("action", "", err)
	}
	if e.failed {
		return cli.ErrReported
	}
	return nil
}

// examineImages reads every image in full, and builds the trial's if that is missing.
func examineImages(ctx context.Context, s *platform.Settings, e *examination) {
	table, err := s.Kinds()
	if err != nil {
		e.check("images", "", err)
		return
	}
	needed, err := table.Resolve(trialKind)
	if err := errors.Join(err, s.MakeAbsolute()); err != nil {
		e.check("images", "", err)
		return
	}
	cache := &runtimes.Cache{Dir: s.CacheDir(), Progress: s.Hypervisor().Progress}
	wanted, missingTools := cache.Built(), runtimes.MissingTools()
	if hasNeeded := slices.Contains(wanted, needed); hasNeeded && missingTools != nil {
		// The container image comes with its guest images, and has no tools to build more.
		printFinding("warn", "image tools", "no other image can be built: "+missingTools.Error())
	} else if e.check("image tools", "installed", missingTools) && !hasNeeded {
		wanted = append(wanted, needed)
	}
	var names []string
	for _, kind := range wanted {
		_, kindErr := cache.GetVerified(ctx, kind)
		names, err = append(names, kind.Name), errors.Join(err, kindErr)
	}
	e.check("images", fmt.Sprintf("built: [%s]; others are built on first use", strings.Join(names, " ")), err)
}
