package invoker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/wire/rpc"
	"fireworks/invoker/pool"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

// A guestSandbox is a sandbox.Sandbox, or a model of one.
type guestSandbox interface {
	sandbox.Spare
	pool.Guest
	ID() string
	Slot() *netsetup.Slot
	Start(ctx context.Context, guest microvm.Guest, bounds sandbox.Bounds) error
	Call(ctx context.Context, request rpc.Request, timeout time.Duration) (rpc.Reply, error)
	Probe(ctx context.Context) error
	Snapshot(ctx context.Context, capture microvm.Capture) error
	SetYielding(yielding bool)
	SetIdle(idle bool)
	Touched() ([]files.Extent, error)
}

// A vm is what the pool's leases are on. Whoever starts it fills it in, and nobody changes it afterwards.
type vm struct {
	guestSandbox
	// snapshot is nil for a VM that was booted, and a base snapshot for one that loads the code itself.
	snapshot *snapshotter.Snapshot
	// reason is why it did not come from an action snapshot, if waiting for one would not help.
	reason string
	// restoreTook is how long its guest took to run again.
	restoreTook time.Duration
	// comparedWith is the folder of a warmed snapshot that this clone of the clean one is measured against.
	comparedWith string
	// course is set for a trainee, whose snapshot is leased by its training.
	course *course

	// awaited takes one signal, that an activation needs this standby.
	awaited chan struct{}
	// chores is work that needs the VM, and that no caller waits for.
	chores sync.WaitGroup
	log    *slog.Logger
}

func (v *vm) isClone() bool { return v.snapshot != nil && !v.snapshot.IsBase() }

func (v *vm) isWarmed() bool { return v.snapshot != nil && v.snapshot.Traffic != nil }

// describe fills in what a record says of the VM.
func (v *vm) describe(report *Report) {
	report.VM, report.Reason = v.ID(), v.reason
	switch {
	case v.course != nil:
		report.JIT, report.Trainee = v.course.jit, true
	case v.isWarmed():
		report.JIT, report.WarmedBy = v.snapshot.JIT, v.snapshot.Traffic.Calls
	case v.snapshot != nil:
		report.JIT = v.snapshot.JIT
	}
}

func (v *vm) origin() (origin pool.Origin) {
	if v.snapshot != nil {
		origin.Snapshot = v.snapshot.Dir
	}
	if v.isClone() {
		origin.Generation, origin.Merged = v.snapshot.Generation, v.snapshot.HoldsMergedFile()
	}
	return origin
}

// TearDown works however far the start has got.
func (v *vm) TearDown() {
	v.chores.Wait()
	if v.guestSandbox != nil {
		if err := v.Close(); err != nil {
			v.log.Error("could not remove all of a VM", "vm", v.ID(), "error", err)
		}
	}
	if v.snapshot != nil && v.course == nil {
		v.snapshot.Release()
	}
}
