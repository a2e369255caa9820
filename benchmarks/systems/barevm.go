package systems

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"fireworks/benchmarks/workloads"
	"fireworks/internal/files"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

const (
	plainPort = 7001
	// patience bounds one trial. Under nested emulation a boot takes minutes.
	patience = 10 * time.Minute
)

// A bareVM is a guest with no platform in it or around it. Its network is made before the clock starts.
type bareVM struct {
	host  *sandbox.Host
	id    string
	slot  *netsetup.Slot
	vm    microvm.VM
	conns []*net.TCPConn
}

func newBareVM(host *sandbox.Host) (*bareVM, error) {
	b := &bareVM{host: host, id: uuid.NewString()}
	var err error
	if b.slot, err = host.Network.NewSlot(b.id); err != nil {
		return b, err
	}
	return b, os.Mkdir(filepath.Join(host.Dir, b.id), 0o700)
}

func (b *bareVM) start(ctx context.Context, guest microvm.Guest) (err error) {
	if b.vm, err = b.host.Hypervisor.Spawn(ctx, microvm.Spec{ID: b.id, Slot: b.slot, Dir: filepath.Join(b.host.Dir, b.id), For: guest}); err != nil {
		return err
	}
	if err := b.vm.Start(ctx, guest); err != nil || !microvm.Boots(guest) {
		return err
	}
	ctx, cancel := b.host.WithinBootTimeout(ctx)
	defer cancel()
	return b.vm.Process().AwaitBoot(ctx)
}

func (b *bareVM) dial(ctx context.Context, port uint16) (bareRuntime, error) {
	conn, err := b.slot.DialGuest(ctx, port)
	if err != nil {
		return bareRuntime{}, err
	}
	b.conns = append(b.conns, conn)
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	return bareRuntime{conn, bufio.NewReader(conn)}, conn.SetLinger(0)
}

// run has the guest's init start a command, which is then at the other end.
func (b *bareVM) run(ctx context.Context, argv []string) (bareRuntime, error) {
	runtime, err := b.dial(ctx, wire.AgentPort)
	if err != nil {
		return runtime, err
	}
	return runtime, wire.Write(runtime.to, &wire.Message{Body: []byte(strings.Join(argv, "\x00"))})
}

func (b *bareVM) load(ctx context.Context, w workloads.Workload, port int) (bareRuntime, error) {
	runtime, err := b.run(ctx, bareCommand(w))
	if err != nil {
		return runtime, err
	}
	return runtime, runtime.load(w, port)
}

func (b *bareVM) hangUp() {
	for _, conn := range b.conns {
		conn.Close()
	}
	b.conns = nil
}

// settle returns when the guest has dealt with all earlier connections.
func (b *bareVM) settle(ctx context.Context) error {
	b.hangUp()
	init, err := b.run(ctx, nil)
	if err == nil {
		_, err = io.Copy(io.Discard, init.from)
	}
	b.hangUp()
	return err
}

func (b *bareVM) explain(err error) error {
	if b.vm == nil {
		return err
	}
	return b.vm.Process().Explain(err)
}

func (b *bareVM) close() (err error) {
	b.hangUp()
	if b.vm != nil {
		err = b.vm.Process().Kill()
	}
	if b.slot != nil {
		err = errors.Join(err, b.slot.Close())
	}
	return errors.Join(err, os.RemoveAll(filepath.Join(b.host.Dir, b.id)))
}

// Baselines are the systems that use our hypervisor and guest image, and nothing else of ours.
type Baselines struct {
	Host      *sandbox.Host
	Snapshots *snapshotter.Snapshotter

	initrds memo[string]
	booted  memo[microvm.Restore]
}

// Systems returns boot, os-snapshot and plain.
func (b *Baselines) Systems() []System {
	return []System{
		{Name: Boot, Slow: true, Prepare: loading(b, "boot", b.kernel)},
		{Name: "os-snapshot", Slow: true, Prepare: loading(b, "cold", b.osSnapshot)},
		{Name: Plain, Prepare: b.plain},
	}
}

// loading prepares trials that load the code into a guest that has none.
func loading[G microvm.Guest](b *Baselines, start string, guestFor func(context.Context, workloads.Workload) (G, error)) func(context.Context, workloads.Workload) (Trial, error) {
	return func(ctx context.Context, w workloads.Workload) (Trial, error) {
		guest, err := guestFor(ctx, w)
		return b.trial(guest, func(ctx context.Context, vm *bareVM, began time.Time, _ int) ([]Answer, error) {
			runtime, err := vm.load(ctx, w, 0)
			if err != nil {
				return nil, err
			}
			return runtime.answers(w, began, 0, start, "")
		}), err
	}
}

func (b *Baselines) trial(guest microvm.Guest, ask func(context.Context, *bareVM, time.Time, int) ([]Answer, error)) Trial {
	return func(ctx context.Context, repeats int) ([]Answer, func() error, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		vm, err := newBareVM(b.Host)
		began := time.Now()
		if err == nil {
			err = vm.start(ctx, guest)
		}
		var answers []Answer
		if err == nil {
			answers, err = ask(ctx, vm, began, repeats)
		}
		return answers, vm.close, vm.explain(err)
	}
}

// kernel is a guest of the size that the product's have, with a bare init for their agent.
func (b *Baselines) kernel(ctx context.Context, w workloads.Workload) (microvm.Boot, error) {
	guest, err := b.Snapshots.BootGuest(ctx, &snapshotter.Spec{Kind: workloads.KindOf(w.Kind), Limits: whisk.DefaultLimits})
	if err != nil {
		return guest, err
	}
	guest.Initrd, err = b.initrds.get(w.Kind, func() (string, error) { return writeBareInitrd(guest.Initrd, b.Host.Dir) })
	return guest, err
}

func (b *Baselines) osSnapshot(ctx context.Context, w workloads.Workload) (microvm.Restore, error) {
	return b.booted.get(w.Kind, func() (microvm.Restore, error) {
		guest, err := b.kernel(ctx, w)
		if err != nil {
			return microvm.Restore{}, err
		}
		return b.snapshot(ctx, guest, func(context.Context, *bareVM) error { return nil })
	})
}

// plain's snapshot has the code loaded, and has been through a request that did not call it.
func (b *Baselines) plain(ctx context.Context, w workloads.Workload) (Trial, error) {
	guest, err := b.osSnapshot(ctx, w)
	if err != nil {
		return nil, err
	}
	guest, err = b.snapshot(ctx, guest, func(ctx context.Context, vm *bareVM) error {
		if _, err := vm.load(ctx, w, plainPort); err != nil {
			return err
		}
		runtime, err := vm.dial(ctx, plainPort)
		if err == nil {
			_, err = runtime.exchange(nil)
		}
		return err
	})
	return b.trial(guest, func(ctx context.Context, vm *bareVM, began time.Time, repeats int) ([]Answer, error) {
		runtime, err := vm.dial(ctx, plainPort)
		if err != nil {
			return nil, err
		}
		return runtime.answers(w, began, repeats, "restore", "hot")
	}), err
}

// snapshot saves a guest once bring has returned. The folder goes with the host's.
func (b *Baselines) snapshot(ctx context.Context, from microvm.Source, bring func(context.Context, *bareVM) error) (none microvm.Restore, err error) {
	guest := microvm.Capture{From: from}
	if guest.Into, err = os.MkdirTemp(b.Host.Dir, "baseline-"); err != nil {
		return none, err
	}
	switch root := filepath.Join(guest.Into, microvm.RootFile); from := from.(type) {
	case microvm.Restore:
		err = files.LinkOrCopy(filepath.Join(from.Snapshot, microvm.RootFile), root)
	case microvm.Boot:
		err = files.LinkOrCopy(from.Root, root)
		from.Root = root
		guest.From = from
	}
	if err != nil {
		return none, err
	}
	return guest.Clone(), rehearse(ctx, b.trial(guest, func(ctx context.Context, vm *bareVM, _ time.Time, _ int) ([]Answer, error) {
		if err := errors.Join(bring(ctx, vm), vm.settle(ctx)); err != nil {
			return nil, err
		}
		return nil, vm.vm.Snapshot(ctx, guest)
	}))
}
