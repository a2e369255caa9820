package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/microvm"
	"fireworks/sandbox"
)

// What a hypercall may have stored with a snapshot.
const (
	maxJITNames = 1000
	maxText     = 500
)

// spareBytes are left free on the disk, for records and jails.
const spareBytes = 64 << 20

// A VM is what making a snapshot needs of a sandbox.
type VM interface {
	Start(ctx context.Context, guest microvm.Guest, bounds sandbox.Bounds) error
	Call(ctx context.Context, request rpc.Request, timeout time.Duration) (rpc.Reply, error)
	Probe(ctx context.Context) error
	Snapshot(ctx context.Context, capture microvm.Capture) error
	SetYielding(yielding bool)
	ID() string
	PrivateBytes() int64
	Close() error
}

// A Host is where snapshots are made.
type Host struct {
	NewVM func(ctx context.Context, guest microvm.Guest) (VM, error)
	// Dir is a scratch folder on the store's file system, and Hypervisor names the build.
	Dir, Hypervisor string
	// Patches is set if its VMs can start from a Restore that has a Patch.
	Patches bool
}

// On makes snapshots in sandboxes.
func On(host *sandbox.Host) Host {
	newVM := func(ctx context.Context, guest microvm.Guest) (VM, error) { return host.New(ctx, guest) }
	return Host{newVM, host.Dir, host.Hypervisor.Identity(), host.Hypervisor.TakesPatches()}
}

// A maker takes guests to the point at which they are saved.
type maker struct {
	host     Host
	images   Images
	roots    Roots
	store    *store
	boots    *boots
	builders *builders
	log      *slog.Logger
}

// An unfitBase is the failure of a base snapshot to restore.
type unfitBase struct {
	error
	dir string
}

func (e *unfitBase) Unwrap() error { return e.error }

// An unsafeStage is why an action cannot be saved that far on, when it can be tried with less.
type unsafeStage string

func (e unsafeStage) Error() string { return string(e) }

// A LoadError is the action's own failure to reach its hypercall.
type LoadError struct{ Reply rpc.Failed }

func (e *LoadError) Error() string {
	switch e.Reply.Fault {
	case wire.FaultTimeout:
		return "it ran out of time"
	case wire.FaultMemory:
		return "it ran out of memory"
	case wire.FaultExited:
		return "its process ended"
	}
	return fmt.Sprintf("%.*s", maxText, e.Reply.Error+string(e.Reply.Refusal))
}

// abridged leaves out the bulk of a guest's reply, such as its logs. It keeps the message, and what decides on a retry.
func abridged(err error) error {
	failure, ok := errors.AsType[*LoadError](err)
	if !ok {
		return err
	}
	reply := rpc.Faulted(failure.Reply.Fault)
	reply.Error, reply.Preparing = fmt.Sprintf("%.*s", maxText, failure.Reply.Error), failure.Reply.Preparing
	reply.Refusal = slices.Clone(failure.Reply.Refusal[:min(len(failure.Reply.Refusal), maxText)])
	return &LoadError{reply}
}

// A draft is a snapshot that is not published yet.
type draft struct {
	info   Info
	logs   []byte
	notes  wire.Notes
	bounds sandbox.Bounds
	// besideBytes is the size of another snapshot that has to stay with this one.
	besideBytes int64
}

func newDraft(spec *Spec, base *Snapshot, shown *profile) *draft {
	return &draft{bounds: spec.makingBounds(), info: Info{
		Action: spec.Action, Namespace: spec.Namespace, Kind: spec.Kind.Name, Image: base.Image, Base: base.Generation,
		Profiled: len(shown.Entries), Learned: len(shown.Names.Entries), Dropped: shown.Record.Dropped.Entries,
		Sums: Sums{Root: base.Sums.Root},
	}}
}

// makeSnapshot starts a guest, has bring take it to the point to be saved, and publishes the snapshot.
func (m maker) makeSnapshot(ctx context.Context, key string, from microvm.Source, d *draft, bring func(VM) error) (err error) {
	guest, err := m.newCapture(from, d)
	defer func() { err = errors.Join(err, os.RemoveAll(guest.Into)) }()
	if err != nil {
		return err
	}
	if err := m.withSandbox(ctx, guest, d, func(sb VM) error {
		if err := bring(sb); err != nil || d.info.Declined != "" {
			return err
		}
		return sb.Snapshot(ctx, guest)
	}); err != nil {
		return err
	}
	return m.publish(ctx, key, guest, d)
}

// newCapture makes the folder for a snapshot. The caller removes it, after an error too.
func (m maker) newCapture(from microvm.Source, d *draft) (guest microvm.Capture, err error) {
	var baseBytes int64
	if base, ok := from.(microvm.Restore); ok {
		baseBytes = files.DiskBytes(base.Memory)
	}
	// A copy of the base, and about as much again for what loading adds. A hypervisor that finds the disk full just dies.
	if err := files.NeedRoom(m.store.scratch, 2*max(baseBytes, 128<<20)+spareBytes); err != nil {
		return guest, err
	}
	guest.From = from
	if guest.Into, err = os.MkdirTemp(m.store.scratch, "snapshot-"); err != nil {
		return guest, err
	}
	switch root := filepath.Join(guest.Into, microvm.RootFile); from := from.(type) {
	case microvm.Restore:
		err = from.LinkImage(guest.Into)
	case microvm.Boot:
		// The image cache may be on another file system. From here on, links will do.
		if err = files.LinkOrCopy(from.Root, root); err == nil {
			d.info.Sums.Root, err = files.StampOf(root)
		}
		from.Root = root
		guest.From = from
	}
	return guest, err
}

// publish stores a snapshot once a clone of it has answered, or else the reason why none was taken.
func (m maker) publish(ctx context.Context, key string, guest microvm.Capture, d *draft) error {
	if d.info.Declined == "" {
		if err := m.prove(ctx, guest, d); err != nil {
			return err
		}
	}
	d.info.GuestMiB, d.info.CPUs, d.info.Generation = guest.From.SizeMiB(), guest.Processors(), time.Now().UnixNano()
	return m.store.accept(key, guest, d)
}

// baseMemoryOf is the memory file of the base snapshot: the one that a capture came from, or its own if it was booted.
func baseMemoryOf(made microvm.Capture) string {
	if base, ok := made.From.(microvm.Restore); ok {
		return base.Memory
	}
	return made.Clone().Memory
}

func (m maker) prove(ctx context.Context, made microvm.Capture, d *draft) (err error) {
	if err := m.withSandbox(ctx, made.Clone(), d, func(sb VM) error { return sb.Probe(ctx) }); err != nil {
		return fmt.Errorf("try the new snapshot: %w", err)
	}
	// The root's stamp stays the one from when it was known to be good.
	sums, err := m.store.sumsOf(made.Into, baseMemoryOf(made))
	d.info.Sums.State, d.info.Sums.Memory = sums.State, sums.Memory
	return err
}

func (m maker) withSandbox(ctx context.Context, guest microvm.Guest, d *draft, use func(VM) error) (err error) {
	sb, err := m.host.NewVM(ctx, guest)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sb.Close()) }()
	defer m.builders.add(sb, d.info)()
	if err := sb.Start(ctx, guest, d.bounds); err != nil {
		return err
	}
	return use(sb)
}

// makeAction loads the action in a clone of the base that serves no caller. Learned names, the warm-up and the JIT are
// only gains, so when the action does not survive them it is snapshotted without.
func (m maker) makeAction(ctx context.Context, key string, spec *Spec, base *Snapshot, shown *profile, yielding bool) (Info, error) {
	guest, err := base.Guest(ctx)
	if errors.Is(err, ErrDamaged) {
		return Info{}, &unfitBase{err, base.Dir}
	} else if err != nil {
		return Info{}, err
	}
	m.log.Info("making a snapshot", "action", spec.Action)
	began := time.Now()
	d := newDraft(spec, base, shown)
	for warmup, jit, names, stages := spec.Warmup, spec.JIT, true, spec.stages(); ; {
		prepare := shown.prepare(spec)
		if prepare.Warmup, prepare.JIT = warmup, jit; !names {
			prepare.Learned, prepare.Learn = nil, false
		}
		if spec.Image != nil {
			prepare.Action.Server.Stage, d.info.Unstarted = stages[0], stages[0] != wire.Started
		}
		restored := false
		err = m.makeSnapshot(ctx, key, guest, d, func(sb VM) error {
			if restored = true; yielding {
				sb.SetYielding(true)
			}
			reply, err := sb.Call(ctx, prepare, spec.LoadTimeout()+wire.AnalysisTime+wire.CompileTime)
			if err != nil {
				return err
			}
			hypercall, _ := reply.(rpc.Hypercall)
			if hypercall.Unsafe != "" && (len(stages) > 1 || len(prepare.Learned) > 0) {
				return unsafeStage(hypercall.Unsafe)
			} else if hypercall.LoadTime > spec.Timeout() {
				if err := m.checkLoadTime(ctx, guest, spec, d.info); err != nil {
					return err
				}
			}
			return d.answerHypercall(reply, spec.LogLimit())
		})
		failure, ok := errors.AsType[*LoadError](err)
		why, unsafe := errors.AsType[unsafeStage](err)
		switch {
		case (ok || unsafe) && len(prepare.Learned) > 0:
			names, d.logs = false, nil
			m.log.Info("trying a snapshot without what its activations have loaded", "action", spec.Action)
		case unsafe:
			if stages[0] == wire.Started {
				d.info.WhyUnstarted = fmt.Sprintf("%.*s", maxText, why)
			}
			stages, d.logs = stages[1:], nil
		case err == nil:
			m.log.Info("made a snapshot", "action", spec.Action, "took", time.Since(began).Round(time.Millisecond),
				"jit", d.info.JIT, "declined", d.info.Declined)
			return d.info, m.store.sweep(noBudget)
		case !restored && ctx.Err() == nil && errors.Is(err, sandbox.ErrNotRestored) && !errors.Is(err, syscall.ENOSPC):
			return Info{}, &unfitBase{err, base.Dir}
		case ok && failure.Reply.Preparing && failure.Reply.Fault != "" && len(warmup) > 0 && !d.info.Unstarted:
			warmup = nil
			d.note("the warm-up failed, so the snapshot is made without it: " + failure.Error())
		case ok && failure.Reply.Fault != "" && jit:
			jit = false
			d.note("compiling failed, so the action runs as written: " + failure.Error())
		default:
			return Info{}, err
		}
	}
}

// checkLoadTime holds an action to its time limit when loading it with the annotator's analysis has taken longer. Only a
// load without that can tell whose time it was.
func (m maker) checkLoadTime(ctx context.Context, base microvm.Restore, spec *Spec, info Info) error {
	return m.withSandbox(ctx, base, &draft{info: info, bounds: spec.Bounds()}, func(sb VM) error {
		reply, err := sb.Call(ctx, spec.LoadRequest(), spec.LoadTimeout())
		if failed, ok := reply.(rpc.Failed); ok {
			return &LoadError{failed}
		}
		return err
	})
}

// answerHypercall takes what the guest reports, within bounds.
func (d *draft) answerHypercall(reply rpc.Reply, logLimit int) error {
	logs := reply.Common().Logs
	d.logs = append(d.logs, logs[:min(len(logs), logLimit)]...)
	hypercall, ok := reply.(rpc.Hypercall)
	if !ok {
		return &LoadError{rpc.AsFailed(reply)}
	}
	names, err := hypercall.Compiled()
	if err != nil {
		return fmt.Errorf("read the hypercall: %w", err)
	}
	d.info.JIT = []string{}
	if hypercall.Unsafe != "" {
		d.info.Declined = fmt.Sprintf("%.*s", maxText, hypercall.Unsafe)
		return nil
	}
	for _, name := range names[:min(len(names), maxJITNames)] {
		d.info.JIT = append(d.info.JIT, fmt.Sprintf("%.*s", maxFunctionBytes, name))
	}
	d.info.Candidates, d.notes = hypercall.Candidates, boundNotes(hypercall.Notes, d.info.Dropped)
	for _, code := range d.info.Dropped {
		d.note(fmt.Sprintf("%s(%s) is no longer compiled: %s", code.Function, code.Signature, code.Reason))
	}
	return nil
}

// note adds a line for the user to the logs.
func (d *draft) note(text string) {
	d.logs = append(d.logs, wire.LogPrefix("stderr")+"fireworks: "+strings.ReplaceAll(text, "\n", " ")+"\n"...)
}
