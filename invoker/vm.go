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
	SetYielding(yielding bool)
	Touched(memory string) ([]files.Extent, error)
}

// A vm is what the pool's leases are on. Whoever starts it fills it in, and nobody changes it afterwards.
type vm struct {
	guestSandbox
	// snapshot is nil for a VM that was booted, and a base snapshot for one that loads the code itself.
	snapshot *snapshotter.Snapshot
	// reason is why it did not come from an action snapshot, if waiting for one would not help.
	reason string

	// chores is work that needs the VM, and that no caller waits for.
	chores sync.WaitGroup
	log    *slog.Logger
}

func (v *vm) isClone() bool { return v.snapshot != nil && !v.snapshot.IsBase() }

func (v *vm) origin() (origin pool.Origin) {
	if v.snapshot != nil {
		origin.Snapshot = v.snapshot.Dir
	}
	if v.isClone() {
		origin.Generation = v.snapshot.Generation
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
	if v.snapshot != nil {
		v.snapshot.Release()
	}
}
