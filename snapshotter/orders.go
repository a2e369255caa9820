package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"time"
)

func (s *Snapshotter) expired(info Info) bool {
	return s.config.MaxAge > 0 && time.Since(info.booted()) > s.config.MaxAge
}

// useBase returns its key.
func (s *Snapshotter) useBase(spec *Spec) string {
	key := s.baseKey(spec)
	if spec.hasUsualBase() {
		s.store.pin(key)
	}
	return key
}

// Base leases the base snapshot for the spec's kind and size, and makes it first if there is none.
func (s *Snapshotter) Base(ctx context.Context, spec *Spec) (*Snapshot, error) {
	key := s.useBase(spec)
	// A build that is joined may have found a base that has been discarded since.
	for range 3 {
		if snapshot := s.store.newest(key); snapshot != nil {
			return snapshot, nil
		}
		if err := s.AwaitBase(ctx, spec); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the base snapshot of %s is removed as soon as it is made: does another process with a small --snapshot-disk use this --data-dir?", spec.Kind.Name)
}

// AwaitBase makes the base snapshot if it is missing or too old.
func (s *Snapshotter) AwaitBase(ctx context.Context, spec *Spec) error {
	return s.orderBase(spec, called).wait(ctx)
}

func (s *Snapshotter) orderBase(spec *Spec, why urgency) *run {
	key := s.useBase(spec)
	return s.builds.submit(order{
		key: key, kind: spec.Kind.Name, urgency: why, prepare: func(context.Context) error { return nil }, next: func() *order { return nil },
		make: func(ctx context.Context, _ urgency) error {
			old := s.store.newest(key)
			if old != nil {
				defer old.Release()
				if !s.expired(old.Info) {
					return nil
				}
			}
			if err := s.maker.makeBase(ctx, key, spec, old); err != nil {
				return fmt.Errorf("make the base snapshot of %s: %w", spec.Kind.Name, err)
			}
			if bases := s.store.pinnedBytes(); bases > s.store.limitBytes {
				s.config.Log.Warn("the base snapshots do not fit into half of --snapshot-disk, so no action gets a snapshot: raise it",
					"basesMiB", bases>>20, "snapshotDiskMiB", s.config.DiskBytes>>20)
			}
			return nil
		},
	})
}

// A need is what an action's snapshot lacks.
type need int

const (
	needsNothing need = iota
	needsMaking
	needsImproving
	needsRenewing
)

func (s *Snapshotter) needOf(spec *Spec) need {
	snapshot := s.Find(spec)
	if snapshot == nil {
		return needsMaking
	}
	defer snapshot.Release()
	switch {
	case snapshot.Declined != "" || s.profiles.read(spec).isAheadOf(snapshot.Info):
		return needsImproving
	case s.expired(snapshot.Info):
		return needsRenewing
	}
	return needsNothing
}

// orderAction takes the urgency of a first snapshot.
func (s *Snapshotter) orderAction(spec *Spec, lack need, first urgency) *run {
	if lack == needsNothing {
		return finished(nil)
	}
	return s.builds.submit(*s.actionOrder(spec, lack, map[need]urgency{needsMaking: first, needsImproving: improved, needsRenewing: renewed}[lack]))
}

func (s *Snapshotter) actionOrder(spec *Spec, lack need, why urgency) *order {
	logged := func(ctx context.Context, err error) error {
		if failure, ok := errors.AsType[*LoadError](err); ok && failure.Reply.Fault == "" {
			// The action's own words may quote its parameters.
			s.config.Log.Info("made no snapshot", "action", spec.Action, "error", "the action threw")
		} else if _, declined := errors.AsType[decline](err); err != nil && !declined && ctx.Err() == nil {
			s.config.Log.Info("made no snapshot", "action", spec.Action, "error", err)
		}
		return err
	}
	return &order{
		key: s.actionKey(spec), action: spec.Action, namespace: spec.Namespace, kind: spec.Kind.Name, epoch: spec.Epoch, urgency: why,
		prepare: func(ctx context.Context) error { return logged(ctx, s.AwaitBase(ctx, spec)) },
		make: func(ctx context.Context, why urgency) error {
			// Another build, or another process, may have made it while this order was on its way.
			if now := s.needOf(spec); now == needsNothing || now == needsRenewing && lack != needsRenewing {
				return nil
			}
			return logged(ctx, s.noteOutcome(ctx, spec, s.makeOnFitBase(ctx, spec, why.yields())))
		},
		// The profile may have grown meanwhile. It stops growing after maxRemakes.
		next: func() *order {
			if s.needOf(spec) != needsImproving {
				return nil
			}
			return s.actionOrder(spec, needsImproving, improved)
		},
	}
}

// makeOnFitBase gives up a base that is damaged, or that fails twice: once can be the hypervisor's fault.
func (s *Snapshotter) makeOnFitBase(ctx context.Context, spec *Spec, yielding bool) (err error) {
	for attempt := range 3 {
		err = s.makeAction(ctx, spec, yielding)
		unfit, ok := errors.AsType[*unfitBase](err)
		if !ok {
			break
		} else if attempt == 1 || errors.Is(err, ErrDamaged) {
			s.Discard(unfit.dir, err)
		}
	}
	return err
}

func (s *Snapshotter) makeAction(ctx context.Context, spec *Spec, yielding bool) error {
	base, err := s.Base(ctx, spec)
	if err != nil {
		return err
	}
	defer base.Release()
	shown, err := s.profiles.forCompiling(spec)
	if err != nil {
		return err
	}
	key, before := s.actionKey(spec), Info{}
	if old := s.store.newest(key); old != nil {
		before = old.Info
		old.Release()
	}
	info, err := s.maker.makeAction(ctx, key, spec, base, shown, yielding)
	if err != nil {
		return err
	}
	if info.Declined == "" {
		// A VM that has served has loaded its modules already. One that loaded the code itself is as good as a clone of a
		// snapshot with nothing to compile.
		onlyNamesGrew := info.Base == before.Base && info.Profiled == before.Profiled && len(info.Dropped) == len(before.Dropped)
		s.Published(spec.Key(), info, !onlyNamesGrew && (len(info.JIT) > 0 || info.Candidates > 0))
		if spec.Traffic {
			err = s.store.forget(func(e Entry) bool { return e.Traffic != nil && e.Traffic.Of == key })
		}
	}
	if err := errors.Join(err, s.store.retireVariants(family{spec.Action, spec.Namespace})); err != nil || info.Declined == "" {
		return err
	}
	return decline{errors.New(info.Declined)}
}

// Refresh starts making the snapshot of an action that has been called, if it is missing, declined, behind its profile or
// too old. It returns why the last attempt failed, if that was recent.
func (s *Snapshotter) Refresh(spec *Spec) error {
	if !s.IsCurrent(spec) {
		return nil
	}
	lack := s.needOf(spec)
	if lack == needsMaking && !s.variants.allow(spec, s.actionKey(spec)) {
		return errTooManyVariants
	}
	if err := s.orderAction(spec, lack, called).failure(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Await is Refresh for an action that has been deployed, and waits for the outcome. For an action with no snapshot it waits
// only for the first, since the caller may hold up other actions' first snapshots meanwhile.
func (s *Snapshotter) Await(ctx context.Context, spec *Spec) error {
	lack := s.needOf(spec)
	r := s.orderAction(spec, lack, deployed)
	if lack == needsMaking {
		return r.waitForFirst(ctx)
	}
	return r.wait(ctx)
}

// Anticipate is Await at a low priority. It does nothing when the snapshot would push another out of the store.
func (s *Snapshotter) Anticipate(ctx context.Context, spec *Spec) error {
	if usage := s.Usage(); usage.Bytes-usage.MergedBytes >= s.store.limitBytes {
		return nil
	}
	return s.orderAction(spec, s.needOf(spec), anticipated).wait(ctx)
}

// Renew has a snapshot that a VM came from made again from a new boot, if it is too old, and reports whether that has
// been done. The old one serves meanwhile, so that age causes no cold start.
func (s *Snapshotter) Renew(spec *Spec, used *Snapshot) (replaced bool) {
	if !s.expired(used.Info) {
		return false
	}
	key := keyOf(used.Dir)
	if used.Traffic != nil {
		key = used.Traffic.Of
	}
	if newest := s.store.newest(key); newest != nil {
		defer newest.Release()
		if newest.booted().After(used.booted()) {
			return true
		}
	}
	if used.IsBase() {
		s.orderBase(spec, renewed)
	} else {
		s.orderAction(spec, s.needOf(spec), renewed)
	}
	return false
}
