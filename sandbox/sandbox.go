// Package sandbox owns one slot, its VM, its cgroup and the channel to its agent. Close is the only teardown of them all.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"

	"fireworks/internal/cgroup"
	"fireworks/internal/files"
	"fireworks/internal/patience"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
)

// stepTimeout bounds what takes milliseconds on KVM, and seconds on an emulated host under load.
const stepTimeout = 2 * time.Minute

// freezeTimeout is above the agent's own. An activation may be waiting for the VM meanwhile.
const freezeTimeout = 40 * time.Second

// stoppedSteps is for how many seconds a hypervisor may be found stopped, as a debugger or profiler stops one for a moment.
const stoppedSteps = 3

// ErrNotRestored is a failure that may be the snapshot's.
var ErrNotRestored = errors.New("the snapshot did not restore")

// ErrNotBooted is any failure of a boot.
var ErrNotBooted = errors.New("the guest did not boot")

// A SlowBoot is a guest that did not boot within Host.BootTimeout.
type SlowBoot struct{ timeout time.Duration }

func (e SlowBoot) Error() string {
	return fmt.Sprintf("the boot timed out after %v, and a slow or busy machine may need a higher --boot-timeout", e.timeout)
}

// WithinBootTimeout returns a context that ends with a SlowBoot.
func (h *Host) WithinBootTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return patience.Within(ctx, h.BootTimeout, SlowBoot{h.BootTimeout})
}

// hypervisorBytes is what a hypervisor may use besides its guest's RAM. Most is for QEMU's translated code.
const hypervisorBytes = 384 << 20

// Bounds are what the host grants a guest, which as root can lift the limits that its agent sets.
type Bounds struct {
	// EntitledBytes is the memory that the VM is counted with. When the host is short, the one furthest beyond that ends.
	EntitledBytes int64
	// ReplyBytes is the most that is kept of a reply's body.
	ReplyBytes int
	// Tenant decides which services and hosts are open to it.
	Tenant netsetup.Tenant
}

// A Host is what sandboxes are made from.
type Host struct {
	Network    *netsetup.Network
	Hypervisor microvm.Hypervisor
	Cgroups    *cgroup.Tree
	// Dir holds a folder for each sandbox. It is on the same file system as the snapshots.
	Dir         string
	BootTimeout time.Duration
}

// A Sandbox is one VM with all that belongs to it.
type Sandbox struct {
	id      string
	slot    *netsetup.Slot
	host    *Host
	vm      microvm.VM
	group   *cgroup.Group
	channel *channel
	closed  func() error
}

// New makes a sandbox whose VM has no guest yet.
func (h *Host) New(ctx context.Context, purpose microvm.Purpose) (_ *Sandbox, err error) {
	s := &Sandbox{id: uuid.NewString(), host: h}
	s.closed = sync.OnceValue(s.teardown)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	ctx, cancel := within(ctx, stepTimeout)
	defer cancel()
	if err := os.Mkdir(s.dir(), 0o700); err != nil {
		return nil, err
	}
	if s.slot, err = h.Network.NewSlot(s.id); err != nil {
		return nil, err
	}
	if s.vm, err = h.Hypervisor.Spawn(ctx, microvm.Spec{ID: s.id, Slot: s.slot, Dir: s.dir(), For: purpose}); err != nil {
		return nil, err
	}
	if s.group, err = h.Cgroups.Confine(s.id, s.vm.Process().PID(), purpose.Processors()); err != nil {
		return nil, err
	}
	return s, nil
}

func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return patience.Within(ctx, timeout, fmt.Errorf("%w within %v", ErrSilent, timeout))
}

// whileRunning is within, and also ends with ErrStopped. A stopped hypervisor would look like a guest that hangs.
func (s *Sandbox) whileRunning(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := within(ctx, timeout)
	return s.untilStopped(ctx), cancel
}

// untilStopped watches for as long as ctx lasts.
func (s *Sandbox) untilStopped(ctx context.Context) context.Context {
	ctx, end := context.WithCancelCause(ctx)
	lastRunning := 0
	patience.Steps(ctx, func(count int) {
		if !s.vm.Process().IsStopped() {
			lastRunning = count
		} else if count-lastRunning >= stoppedSteps {
			end(ErrStopped)
		}
	})
	return ctx
}

// ID is the VM's MMDS ID.
func (s *Sandbox) ID() string { return s.id }

// Slot is its network.
func (s *Sandbox) Slot() *netsetup.Slot { return s.slot }

func (s *Sandbox) dir() string { return filepath.Join(s.host.Dir, s.id) }

// Start boots or restores the guest and connects to its agent. The guest's user code stays frozen until the first call.
func (s *Sandbox) Start(ctx context.Context, guest microvm.Guest, bounds Bounds) (err error) {
	var cancel context.CancelFunc
	failure := ErrNotRestored
	if !microvm.Boots(guest) {
		ctx, cancel = within(ctx, stepTimeout)
	} else {
		failure = ErrNotBooted
		ctx, cancel = s.host.WithinBootTimeout(ctx)
	}
	defer cancel()
	ctx = s.untilStopped(ctx)
	process := s.vm.Process()
	defer func() {
		if err != nil && errors.Is(context.Cause(ctx), ErrStopped) {
			err = errors.Join(ErrStopped, process.Kill())
		} else if err != nil {
			// Its last words arrive as it dies.
			err = fmt.Errorf("%w: %w", failure, process.Explain(errors.Join(err, process.Kill())))
		}
	}()
	s.Entitle(bounds.EntitledBytes)
	if err := s.group.LimitMemory(int64(guest.Source().SizeMiB())<<20 + hypervisorBytes); err != nil {
		return err
	}
	if err := s.slot.Admit(ctx, bounds.Tenant); err != nil {
		return err
	}
	if err := s.vm.Start(ctx, guest); err != nil {
		return err
	}
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	go func() {
		select {
		case <-process.Exited():
			lose(ErrLost)
		case <-ctx.Done():
		}
	}()
	if microvm.Boots(guest) {
		if err := process.AwaitBoot(ctx); err != nil {
			return err
		}
	}
	conn, err := s.slot.DialGuest(ctx, wire.AgentPort)
	if err != nil {
		return fmt.Errorf("connect to the agent: %w", cmp.Or(context.Cause(ctx), err))
	}
	s.channel = newChannel(conn, process.Exited(), bounds.ReplyBytes)
	return nil
}

func wake() rpc.Wake {
	entropy := make([]byte, 64)
	_, _ = rand.Read(entropy) // It cannot fail.
	return rpc.Wake{Entropy: entropy, Now: time.Now()}
}

// Call sends the agent a request and waits for the reply, for that long at most.
func (s *Sandbox) Call(ctx context.Context, request rpc.Request, timeout time.Duration) (rpc.Reply, error) {
	if s.vm.Process().IsStopped() {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, ErrStopped)
	}
	ctx, cancel := s.whileRunning(ctx, timeout)
	defer cancel()
	reply, err := s.channel.call(ctx, request)
	switch {
	case errors.Is(err, ErrLost) && s.group.RanOutOfMemory():
		return rpc.Faulted(wire.FaultMemory), nil
	case err != nil:
		return nil, s.vm.Process().Explain(err)
	case reply.Fault == wire.FaultPlatform:
		return nil, fmt.Errorf("%w: its agent says %.500q", ErrUnfit, reply.Error)
	case reply.VM != s.id:
		return nil, fmt.Errorf("%w: it takes itself for VM %.40q, and is %s", ErrUnfit, reply.VM, s.id)
	}
	switch request.(type) {
	case rpc.Load, rpc.Prepare, rpc.Train, rpc.Run:
		addLines(reply, tapOf(ctx), s.slot.TakeNotes())
	}
	return rpc.ReplyTo(request, reply), nil
}

// Probe has the guest reseed, read its ID and rehearse an activation. It runs no user code, and a guest that was at its
// hypercall stays there.
func (s *Sandbox) Probe(ctx context.Context) error {
	reply, err := s.Call(ctx, rpc.Probe(wake()), stepTimeout)
	if failed, ok := reply.(rpc.Failed); ok {
		return fmt.Errorf("the launcher did not come back: %.500q", string(failed.Fault)+failed.Error)
	}
	return err
}

// Freeze stops the action, and then the VM. In that order, the agent can set the clock before the action sees it.
func (s *Sandbox) Freeze(ctx context.Context) error {
	ctx, cancel := s.whileRunning(ctx, stepTimeout)
	defer cancel()
	if _, err := s.Call(ctx, rpc.Freeze{}, freezeTimeout); err != nil {
		return err
	}
	s.channel.acknowledge()
	return s.vm.SetPaused(ctx, true)
}

// Thaw lets a frozen VM run. Its action follows with the next call.
func (s *Sandbox) Thaw(ctx context.Context) error {
	ctx, cancel := s.whileRunning(ctx, stepTimeout)
	defer cancel()
	return s.vm.SetPaused(ctx, false)
}

// Snapshot completes the capture that Start was given, and ends the guest.
func (s *Sandbox) Snapshot(ctx context.Context, capture microvm.Capture) error {
	ctx, cancel := s.whileRunning(ctx, stepTimeout)
	defer cancel()
	if err := s.channel.detach(ctx); err != nil {
		return s.vm.Process().Explain(err)
	}
	return s.vm.Process().Explain(s.vm.Snapshot(ctx, capture))
}

// Entitle changes Bounds.EntitledBytes.
func (s *Sandbox) Entitle(bytes int64) { s.group.Entitle(bytes) }

// SetYielding lets other VMs have the processors first, or ends that.
func (s *Sandbox) SetYielding(yielding bool) {
	_ = s.group.SetYielding(yielding) // The VM may have gone, and only speed depends on it.
}

// SetIdle leaves the VM only the processors that no other wants, or ends that.
func (s *Sandbox) SetIdle(idle bool) {
	_ = s.group.SetIdle(idle) // The kernel may be too old, and only speed depends on it.
}

// Exited is closed when the hypervisor has ended.
func (s *Sandbox) Exited() <-chan struct{} { return s.vm.Process().Exited() }

// Explain adds the end of the console to an error.
func (s *Sandbox) Explain(err error) error { return s.vm.Process().Explain(err) }

// PrivateBytes is the memory that the VM shares with no other.
func (s *Sandbox) PrivateBytes() int64 { return s.vm.Process().PrivateBytes() }

// Touched lists the parts of its memory file that the VM has used.
func (s *Sandbox) Touched() ([]files.Extent, error) { return s.vm.Process().Touched() }

// CallsAPI reports whether the guest has a connection to the API host.
func (s *Sandbox) CallsAPI() bool { return s.slot.CallsAPI() }

// Close ends the VM and removes all that the sandbox made. It can be repeated.
func (s *Sandbox) Close() error { return s.closed() }

func (s *Sandbox) teardown() error {
	var err error
	if s.vm != nil {
		err = s.vm.Process().Kill()
	}
	if s.channel != nil {
		<-s.channel.done
	}
	if s.group != nil {
		err = errors.Join(err, s.group.Close())
	}
	if s.slot != nil {
		err = errors.Join(err, s.slot.Close())
	}
	return errors.Join(err, os.RemoveAll(s.dir()))
}
