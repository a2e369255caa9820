package snapshotter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A Status is where one snapshot stands, for a person to read.
type Status struct {
	// Action is empty for a base snapshot.
	Action    string    `json:"action,omitempty"`
	Namespace string    `json:"namespace,omitempty"`
	Kind      string    `json:"kind"`
	State     State     `json:"state"`
	Since     time.Time `json:"since,omitzero"`
	// Reason is why it is queued, declined or failed.
	Reason    string     `json:"reason,omitempty"`
	Diagnosis *Diagnosis `json:"failure,omitempty"`
}

func newStatus(spec *Spec, state State, since time.Time) Status {
	return Status{Action: spec.Action, Namespace: spec.Namespace, Kind: spec.Kind.Name, State: state, Since: since}
}

// Fail makes it that of a failure.
func (s *Status) Fail(d Diagnosis) { s.State, s.Reason, s.Diagnosis = Failed, d.Error, &d }

// State is that of a snapshot in the store.
func (e Entry) State() State {
	if e.Declined != "" {
		return Declined
	}
	return Ready
}

// status leaves out the cause of a failed load, which may quote parameters.
func (b *build) status() Status {
	status := Status{Action: b.action, Namespace: b.namespace, Kind: b.kind, State: b.state, Since: b.since}
	switch {
	case b.state == Queued && b.turn == nil && b.action != "":
		status.Reason = "it waits for the base snapshot of " + b.kind
	case b.state == Queued:
		status.Reason = "other snapshots are being made first"
	case b.state == Declined:
		status.Reason = b.cause.Error()
	case b.state == Failed && !errors.As(b.cause, new(*LoadError)):
		status.Reason = linesOf(b.cause.Error())[0]
	}
	return status
}

// Builds lists the snapshots that are queued or building, and those whose last attempt was declined or has failed.
func (s *Snapshotter) Builds() []Status {
	s.builds.mu.Lock()
	defer s.builds.mu.Unlock()
	statuses := []Status{}
	for _, b := range s.builds.byKey {
		statuses = append(statuses, b.status())
	}
	slices.SortFunc(statuses, func(a, b Status) int { return a.Since.Compare(b.Since) })
	return statuses
}

// A Standing is all that is known of an action's snapshot.
type Standing struct {
	// Stored is the newest, and Warmed one that has served callers and stands in for it. Either may be nil.
	Stored, Warmed *Entry
	// Attempt is the build that is under way, or the last if it left no snapshot. It may be nil.
	Attempt *Status
}

// Standing changes nothing.
func (s *Snapshotter) Standing(spec *Spec) Standing { return s.standing(s.actionKey(spec), spec) }

// LastStanding is Standing for a spec that lacks something of the real one, such as the API key. It takes the snapshot
// of that action and namespace that was ordered or made last.
func (s *Snapshotter) LastStanding(spec *Spec) Standing {
	key, last := "", time.Time{}
	consider := func(action, namespace, otherKey string, at time.Time) {
		if action == spec.Action && namespace == spec.Namespace && at.After(last) {
			key, last = otherKey, at
		}
	}
	s.builds.mu.Lock()
	for _, b := range s.builds.byKey {
		if !b.once {
			consider(b.action, b.namespace, b.key, b.since)
		}
	}
	s.builds.mu.Unlock()
	for _, e := range s.store.index.entries() {
		if e.Traffic == nil {
			consider(e.Action, e.Namespace, keyOf(e.Dir), time.Unix(0, e.Generation))
		}
	}
	if stored, ok := readFailure(s.failures.path(spec)); ok {
		consider(stored.Action, stored.Namespace, stored.Key, stored.Since)
	}
	return s.standing(cmp.Or(key, s.actionKey(spec)), spec)
}

func (s *Snapshotter) standing(key string, spec *Spec) (standing Standing) {
	// The table comes first, since a build stores its outcome before it leaves there.
	var cause error
	s.builds.mu.Lock()
	if b := s.builds.byKey[key]; b != nil {
		standing.Attempt, cause = new(b.status()), b.cause
	}
	s.builds.mu.Unlock()
	stored, ok := readFailure(s.failures.path(spec))
	switch attempt := standing.Attempt; {
	case ok && stored.Key == key && (attempt == nil || attempt.State == Failed):
		standing.Attempt = &stored.Status
	case attempt != nil && attempt.State == Failed:
		attempt.Fail(diagnose(spec, cause))
	}
	if standing.Stored = s.store.index.newest(key); standing.Stored != nil {
		standing.Warmed = s.store.index.newest(warmedKeyOf(key, standing.Stored.Generation))
	}
	return standing
}

func (x *index) newest(key string) *Entry {
	for _, entry := range slices.Backward(x.reread(key)) {
		if !entry.isRetired() {
			return &entry
		}
	}
	return nil
}

// Order is Await without the wait.
func (s *Snapshotter) Order(spec *Spec) { s.orderAction(spec, s.needOf(spec), deployed) }

// noteOutcome keeps or drops the diagnosis of the action's load.
func (s *Snapshotter) noteOutcome(ctx context.Context, spec *Spec, outcome error) error {
	if ctx.Err() == nil && !errors.Is(outcome, context.Canceled) {
		if err := s.failures.note(s.actionKey(spec), spec, outcome); err != nil {
			s.config.Log.Warn("could not store why an action did not load", "action", spec.Action, "error", err)
		}
	}
	return outcome
}

// A Builder is a VM in which a snapshot is being made or tried.
type Builder struct {
	ID string
	// Action is empty for a base snapshot.
	Action, Namespace, Kind string
	Began                   time.Time
	PrivateBytes            int64
}

// builders has a Builder for each VM.
type builders struct{ sync.Map }

// add lists the VM until remove is called.
func (b *builders) add(vm VM, info Info) (remove func()) {
	b.Store(vm, Builder{ID: vm.ID(), Action: info.Action, Namespace: info.Namespace, Kind: info.Kind, Began: time.Now()})
	return func() { b.Delete(vm) }
}

// Builders lists them.
func (s *Snapshotter) Builders() (all []Builder) {
	for vm, listed := range s.maker.builders.Range {
		builder := listed.(Builder)
		builder.PrivateBytes = vm.(VM).PrivateBytes()
		all = append(all, builder)
	}
	return all
}
