// Package snapshotter owns snapshots: it makes, names, stores and expires them, and answers the guest's hypercall.
package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/wire"
	"fireworks/microvm"
	"fireworks/runtimes"
	"fireworks/sandbox"
)

const (
	snapshotsDir = "snapshots"
	// retryAfter spaces the attempts for an action that loads and yet cannot be snapshotted.
	retryAfter = time.Minute
)

// Config is what a Snapshotter works with.
type Config struct {
	Sandboxes *sandbox.Host
	Images    *runtimes.Cache
	DataDir   string
	// DiskBytes is the budget for snapshots that are not in use: half for those at rest, and half for merged files.
	DiskBytes int64
	// Builders is how many action snapshots are made at once.
	Builders int
	// MaxAge is how long after its guest's boot a snapshot is renewed. With 0 none is.
	MaxAge time.Duration
	Log    *slog.Logger
}

// A Snapshotter makes snapshots in the background, one build at a time for each key.
type Snapshotter struct {
	// Published is told of each new action snapshot. Set it before first use.
	Published func(specKey string, info Info)

	config   Config
	store    store
	profiles profiles
	// machine is what a snapshot depends on besides its image and spec.
	machine            string
	builders, renewing chan struct{}
	variants           variants

	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup

	mu     sync.Mutex
	builds map[string]*build
}

// A build is the making of one snapshot. One that has failed is remembered for retryAfter.
type build struct {
	action string
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// New opens the store.
func New(config Config) (*Snapshotter, error) {
	cpu, err := microvm.CPU()
	if err != nil {
		return nil, err
	}
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return nil, err
	}
	s := &Snapshotter{
		Published: func(string, Info) {},
		config:    config,
		store:     store{dir: filepath.Join(config.DataDir, snapshotsDir), scratch: config.Sandboxes.Dir, merged: newMergedCache(config.Sandboxes.Dir, config.DiskBytes/2)},
		profiles:  profiles{dir: filepath.Join(config.DataDir, "profiles"), scratch: config.Sandboxes.Dir},
		machine:   digest(config.Sandboxes.Hypervisor.Identity(), microvm.KernelArgs, cpu["model name"], cpu["flags"], kernel),
		builders:  make(chan struct{}, config.Builders),
		renewing:  make(chan struct{}, 1),
		variants:  variants{recent: map[family][]string{}},
		builds:    map[string]*build{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, errors.Join(os.MkdirAll(s.store.dir, 0o700), os.MkdirAll(s.profiles.dir, 0o700))
}

// Close abandons the builds under way, and waits until they have cleaned up.
func (s *Snapshotter) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.working.Wait()
	defer s.store.merged.close()
	return s.store.sweep(s.restingBytes())
}

func (s *Snapshotter) restingBytes() int64 { return s.config.DiskBytes / 2 }

func (s *Snapshotter) key(kind kinds.Kind, what any) string {
	return digest(s.machine, runtimes.ID(kind), what)
}

// start runs work in the background unless a build under that key exists, and returns the one that does.
func (s *Snapshotter) start(key, action string, work func(context.Context) error) *build {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.builds[key]; b != nil {
		return b
	}
	ctx, cancel := context.WithCancel(s.ctx)
	b := &build{action: action, cancel: cancel, done: make(chan struct{}), err: ctx.Err()}
	if b.err != nil {
		close(b.done)
		return b
	}
	s.builds[key] = b
	forget := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.builds[key] == b {
			delete(s.builds, key)
		}
	}
	s.working.Go(func() {
		defer close(b.done)
		defer cancel()
		b.err = work(ctx)
		// A load that failed may work next time, as when a database was down. So may a base snapshot.
		if failure, ok := errors.AsType[*LoadError](b.err); b.err == nil || action == "" || ctx.Err() != nil || ok && !failure.Reply.Preparing {
			forget()
		} else {
			time.AfterFunc(retryAfter, forget)
		}
	})
	return b
}

func (b *build) wait(ctx context.Context) error {
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Base leases the base snapshot for the spec's kind and size, and makes it first if there is none.
func (s *Snapshotter) Base(ctx context.Context, spec *Spec) (*Snapshot, error) {
	// A build that is joined may have found a base that has been discarded since.
	for range 3 {
		if snapshot := s.store.newest(s.key(spec.Kind, spec.GuestMiB())); snapshot != nil {
			return snapshot, nil
		}
		if err := s.AwaitBase(ctx, spec); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the base snapshot of %s was evicted at once: raise --snapshot-disk", spec.Kind.Name)
}

// AwaitBase makes the base snapshot if it is missing or too old.
func (s *Snapshotter) AwaitBase(ctx context.Context, spec *Spec) error {
	key := s.key(spec.Kind, spec.GuestMiB())
	return s.start(key, "", func(ctx context.Context) error {
		old := s.store.newest(key)
		if old != nil {
			defer old.Release()
			if !s.expired(old.Info) {
				return nil
			}
		}
		if err := s.makeBase(ctx, key, spec, old); err != nil {
			return fmt.Errorf("make the base snapshot of %s: %w", spec.Kind.Name, err)
		}
		return nil
	}).wait(ctx)
}

// BootGuest is what a VM boots from when it uses no snapshot. It builds the image if that is missing.
func (s *Snapshotter) BootGuest(ctx context.Context, spec *Spec) (microvm.Guest, error) {
	image, err := s.config.Images.Get(ctx, spec.Kind)
	return bootGuest(image, spec), err
}

func bootGuest(image runtimes.Image, spec *Spec) microvm.Guest {
	return microvm.Guest{Kernel: image.Kernel, Initrd: image.Initrd, Root: image.Root, MemoryMiB: spec.GuestMiB()}
}

// Find leases the action's newest snapshot, or returns nil. It never waits.
func (s *Snapshotter) Find(spec *Spec) *Snapshot { return s.store.newest(s.key(spec.Kind, spec)) }

// current reports whether the action has a snapshot that has seen all of its profile, and is not too old if that counts.
func (s *Snapshotter) current(spec *Spec, byAge bool) bool {
	snapshot := s.Find(spec)
	if snapshot == nil {
		return false
	}
	defer snapshot.Release()
	return snapshot.Declined != "" || snapshot.Profiled >= len(s.profiles.read(spec).Entries) && (!byAge || !s.expired(snapshot.Info))
}

func (s *Snapshotter) refresh(spec *Spec, yielding bool) *build {
	key := s.key(spec.Kind, spec)
	return s.start(key, spec.Action, func(ctx context.Context) error {
		// The profile may grow while a snapshot is made.
		for round := range maxRemakes + 1 {
			if s.current(spec, round == 0) {
				break
			}
			if err := s.makeOnFitBase(ctx, key, spec, yielding); err != nil {
				if failure, ok := errors.AsType[*LoadError](err); ok && failure.Reply.Fault == "" {
					// The action's own words may quote its parameters.
					s.config.Log.Info("made no snapshot", "action", spec.Action, "error", "the action threw")
				} else if ctx.Err() == nil {
					s.config.Log.Info("made no snapshot", "action", spec.Action, "error", err)
				}
				return err
			}
		}
		return nil
	})
}

// makeOnFitBase gives up a base that is damaged, or that fails twice: once can be the hypervisor's fault.
func (s *Snapshotter) makeOnFitBase(ctx context.Context, key string, spec *Spec, yielding bool) (err error) {
	for attempt := range 3 {
		err = s.makeAction(ctx, key, spec, yielding)
		unfit, ok := errors.AsType[*unfitBase](err)
		if !ok {
			break
		} else if attempt == 1 || errors.Is(err, ErrDamaged) {
			s.Discard(unfit.dir, err)
		}
	}
	return err
}

// Refresh starts making the action's snapshot if it is missing or behind its profile. It returns why the last attempt
// failed, if that was recent.
func (s *Snapshotter) Refresh(spec *Spec) error {
	if found := s.Find(spec); found != nil {
		found.Release()
	} else if !s.variants.allow(spec, s.key(spec.Kind, spec)) {
		return errTooManyVariants
	}
	b := s.refresh(spec, false)
	select {
	case <-b.done:
		return b.err
	default:
		return nil
	}
}

// Await is Refresh, and waits for the outcome.
func (s *Snapshotter) Await(ctx context.Context, spec *Spec) error {
	return s.refresh(spec, false).wait(ctx)
}

// Anticipate is Await at a low priority. It does nothing when the snapshot would push another out of the store.
func (s *Snapshotter) Anticipate(ctx context.Context, spec *Spec) error {
	if usage := s.Usage(); usage.Bytes-usage.MergedBytes >= s.restingBytes() {
		return nil
	}
	return s.refresh(spec, true).wait(ctx)
}

// Actions names those that have snapshots, each with the time at which its oldest was made.
func (s *Snapshotter) Actions() map[string]time.Time {
	actions := map[string]time.Time{}
	for _, entry := range s.store.list() {
		made := time.Unix(0, entry.Generation)
		if oldest, seen := actions[entry.Action]; entry.Action != "" && (!seen || made.Before(oldest)) {
			actions[entry.Action] = made
		}
	}
	return actions
}

// Usage is what the store holds.
type Usage struct {
	Bases, Actions, Merged int
	// Bytes includes MergedBytes.
	Bytes, MergedBytes, LimitBytes int64
}

// Usage reads the store from disk.
func (s *Snapshotter) Usage() Usage {
	merged, bytes := s.store.merged.usage()
	usage := Usage{Merged: merged, Bytes: bytes, MergedBytes: bytes, LimitBytes: s.config.DiskBytes}
	for _, entry := range s.store.list() {
		usage.Bytes += entry.DiskBytes
		if entry.Action != "" {
			usage.Actions++
		} else if entry.Generation != 0 {
			usage.Bases++
		}
	}
	return usage
}

// MergedFile returns the path of an entry's merged file, or nothing. No clone of it may be starting.
func (s *Snapshotter) MergedFile(entry Entry) string { return s.store.merged.lookUp(entry.Dir) }

// Unmerge removes that file, so that the next restore has to make it.
func (s *Snapshotter) Unmerge(entry Entry) {
	s.store.merged.drop(entry.Dir)
	s.store.merged.removing.Wait()
}

// Observe adds what an activation saw to the action's profile.
func (s *Snapshotter) Observe(spec *Spec, seen []wire.ProfileEntry) {
	if _, err := s.profiles.extend(spec, seen); err != nil {
		s.config.Log.Error("could not store a JIT profile", "action", spec.Action, "error", err)
	}
}

// Discard gives up the snapshot in that folder, so that it is made again.
func (s *Snapshotter) Discard(dir string, why error) {
	s.config.Log.Warn("discarding a snapshot", "snapshot", dir, "error", errors.Join(why, retire(dir)))
}

// MergedOverBudget reports whether VMs keep more merged files than the budget has room for.
func (s *Snapshotter) MergedOverBudget() bool {
	_, bytes := s.store.merged.usage()
	return bytes > s.store.merged.limitBytes
}

// Forget removes the snapshots of an action that has been changed or deleted. Profiles of the code with that digest stay.
func (s *Snapshotter) Forget(action, keptCode string) error {
	s.variants.forget(action)
	var abandoned []*build
	s.mu.Lock()
	for key, b := range s.builds {
		if b.action == action {
			b.cancel()
			abandoned = append(abandoned, b)
			delete(s.builds, key)
		}
	}
	s.mu.Unlock()
	for _, b := range abandoned {
		<-b.done
	}
	err := s.profiles.forget(action, keptCode)
	for _, entry := range s.store.list() {
		if entry.Action == action {
			err = errors.Join(err, retire(entry.Dir))
		}
	}
	return errors.Join(err, s.store.sweep(s.restingBytes()))
}
