package snapshotter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/wire"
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

// An unfitBase is the failure of a base snapshot to restore.
type unfitBase struct {
	error
	dir string
}

func (e *unfitBase) Unwrap() error { return e.error }

// A LoadError is the action's own failure to reach its hypercall.
type LoadError struct{ Reply *wire.Message }

func (e *LoadError) Error() string {
	switch e.Reply.Fault {
	case wire.FaultTimeout:
		return "it ran out of time"
	case wire.FaultMemory:
		return "it ran out of memory"
	case wire.FaultExited:
		return "its process ended"
	}
	return fmt.Sprintf("%.*s", maxText, e.Reply.Error)
}

// A draft is a snapshot that is not published yet.
type draft struct {
	info   Info
	logs   []byte
	bounds sandbox.Bounds
}

// makeSnapshot starts a guest, has bring take it to the point to be saved, and publishes the snapshot once a clone of
// it has answered.
func (s *Snapshotter) makeSnapshot(ctx context.Context, key string, guest microvm.Guest, d *draft, bring func(*sandbox.Sandbox) error) (err error) {
	// A copy of the base, and about as much again for what loading adds. A hypervisor that finds the disk full just dies.
	if err := files.NeedRoom(s.store.scratch, 2*max(files.DiskBytes(guest.Memory), 128<<20)+spareBytes); err != nil {
		return err
	}
	if guest.Into, err = os.MkdirTemp(s.store.scratch, "snapshot-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(guest.Into)) }()
	root := filepath.Join(guest.Into, microvm.RootFile)
	if guest.Kernel == "" {
		err = os.Link(filepath.Join(guest.Snapshot, microvm.RootFile), root)
	} else {
		// The image cache may be on another file system. From here on, links will do.
		if err = files.LinkOrCopy(guest.Root, root); err == nil {
			d.info.Sums.Root, err = files.StampOf(root)
		}
		guest.Root = root
	}
	if err != nil {
		return err
	}
	if err := s.withSandbox(ctx, guest, d.bounds, func(sb *sandbox.Sandbox) error {
		if err := bring(sb); err != nil || d.info.Declined != "" {
			return err
		}
		return sb.Snapshot(ctx)
	}); err != nil {
		return err
	}
	if d.info.Declined == "" {
		if err := s.prove(ctx, guest, d); err != nil {
			return err
		}
	}
	d.info.GuestMiB, d.info.Generation = guest.MemoryMiB, time.Now().UnixNano()
	if d.info.Base == 0 || d.info.Declined != "" {
		return s.publish(key, guest.Into, d)
	}
	return s.publishDifference(key, guest, d)
}

// publish makes room first, so that the sweep cannot take the new snapshot.
func (s *Snapshotter) publish(key, dir string, d *draft) error {
	if d.info.Declined != "" {
		d.info.Base, d.info.JIT, d.logs = 0, []string{}, nil // Each VM will print its own logs as it loads.
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
			return err
		}
	}
	if err := s.store.sweep(s.restingBytes() - ownBytes(dir) - int64(len(d.logs))); err != nil {
		return err
	}
	return s.store.publish(key, dir, d.info, d.logs)
}

// publishDifference keeps of an action's memory only what its base lacks, and offers the whole to the merged cache.
func (s *Snapshotter) publishDifference(key string, guest microvm.Guest, d *draft) error {
	memory, dir := filepath.Join(guest.Into, microvm.MemoryFile), s.store.path(key, d.info.Generation)
	changed, err := writeDifference(filepath.Join(guest.Into, differenceFile), memory, guest.Memory)
	if err != nil {
		return fmt.Errorf("compare the snapshot with its base: %w", err)
	}
	if size := files.DiskBytes(filepath.Join(guest.Into, differenceFile)); size > s.familyBytes() {
		d.info.Declined = fmt.Sprintf("its snapshot would take %d MiB, which is more than an eighth of --snapshot-disk", size>>20)
		return s.publish(key, guest.Into, d)
	}
	s.store.merged.adopt(dir, d.info.Base, memory, changed)
	if err = errors.Join(os.RemoveAll(memory), os.Link(guest.Memory, filepath.Join(guest.Into, baseFile))); err == nil {
		err = s.publish(key, guest.Into, d)
	}
	if err != nil {
		s.store.merged.drop(dir)
	}
	return err
}

func (s *Snapshotter) prove(ctx context.Context, made microvm.Guest, d *draft) (err error) {
	clone := microvm.Guest{Snapshot: made.Into, Memory: filepath.Join(made.Into, microvm.MemoryFile), MemoryMiB: made.MemoryMiB}
	if err := s.withSandbox(ctx, clone, d.bounds, func(sb *sandbox.Sandbox) error { return sb.Probe(ctx) }); err != nil {
		return fmt.Errorf("try the new snapshot: %w", err)
	}
	// The root's stamp stays the one from when it was known to be good.
	sums, err := s.store.sumsOf(made.Into, cmp.Or(made.Memory, clone.Memory))
	d.info.Sums.State, d.info.Sums.Memory = sums.State, sums.Memory
	return err
}

func (s *Snapshotter) withSandbox(ctx context.Context, guest microvm.Guest, bounds sandbox.Bounds, use func(*sandbox.Sandbox) error) (err error) {
	sb, err := s.config.Sandboxes.New(ctx, guest)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sb.Close()) }()
	if err := sb.Start(ctx, guest, bounds); err != nil {
		return err
	}
	return use(sb)
}

func (s *Snapshotter) makeBase(ctx context.Context, key string, spec *Spec, old *Snapshot) error {
	image, err := s.config.Images.GetVerified(ctx, spec.Kind)
	if err != nil {
		return err
	}
	// The image need not be copied to this file system again, unless it has been rebuilt.
	if old != nil && hasRoot(old.Dir, image.RootSum) {
		image.Root = filepath.Join(old.Dir, microvm.RootFile)
	}
	s.config.Log.Info("booting a guest for the base snapshot", "kind", spec.Kind.Name)
	d := &draft{info: Info{Kind: spec.Kind.Name, JIT: []string{}, RootSum: image.RootSum}, bounds: spec.makingBounds()}
	return s.makeSnapshot(ctx, key, bootGuest(image, spec), d, func(sb *sandbox.Sandbox) error { return sb.Probe(ctx) })
}

// makeAction loads the action in a clone of the base that serves no caller. Warm-up and JIT are only gains, so when
// the action does not survive them it is snapshotted without.
func (s *Snapshotter) makeAction(ctx context.Context, key string, spec *Spec, yielding bool) error {
	if err := s.AwaitBase(ctx, spec); err != nil {
		return err
	}
	base, err := s.Base(ctx, spec)
	if err != nil {
		return err
	}
	defer base.Release()
	select {
	case s.builders <- struct{}{}:
		defer func() { <-s.builders }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	entries, err := s.profiles.forCompiling(spec)
	if err != nil {
		return err
	}
	guest, err := base.Guest(ctx)
	if errors.Is(err, ErrDamaged) {
		return &unfitBase{err, base.Dir}
	} else if err != nil {
		return err
	}
	s.config.Log.Info("making a snapshot", "action", spec.Action)
	began := time.Now()
	d := &draft{info: Info{Action: spec.Action, Namespace: spec.Namespace, Kind: spec.Kind.Name, Base: base.Generation, Profiled: len(entries)}}
	d.bounds, d.info.Sums.Root = spec.makingBounds(), base.Sums.Root
	for warmup, jit := spec.Warmup, spec.JIT; ; {
		load := spec.LoadMessage()
		load.Snapshot, load.Warmup, load.AcceptsSharing = true, warmup, spec.AcceptsSharing
		if jit {
			load.JIT, load.Profile = json.RawMessage("true"), entries
		}
		restored := false
		err = s.makeSnapshot(ctx, key, guest, d, func(sb *sandbox.Sandbox) error {
			if restored = true; yielding {
				sb.SetYielding(true)
			}
			reply, err := sb.Call(ctx, load, spec.LoadTimeout()+wire.AnalysisTime+wire.CompileTime)
			if err != nil {
				return err
			}
			if reply.Type == wire.Hypercall && time.Duration(reply.Ns) > spec.Timeout() {
				if err := s.checkLoadTime(ctx, guest, spec); err != nil {
					return err
				}
			}
			return d.answerHypercall(reply, spec.LogLimit())
		})
		failure, ok := errors.AsType[*LoadError](err)
		switch {
		case err == nil:
			s.config.Log.Info("made a snapshot", "action", spec.Action, "took", time.Since(began).Round(time.Millisecond),
				"jit", d.info.JIT, "declined", d.info.Declined)
			s.Published(spec.Key(), d.info)
			return errors.Join(s.store.sweep(noBudget), s.store.retireVariants(family{spec.Action, spec.Namespace}, s.familyBytes()))
		case !restored && ctx.Err() == nil && errors.Is(err, sandbox.ErrNotRestored) && !errors.Is(err, syscall.ENOSPC):
			return &unfitBase{err, base.Dir}
		case ok && failure.Reply.Preparing && failure.Reply.Fault != "" && len(warmup) > 0:
			warmup = nil
			d.note("the warm-up failed, so the snapshot is made without it: " + failure.Error())
		case ok && failure.Reply.Fault != "" && jit:
			jit = false
			d.note("compiling failed, so the action runs as written: " + failure.Error())
		default:
			return err
		}
	}
}

// checkLoadTime holds an action to its time limit when loading it with the annotator's analysis has taken longer. Only a
// load without that can tell whose time it was.
func (s *Snapshotter) checkLoadTime(ctx context.Context, base microvm.Guest, spec *Spec) error {
	return s.withSandbox(ctx, base, spec.Bounds(), func(sb *sandbox.Sandbox) error {
		reply, err := sb.Call(ctx, spec.LoadMessage(), spec.LoadTimeout())
		if err == nil && reply.Type != wire.Loaded {
			return &LoadError{reply}
		}
		return err
	})
}

// answerHypercall takes what the guest reports, within bounds.
func (d *draft) answerHypercall(reply *wire.Message, logLimit int) error {
	d.logs = append(d.logs, reply.Body[:min(reply.LogBytes, logLimit)]...)
	if reply.Type != wire.Hypercall {
		return &LoadError{reply}
	}
	var names []string
	if reply.JIT != nil {
		if err := json.Unmarshal(reply.JIT, &names); err != nil {
			return fmt.Errorf("read the hypercall: %w", err)
		}
	}
	d.info.JIT = []string{}
	if reply.Unsafe != "" {
		d.info.Declined = fmt.Sprintf("%.*s", maxText, reply.Unsafe)
		return nil
	}
	for _, name := range names[:min(len(names), maxJITNames)] {
		d.info.JIT = append(d.info.JIT, fmt.Sprintf("%.*s", maxFunctionBytes, name))
	}
	d.info.Candidates = reply.Candidates
	return nil
}

// note adds a line for the user to the logs.
func (d *draft) note(text string) {
	d.logs = append(d.logs, wire.LogPrefix("stderr")+"fireworks: "+strings.ReplaceAll(text, "\n", " ")+"\n"...)
}
