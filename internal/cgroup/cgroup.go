// Package cgroup owns the host's limits on hypervisors, under cgroup v1 and v2: one group for all of an instance's VMs,
// and one in it for each.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

const (
	prefix = "fireworks-vms-"
	// maxTasks has room for QEMU's pool of 64 threads.
	maxTasks = 128
	// A hypervisor gets these of every 100,000: for each of the guest's processors, and for the thread that emulates its devices.
	processorMicros, deviceMicros = 100_000, 50_000
)

// places are one cgroup in each hierarchy.
type places []place

func (all places) of(controller string) place {
	return all[slices.IndexFunc(all, func(p place) bool { return slices.Contains(p.controllers, controller) })]
}

func (all places) set(controller, v1File, v2File string, value any) error {
	p := all.of(controller)
	if p.v2 {
		return p.write(v2File, value)
	}
	return p.write(v1File, value)
}

func (all places) limitMemory(bytes int64) error {
	// A VM past its limit would otherwise go on in swap. A kernel that does not count swap has no such file.
	swapBytes := bytes // Version 1 counts memory and swap together.
	if all.of(memory).v2 {
		swapBytes = 0
	}
	return errors.Join(all.set(memory, "memory.limit_in_bytes", "memory.max", bytes),
		ignoring(os.ErrNotExist, all.set(memory, "memory.memsw.limit_in_bytes", "memory.swap.max", swapBytes)))
}

func ignoring(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// A Tree is the group of one instance's VMs.
type Tree struct {
	places      places
	claims      []*files.Scratch
	memoryBytes int64
}

// Open makes a tree whose VMs together get that much memory, and removes those of instances that have died.
// Call it while this process has no child, which would make its cgroup look shared.
func Open(ctx context.Context, memoryBytes int64) (_ *Tree, err error) {
	parents, err := findParents()
	if err != nil {
		return nil, err
	}
	t := &Tree{memoryBytes: memoryBytes}
	defer func() {
		if err != nil {
			err = fmt.Errorf("make the VMs' cgroup: %w", errors.Join(err, t.Close()))
		}
	}()
	for _, parent := range parents {
		if err := parent.delegate(); err != nil {
			return nil, err
		}
		claim, err := files.Claim(ctx, parent.dir, prefix, removeTree)
		if err != nil {
			return nil, err
		}
		own := parent.child(filepath.Base(claim.Path))
		t.claims, t.places = append(t.claims, claim), append(t.places, own)
		if err := own.delegate(); err != nil {
			return nil, err
		}
	}
	return t, t.places.limitMemory(memoryBytes)
}

// Close removes the tree. Its VMs must have ended.
func (t *Tree) Close() (err error) {
	for _, claim := range t.claims {
		err = errors.Join(err, claim.Close())
	}
	return err
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, remove(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(ignoring(os.ErrNotExist, err), remove(dir))
}

// remove waits for processes that have been killed to leave, which version 1 does not announce.
func remove(dir string) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if err := unix.Rmdir(dir); err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		} else if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("remove the cgroup %s: %w", dir, err)
		}
	}
}

// A Group holds one hypervisor.
type Group struct {
	tree   *Tree
	places places
	// adjustment stays with its process, whose ID another may get.
	adjustment *os.File
}

// Confine moves a process into a new group, with limits on its processor time and its threads. If that fails, the group
// is returned too, to be closed once the process has ended.
func (t *Tree) Confine(name string, pid, processors int) (g *Group, err error) {
	g = &Group{tree: t}
	g.adjustment, err = os.OpenFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), os.O_WRONLY, 0)
	for _, parent := range t.places {
		own := parent.child(name)
		g.places, err = append(g.places, own), errors.Join(err, os.Mkdir(own.dir, 0o700))
	}
	// Version 1 refuses a quota above an ancestor's, which then applies.
	err = errors.Join(err, g.places.set(pids, "pids.max", "pids.max", maxTasks),
		ignoring(unix.EINVAL, g.places.set(cpu, "cpu.cfs_quota_us", "cpu.max", int64(processors)*processorMicros+deviceMicros)))
	for _, own := range g.places {
		err = errors.Join(err, own.write(procsFile, pid))
	}
	if err != nil {
		return g, fmt.Errorf("put the hypervisor in its cgroup: %w", err)
	}
	return g, nil
}

// LimitMemory sets the most that the group may use.
func (g *Group) LimitMemory(bytes int64) error { return g.places.limitMemory(bytes) }

// Entitle says how much memory the group is counted with. When the whole tree is full, the kernel ends the process that
// is furthest beyond that.
func (g *Group) Entitle(bytes int64) {
	// This is in thousandths of the tree's limit. It fails for a process that has ended, or below what we were started with.
	_, _ = fmt.Fprint(g.adjustment, max(0, 1000-1000*bytes/g.tree.memoryBytes))
}

// SetYielding gives the group a tenth of another's share of busy processors, or the same share again.
func (g *Group) SetYielding(yielding bool) error {
	weight := 1024
	if g.places.of(cpu).v2 {
		weight = 100
	}
	if yielding {
		weight /= 10
	}
	return g.places.set(cpu, "cpu.shares", "cpu.weight", weight)
}

// SetIdle has the group run only on processors that no other wants, and leave one at once when another wakes. It needs Linux 5.15.
func (g *Group) SetIdle(idle bool) error {
	return g.places.set(cpu, "cpu.idle", "cpu.idle", map[bool]int{false: 0, true: 1}[idle])
}

// RanOutOfMemory reports whether the kernel has ended the process for that.
func (g *Group) RanOutOfMemory() bool {
	own := g.places.of(memory)
	words := own.words(map[bool]string{false: "memory.oom_control", true: "memory.events"}[own.v2])
	at := slices.Index(words, "oom_kill")
	return at >= 0 && words[at+1] != "0"
}

// Close removes the group. Its process must have ended.
func (g *Group) Close() (err error) {
	g.adjustment.Close()
	for _, own := range g.places {
		err = errors.Join(err, remove(own.dir))
	}
	return err
}
