package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/microvm"
)

// A Warmth describes a warmed snapshot: one of a VM that has served callers. It stands in for one generation of the
// action's clean snapshot, and goes when that is made again.
type Warmth struct {
	// Of is the clean snapshot's key.
	Of string `json:"of"`
	// Calls is how many activations the VM has served, and Levelled whether their times had stopped falling.
	Calls    int  `json:"calls"`
	Levelled bool `json:"levelled"`
	// FirstCall is what the first of them took, and FailedInARow the most that have failed one after another.
	FirstCall    time.Duration `json:"firstCallNs"`
	FailedInARow int           `json:"failedInARow"`
}

// ErrNotDue says that an action is to have no trainee now.
var ErrNotDue = errors.New("no warmed snapshot is due")

func warmedKey(clean *Snapshot) string { return warmedKeyOf(keyOf(clean.Dir), clean.Generation) }

func warmedKeyOf(cleanKey string, generation int64) string { return digest(cleanKey, generation) }

// FindWarmed leases the snapshot that stands in for a clean one, or the reason why there is none. It may return nil.
func (s *Snapshotter) FindWarmed(clean *Snapshot) *Snapshot { return s.store.newest(warmedKey(clean)) }

// A Training is the making of a warmed snapshot. Its VM, the trainee, is its caller's.
type Training struct {
	// Clean is the snapshot to stand in for, and Base the one that the trainee starts from.
	Clean, Base *Snapshot
	Guest       microvm.Capture
	// ToBeat is how many calls have warmed the present snapshot, if there is one.
	ToBeat int

	s       *Snapshotter
	spec    *Spec
	request rpc.Train
	draft   *draft
}

// BeginTraining first waits for a clean snapshot that is being made. A warmed one is due if there is none, or if isOutgrown
// says so of the present one.
func (s *Snapshotter) BeginTraining(ctx context.Context, spec *Spec, isOutgrown func(Warmth) bool) (_ *Training, err error) {
	t := &Training{s: s, spec: spec}
	defer func() {
		if err != nil {
			err = errors.Join(err, t.Close())
		}
	}()
	if err := s.builds.underWay(s.actionKey(spec)).wait(ctx); err != nil {
		return nil, err
	}
	if t.Clean = s.Find(spec); t.Clean == nil || t.Clean.Declined != "" || t.Clean.Unstarted || !s.IsCurrent(spec) {
		return nil, ErrNotDue
	}
	if present := s.FindWarmed(t.Clean); present != nil {
		present.Release()
		if t.ToBeat = present.Traffic.Calls; present.Declined != "" || !isOutgrown(*present.Traffic) {
			return nil, ErrNotDue
		}
	}
	if t.Base, err = s.Base(ctx, spec); err != nil {
		return nil, err
	}
	base, err := t.Base.Guest(ctx)
	if err != nil {
		return nil, err
	}
	// Traffic loads all that the learned names would.
	shown := s.profiles.read(spec)
	shown.Names.Entries = nil
	t.request, t.draft = rpc.Train(shown.prepare(spec)), newDraft(spec, t.Base, shown)
	if t.request.Learn = false; spec.Image != nil {
		t.request.Action.Server.Stage = wire.Started
	}
	t.draft.besideBytes = ownBytes(t.Clean.Dir)
	t.Guest, err = s.maker.newCapture(base, t.draft)
	return t, err
}

// InTurn runs do with a builder, and returns when it has. A change to the action ends its context and waits for it.
func (t *Training) InTurn(ctx context.Context, do func(context.Context) error) error {
	// Each step has a key of its own, so that it never joins another's build.
	r := t.s.builds.submit(order{
		key: digest(t.Guest.Into, time.Now()), action: t.spec.Action, namespace: t.spec.Namespace, kind: t.spec.Kind.Name,
		epoch: t.spec.Epoch, urgency: improved, once: true,
		prepare: func(context.Context) error { return nil }, next: func() *order { return nil },
		make: func(ctx context.Context, _ urgency) error { return do(ctx) },
	})
	defer context.AfterFunc(ctx, r.cancel)()
	<-r.done
	return r.err
}

// Load starts the trainee, and has it load the action.
func (t *Training) Load(ctx context.Context, trainee VM) error {
	if err := trainee.Start(ctx, t.Guest, t.draft.bounds); err != nil {
		return err
	}
	reply, err := trainee.Call(ctx, t.request, t.spec.LoadTimeout()+wire.AnalysisTime+wire.CompileTime)
	if _, loaded := reply.(rpc.Loaded); err == nil && !loaded {
		return abridged(&LoadError{rpc.AsFailed(reply)})
	}
	return err
}

// Save takes the snapshot, which ends the trainee. What the action does to prevent that is a reason to decline.
func (t *Training) Save(ctx context.Context, trainee VM, warmth Warmth) error {
	warmth.Of, t.draft.info.Traffic = keyOf(t.Clean.Dir), &warmth
	reply, err := trainee.Call(ctx, rpc.Save{}, wire.CompileTime+time.Minute)
	if err == nil {
		err = t.draft.answerHypercall(reply, t.spec.LogLimit())
	}
	if failure, ok := errors.AsType[*LoadError](err); ok {
		t.draft.info.Declined, err = failure.Error(), nil
	}
	if err != nil || t.draft.info.Declined != "" {
		return err
	}
	return trainee.Snapshot(ctx, t.Guest)
}

// Publish stores what Save has left, unless the clean snapshot has been replaced meanwhile.
func (t *Training) Publish(ctx context.Context) (Info, error) {
	err := t.InTurn(ctx, func(ctx context.Context) error {
		clean := t.s.Find(t.spec)
		if clean != nil {
			defer clean.Release()
		}
		if clean == nil || clean.Dir != t.Clean.Dir {
			return ErrNotDue
		}
		if err := t.s.maker.publish(ctx, warmedKey(clean), t.Guest, t.draft); err != nil {
			return err
		}
		return t.s.store.retireVariants(family{t.spec.Action, t.spec.Namespace})
	})
	return t.draft.info, err
}

// Close comes after the trainee's end.
func (t *Training) Close() error {
	for _, lease := range []*Snapshot{t.Clean, t.Base} {
		if lease != nil {
			lease.Release()
		}
	}
	return os.RemoveAll(t.Guest.Into)
}

// Reject puts a reason in the place of a warmed snapshot, so that none is made again before the clean one is.
func (s *Snapshotter) Reject(spec *Spec, warmed *Snapshot, why string) error {
	if err := s.store.retire(warmed.Dir); err != nil || !s.IsCurrent(spec) {
		return err
	}
	dir, err := os.MkdirTemp(s.store.scratch, "snapshot-")
	if err != nil {
		return err
	}
	d := &draft{info: warmed.Info}
	d.info.Declined, d.info.Generation = fmt.Sprintf("%.*s", maxText, why), time.Now().UnixNano()
	return errors.Join(s.store.addDecline(keyOf(warmed.Dir), dir, d), os.RemoveAll(dir))
}
