// Package microvm owns the interface to a hypervisor, and the process handling that its two drivers share.
package microvm

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	netsetup "fireworks/netns-setup"
)

// The files of a snapshot's folder. A driver writes the first two; the third is a link to the image's root.
const (
	StateFile  = "state"
	MemoryFile = "memory"
	RootFile   = "root"
)

// KernelArgs suit both hypervisors. The guest's kernel guards nothing from the action, which is root, so it runs
// without mitigations. Huge pages would only make snapshots bigger. The last lines turn off bookkeeping that every
// clone would have to run once. To a clone, whose clocks have moved on, all that is periodic is overdue.
const KernelArgs = "console=ttyS0 quiet panic=-1 reboot=k mitigations=off transparent_hugepage=never init_on_alloc=0 " +
	"audit=0 lsm= nowatchdog no_timer_check tsc=reliable cryptomgr.notests random.trust_cpu=on " +
	"i8042.noaux i8042.nomux i8042.dumbkbd 8250.nr_uarts=1 swiotlb=noforce " +
	"psi=0 preempt=none noautogroup hardened_usercopy=off randomize_kstack_offset=off sysctl.vm.compaction_proactiveness=0 sysctl.vm.stat_interval=60 " +
	"initcall_blacklist=init_ima mce=off rcupdate.rcu_cpu_stall_suppress=1 sysctl.kernel.hung_task_timeout_secs=0"

// SettleTime is how long a guest is left alone before its snapshot. What its kernel has put off, such as freeing the last
// connection, would otherwise be done again in every clone.
const SettleTime = 100 * time.Millisecond

// Spec is what a hypervisor process needs before its guest is known.
type Spec struct {
	// ID is what the guest reads from MMDS.
	ID   string
	Slot *netsetup.Slot
	// Dir is an empty folder for this VM, on the same file system as the snapshots.
	Dir string
	For Purpose
}

// A Hypervisor makes VMs.
type Hypervisor interface {
	Spawn(ctx context.Context, spec Spec) (VM, error)
	// Identity names the build. A snapshot loads only under the identity that made it.
	Identity() string
	// TakesPatches reports whether it can start a Restore that has a Patch.
	TakesPatches() bool
}

// A VM is one microVM.
type VM interface {
	// Start boots or loads the guest, and returns once it runs. Clones map the snapshot's memory privately.
	Start(ctx context.Context, guest Guest) error
	// SetPaused leaves the guest's clocks running.
	SetPaused(ctx context.Context, paused bool) error
	// Snapshot stops the guest for good, and completes the capture that Start was given.
	Snapshot(ctx context.Context, capture Capture) error
	Process() *Process
}

// CPU returns the first processor's fields from /proc/cpuinfo.
func CPU() (map[string]string, error) {
	content, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return nil, fmt.Errorf("identify the CPU: %w", err)
	}
	first, _, _ := strings.Cut(string(content), "\n\n")
	fields := map[string]string{}
	for line := range strings.Lines(first) {
		name, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return fields, nil
}
