package snapshotter

import (
	"cmp"
	"context"
	"slices"
)

// An urgency is why a snapshot is wanted. The most urgent comes first.
type urgency int

const (
	// called and deployed are first snapshots, of an action that has been called or only deployed.
	called urgency = iota
	deployed
	// anticipated is a first snapshot of an action that may never be called here.
	anticipated
	// improved takes in a grown JIT profile, or tries a declined action again.
	improved
	renewed
)

// inBackground builds have builders of their own, so that they hold up no first snapshot.
func (u urgency) inBackground() bool { return u >= anticipated }

// yields is for builds that get only the processor time that others leave.
func (u urgency) yields() bool { return u == anticipated || u == renewed }

func backgroundBuilders(builders int) int { return max(1, builders/2) }

// MaxVMs is how many VMs make action snapshots at once, with that value of Config.Builders.
func MaxVMs(builders int) int { return builders + backgroundBuilders(builders) }

// awaitTurn returns the build's urgency, which may have risen while it waited.
func (t *builds) awaitTurn(ctx context.Context, b *build) (urgency, error) {
	turn := make(chan struct{})
	t.mu.Lock()
	// A base needs no turn: there are few, and all else waits for them.
	if b.turn = turn; b.action == "" {
		t.move(b, Building, nil)
	}
	t.giveTurns()
	t.mu.Unlock()
	select {
	case <-turn:
		return b.urgency, context.Cause(ctx)
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (t *builds) giveTurns() {
	t.fill(false, t.builders)
	t.fill(true, backgroundBuilders(t.builders))
}

// fill gives free builders to the namespace that has the fewest, and of equals to the one that has waited longest.
func (t *builds) fill(background bool, builders int) {
	var waiting []*build
	building := map[string]int{}
	for _, b := range t.byKey {
		switch {
		case b.action == "" || b.urgency.inBackground() != background:
		case b.state == Building:
			building[b.namespace]++
			builders--
		case b.state == Queued && b.turn != nil:
			waiting = append(waiting, b)
		}
	}
	for range min(builders, len(waiting)) {
		namespace := slices.MinFunc(waiting, func(a, b *build) int {
			return cmp.Or(building[a.namespace]-building[b.namespace], cmp.Compare(a.place, b.place))
		}).namespace
		own := slices.DeleteFunc(slices.Clone(waiting), func(b *build) bool { return b.namespace != namespace })
		next := slices.MinFunc(own, func(a, b *build) int {
			return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.arrival, b.arrival))
		})
		t.numbers++
		for _, b := range own {
			b.place = t.numbers
		}
		building[namespace]++
		waiting = slices.DeleteFunc(waiting, func(b *build) bool { return b == next })
		t.move(next, Building, nil)
	}
}
