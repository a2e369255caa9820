package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// A State is where the making of a snapshot is.
type State string

// The states.
const (
	// Queued waits for its base snapshot, and then for its turn.
	Queued   State = "queued"
	Building State = "building"
	Ready    State = "ready"
	// Declined is an action that loads, and of which a snapshot would be wrong or too large.
	Declined State = "declined"
	Failed   State = "failed"
)

var successors = map[State][]State{
	Queued:   {Building, Failed},
	Building: {Ready, Declined, Failed},
	Ready:    {Queued},
	Declined: {Queued},
	Failed:   {Queued},
}

const (
	// A decline is tried again after this, then after four times as long, and so on. Most causes never pass.
	firstRetry, lastRetry = 15 * time.Second, time.Hour
	retryFailure          = time.Minute
)

// A decline is the outcome of a build that has left no new snapshot to restore, through nobody's fault.
type decline struct{ error }

// An order asks for the snapshot under a key.
type order struct {
	key string
	// action and namespace are empty for a base snapshot.
	action, namespace string
	kind              string
	epoch             Epoch
	urgency           urgency
	// once is set if nobody will ask for this key again, so that a failure need not be remembered.
	once bool
	// prepare runs before the build's turn, and make in it.
	prepare func(context.Context) error
	make    func(context.Context, urgency) error
	// next is asked when the snapshot is ready, and may return an order that follows at once.
	next func() *order
}

// A build is the state of one key's snapshot. A ready one is dropped from the table, since the store has it. The table's
// lock guards all that changes.
type build struct {
	order
	state State
	cause error
	since time.Time
	// declines counts those in a row.
	declines int
	// arrival and place are numbers of the table's: the first orders a namespace's builds, and the second the namespaces.
	arrival, place int64
	// turn is there once it is prepared, and is closed when its turn comes.
	turn chan struct{}
	run  *run
}

// A run lasts from an order to the outcome of the last that followed it.
type run struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	// followed is closed once a snapshot is ready and the run goes on with another order.
	followed chan struct{}
}

func finished(err error) *run {
	r := &run{cancel: func() {}, done: make(chan struct{}), err: err}
	close(r.done)
	return r
}

// wait takes a decline for a success, since the action can still be run.
func (r *run) wait(ctx context.Context) error { return r.waitUnless(ctx, nil) }

// waitForFirst does not wait for the orders that follow a ready snapshot.
func (r *run) waitForFirst(ctx context.Context) error { return r.waitUnless(ctx, r.followed) }

func (r *run) waitUnless(ctx context.Context, enough <-chan struct{}) error {
	select {
	case <-enough:
		return nil
	case <-r.done:
		return r.failure()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// failure is nil unless the run has ended, and failed.
func (r *run) failure() error {
	select {
	case <-r.done:
		if _, declined := errors.AsType[decline](r.err); !declined {
			return r.err
		}
	default:
	}
	return nil
}

// builds is the table of them, one for each key.
type builds struct {
	builders int
	epochs   epochs

	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup

	mu      sync.Mutex
	byKey   map[string]*build
	numbers int64
}

func newBuilds(builders int) *builds {
	t := &builds{builders: builders, epochs: epochs{began: map[string]Epoch{}}, byKey: map[string]*build{}}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// move is the only way in which a build's state changes.
func (t *builds) move(b *build, to State, cause error) {
	if !slices.Contains(successors[b.state], to) {
		panic(fmt.Sprintf("the snapshot %s cannot go from %s to %s", b.key, b.state, to))
	}
	b.state, b.cause, b.since = to, cause, time.Now()
	switch to {
	case Queued:
		t.numbers++
		b.arrival, b.place, b.turn = t.numbers, t.numbers, nil
	case Building:
		close(b.turn)
	case Declined:
		b.declines++
	case Ready:
		b.declines = 0
	}
}

// mayRetry is asked of a build that has ended.
func (b *build) mayRetry(wanted urgency) bool {
	if b.state == Declined {
		// If a first snapshot is wanted, then the stored reason has gone.
		return wanted <= anticipated || time.Since(b.since) >= min(firstRetry<<min(2*(b.declines-1), 16), lastRetry)
	}
	// A load that failed may work next time, as when a database was down. So may a boot.
	failure, ofLoad := errors.AsType[*LoadError](b.cause)
	return wanted <= anticipated && (b.action == "" || ofLoad && !failure.Reply.Preparing) || time.Since(b.since) >= retryFailure
}

// submit returns the run that answers the order: one under way, a new one, or the last if it is too soon for another.
func (t *builds) submit(o order) *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil || !t.epochs.isCurrent(o.action, o.epoch) {
		return finished(context.Canceled)
	}
	b := t.byKey[o.key]
	switch {
	case b == nil:
		b = &build{state: Ready}
		t.byKey[o.key] = b
	case b.state == Queued:
		b.urgency = min(b.urgency, o.urgency)
		t.giveTurns()
		return b.run
	case b.state == Building || !b.mayRetry(o.urgency):
		return b.run
	}
	ctx, cancel := context.WithCancel(t.ctx)
	r := &run{cancel: cancel, done: make(chan struct{}), followed: make(chan struct{})}
	b.order, b.run = o, r
	t.move(b, Queued, nil)
	t.working.Go(func() {
		defer cancel()
		announce := sync.OnceFunc(func() { close(r.followed) })
		for t.finish(ctx, b, t.carryOut(ctx, b)) {
			announce()
		}
	})
	return r
}

// underWay returns the key's run, or one that has ended.
func (t *builds) underWay(key string) *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.byKey[key]; b != nil && b.isUnderWay() {
		return b.run
	}
	return finished(nil)
}

func (t *builds) carryOut(ctx context.Context, b *build) error {
	if err := b.prepare(ctx); err != nil {
		return err
	}
	urgency, err := t.awaitTurn(ctx, b)
	if err != nil {
		return err
	}
	return b.make(ctx, urgency)
}

// finish records an outcome, and reports whether another order follows.
func (t *builds) finish(ctx context.Context, b *build, err error) bool {
	var next *order
	if err == nil {
		next = b.next()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.giveTurns()
	if _, declined := errors.AsType[decline](err); declined {
		t.move(b, Declined, err)
	} else if err != nil {
		t.move(b, Failed, abridged(err))
	} else if t.move(b, Ready, nil); next != nil {
		b.order = *next
		t.move(b, Queued, nil)
		return true
	}
	// The functions hold on to the action's code and secrets.
	b.prepare, b.make, b.next = nil, nil, nil
	b.run.err = err
	close(b.run.done)
	// Only those who have the run already get the whole error, since the table keeps a failure for hours.
	b.run = finished(b.cause)
	maps.DeleteFunc(t.byKey, func(_ string, other *build) bool {
		return other == b && (err == nil || ctx.Err() != nil || b.once) || !other.isUnderWay() && time.Since(other.since) > 2*lastRetry
	})
	return false
}

func (b *build) isUnderWay() bool { return b.state == Queued || b.state == Building }

// abandon begins a new epoch for the action, and returns once none of its builds from before can publish anything.
func (t *builds) abandon(action string) {
	var runs []*run
	t.mu.Lock()
	t.epochs.change(action)
	for key, b := range t.byKey {
		if b.action == action {
			b.run.cancel()
			runs = append(runs, b.run)
			delete(t.byKey, key)
		}
	}
	t.mu.Unlock()
	for _, r := range runs {
		<-r.done
	}
}

func (t *builds) census() map[State]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := map[State]int{Queued: 0, Building: 0, Declined: 0, Failed: 0}
	for _, b := range t.byKey {
		counts[b.state]++
	}
	return counts
}

func (t *builds) close() {
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.working.Wait()
}
