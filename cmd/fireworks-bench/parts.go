package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/internal/files"
	"fireworks/microvm/choose"
	"fireworks/microvm/firecracker"
	"fireworks/rig"
	"fireworks/runtimes"
)

// The benchmark runs itself again for each part, in namespaces with no route out.
const (
	mainPart = "main"
	// hostPart starts an emulated host, and peersPart runs inside it.
	hostPart  = "host"
	peersPart = "peers"
	// runPrefix starts the line on which a part prints its run.
	runPrefix = "run: "
)

// again is this command with more flags, which outdo the earlier ones.
func again(flags ...string) ([]string, error) {
	self, err := os.Executable()
	return append(append([]string{self}, os.Args[1:]...), flags...), err
}

// images returns the last of those that the workloads need.
func (s *benchSettings) images(ctx context.Context) (runtimes.Image, error) {
	cache := &runtimes.Cache{Dir: s.CacheDir(), Progress: os.Stderr}
	if _, err := cache.Get(ctx, workloads.KindOf(workloads.Python)); err != nil {
		return runtimes.Image{}, err
	}
	if _, err := s.tool("images"); err == nil {
		if _, err := cache.Get(ctx, runtimes.OCI); err != nil {
			return runtimes.Image{}, err
		}
	}
	return cache.Get(ctx, workloads.KindOf(workloads.Node))
}

// measureIsolated first does all that needs the network.
func (s *benchSettings) measureIsolated(ctx context.Context) (runs []*results.Run, err error) {
	choice, err := choose.Hypervisor(ctx, s.Hypervisor())
	if err != nil {
		return nil, err
	}
	if _, err := s.images(ctx); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.DataDir(), 0o755); err != nil {
		return nil, err
	}
	scratch, err := files.NewScratch(ctx, filepath.Join(s.DataDir(), "run"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	run, err := isolatedPart(ctx, "--part", mainPart, "--data-dir", scratch.Path)
	if err != nil || choice.WhyEmulated == "" || !s.plan().WantsPeers() {
		return []*results.Run{run}, err
	}
	remark := results.Remark{What: "Firecracker, " + systems.Runc + " and " + systems.GVisor}
	binary, err := s.firecrackerForPeers(ctx)
	if err != nil {
		remark.Why = "without KVM they run together in an emulated host, and " + err.Error()
		run.Skipped = append(run.Skipped, remark)
		return []*results.Run{run}, context.Cause(ctx)
	}
	peers, err := isolatedPart(ctx, "--part", hostPart, "--data-dir", scratch.Path, "--firecracker-bin", binary)
	if err != nil {
		remark.Why = err.Error()
		run.Failed = append(run.Failed, remark)
		return []*results.Run{run}, context.Cause(ctx)
	}
	return []*results.Run{run, peers}, nil
}

// firecrackerForPeers returns the binary for the emulated host, or why there will be no such host.
func (s *benchSettings) firecrackerForPeers(ctx context.Context) (string, error) {
	if len(s.plan().PeerTasks) == 0 {
		return "", errors.New("only a full run has the time for that")
	}
	if _, err := rig.FileServer(); err != nil {
		return "", err
	}
	if s.Hypervisor().FirecrackerBin != "" {
		return filepath.Abs(s.Hypervisor().FirecrackerBin)
	}
	binary, err := firecracker.Install(ctx, s.Hypervisor().ReleaseURL, s.CacheDir(), os.Stderr)
	if err != nil {
		err = fmt.Errorf("it could not %w", err)
	}
	return binary, err
}

func isolatedPart(ctx context.Context, flags ...string) (run *results.Run, err error) {
	argv, err := again(flags...)
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := rig.Isolated(argv...)
	cmd.Stdout, cmd.Env, cmd.SysProcAttr.Setpgid = &output, append(os.Environ(), "NO_PROXY=*"), true
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("make the benchmark's namespaces: %w", err)
	}
	// It gets a minute to remove its containers. All else ends with the namespaces.
	defer context.AfterFunc(ctx, func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
		time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	})()
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("the benchmark ended early: %w", err)
	}
	return run, json.Unmarshal(bytes.TrimPrefix(output.Bytes(), []byte(runPrefix)), &run)
}

func (s *benchSettings) runPart(ctx context.Context) error {
	if s.part == hostPart {
		return s.emulateHost(ctx)
	}
	run, err := s.measureHere(ctx)
	if run.Empty() && err != nil {
		return err
	} else if err != nil {
		run.Failed = append(run.Failed, results.Remark{What: "cleaning up", Why: err.Error()})
	}
	content, err := json.Marshal(run)
	fmt.Printf("%s%s\n", runPrefix, content)
	return err
}

func (s *benchSettings) emulateHost(ctx context.Context) error {
	image, err := s.images(ctx)
	if err != nil {
		return err
	}
	argv, err := again("--part", peersPart, "--data-dir", rig.DiskDir+"/bench", "--hypervisor", "firecracker", "--boot-timeout", "10m")
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting an emulated host for Firecracker and the containers")
	return rig.Host{
		Image: image, Dir: filepath.Join(s.DataDir(), "host"), Name: peersPart, Command: argv, Netdev: rig.UserNetwork,
		Console: func(line string) {
			if strings.HasPrefix(line, runPrefix) {
				fmt.Println(line)
			} else {
				fmt.Fprintln(os.Stderr, line)
			}
		},
	}.Run(ctx)
}
