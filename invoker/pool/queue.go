package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"fireworks/internal/patience"
)

const maxLeeway = 5 * time.Second

// A Refusal is a lack of room, in words for the caller.
type Refusal struct{ error }

// A waiter is an activation that memory holds up.
type waiter[M Machine] struct {
	Claim
	// granted is closed if it loses its place in the queue.
	granted chan *Lease[M]
	// turn is the same for all of a namespace's waiters. It is drawn by the first, and again whenever the namespace has been served.
	turn turn
	// since is when it arrived, or when an activation of its action last ended.
	arrived, since time.Time
	// longestSeen is the longest activation that has ended while it waited, of those short enough to be waited for.
	longestSeen time.Duration
}

// A turn is a namespace's place among those that wait.
type turn struct {
	number int64
	drawn  time.Time
}

func (p *Pool[M]) drawTurn() turn {
	p.turns++
	return turn{p.turns, time.Now()}
}

// A caller is one namespace's use of one action.
type caller struct{ namespace, action string }

func (c Claim) caller() caller { return caller{c.Namespace, c.Action} }

// shares is the memory that leases hold.
type shares struct {
	byNamespace map[string]int64
	byCaller    map[caller]int64
}

func (s shares) add(c Claim, sign int64) {
	addTo(s.byNamespace, c.Namespace, sign*c.Bytes)
	addTo(s.byCaller, c.caller(), sign*c.Bytes)
}

func addTo[K comparable](sums map[K]int64, key K, amount int64) {
	if sums[key] += amount; sums[key] == 0 {
		delete(sums, key)
	}
}

// compare puts the smaller share first.
func (s shares) compare(a, b Claim) int {
	return cmp.Or(cmp.Compare(s.byNamespace[a.Namespace], s.byNamespace[b.Namespace]), cmp.Compare(s.byCaller[a.caller()], s.byCaller[b.caller()]))
}

// Reserve returns a lease, as soon as there is room and it is the claim's turn.
func (p *Pool[M]) Reserve(ctx context.Context, claim Claim) (*Lease[M], error) {
	if claim.Bytes > p.config.MemoryBytes {
		return nil, Refusal{fmt.Errorf("its VM needs %d MiB, and the invoker's --memory is %d MiB", claim.Bytes>>20, p.config.MemoryBytes>>20)}
	}
	w := &waiter[M]{Claim: claim, granted: make(chan *Lease[M], 1), arrived: time.Now(), since: time.Now()}
	p.change(func() { p.enqueue(w) })
	if len(w.granted) > 0 {
		return <-w.granted, nil
	}
	p.change(p.shed)
	longest := cmp.Or(claim.Patience, p.config.QueueTimeout)
	ctx, cancel := patience.Within(ctx, longest,
		Refusal{fmt.Errorf("the invoker is overloaded, and none of its --memory came free within %v", longest)})
	defer cancel()
	select {
	case lease := <-w.granted:
		if lease == nil {
			return nil, Refusal{fmt.Errorf("the invoker is overloaded, and its --queue-length of %d is used up", p.config.QueueLength)}
		}
		return lease, nil
	case <-ctx.Done():
		p.change(func() { p.queue = without(p.queue, w) })
		if len(w.granted) > 0 {
			return <-w.granted, nil
		}
		return nil, context.Cause(ctx)
	}
}

func (p *Pool[M]) enqueue(w *waiter[M]) {
	if at := slices.IndexFunc(p.queue, func(other *waiter[M]) bool { return other.Namespace == w.Namespace }); at >= 0 {
		w.turn = p.queue[at].turn
	} else {
		w.turn = p.drawTurn()
	}
	p.queue = append(p.queue, w)
}

// giveBack ends a lease's share.
func (p *Pool[M]) giveBack(l *Lease[M]) {
	if p.shares.add(l.claim, -1); p.beyondShare[l.claim.Namespace] == l {
		delete(p.beyondShare, l.claim.Namespace)
	}
	next, lasted := p.drawTurn(), time.Since(l.granted)
	for _, w := range p.queue {
		if w.Namespace == l.claim.Namespace {
			w.turn = next
		}
		if w.caller() == l.claim.caller() {
			w.since = next.drawn
		}
		if lasted < p.config.QueueTimeout {
			w.longestSeen = max(w.longestSeen, lasted)
		}
	}
}

// shed refuses a waiter if there are too many: the latest of the action that has the most, in the namespace that has the
// most. So one burst cannot fill the queue against the others.
func (p *Pool[M]) shed() {
	if len(p.queue) <= p.config.QueueLength {
		return
	}
	waiting := shares{map[string]int64{}, map[caller]int64{}}
	for _, w := range p.queue {
		waiting.add(Claim{Namespace: w.Namespace, Action: w.Action, Bytes: 1}, 1)
	}
	loser := p.queue[0]
	for _, w := range p.queue {
		if waiting.compare(w.Claim, loser.Claim) >= 0 {
			loser = w
		}
	}
	p.queue = without(p.queue, loser)
	close(loser.granted)
}

// leeway is how long a waiter is left behind those with smaller shares, and how far an activation may outlast the others
// before it is no longer expected to end soon.
func (p *Pool[M]) leeway() time.Duration { return min(maxLeeway, p.config.QueueTimeout/4) }

// admitAll serves whoever may be served. Time alone can change who that is, so it is repeated while anybody waits.
func (p *Pool[M]) admitAll() {
	for range len(p.queue) {
		if !p.admitOne() {
			break
		}
	}
	if len(p.queue) > 0 && !p.reviewDue {
		p.reviewDue = true
		time.AfterFunc(p.leeway()/10, func() { p.change(func() { p.reviewDue = false }) })
	}
}

// admitOne serves the first waiter. If that one does not fit, the others wait behind it, or small ones could keep the
// memory from it for ever. They pass it only with memory that it can spare.
func (p *Pool[M]) admitOne() bool {
	now := time.Now()
	order := func(a, b *waiter[M]) int { return p.compare(a, b, now) }
	first := slices.MinFunc(p.queue, order)
	if p.admit(first, false, now) {
		return true
	}
	spare, tried := p.canSpare(first, now), map[string]bool{first.Key: true}
	if spare <= 0 {
		return false
	}
	for _, w := range slices.SortedStableFunc(slices.Values(p.queue), order) {
		if tried[w.Key] || w.Bytes > spare {
			continue
		}
		if tried[w.Key] = true; p.admit(w, true, now) {
			return true
		}
		spare = min(spare, p.canSpare(w, now))
	}
	return false
}

// compare puts the namespace with the lower rank first, and in it the action with the lower rank. Equal namespaces take
// turns, and equal actions go in the order of their arrival.
func (p *Pool[M]) compare(a, b *waiter[M], now time.Time) int {
	ofNamespace := func(w *waiter[M]) int64 { return p.rank(w, p.shares.byNamespace[w.Namespace], now.Sub(w.turn.drawn)) }
	ofAction := func(w *waiter[M]) int64 { return p.rank(w, p.shares.byCaller[w.caller()], now.Sub(w.since)) }
	return cmp.Or(cmp.Compare(ofNamespace(a), ofNamespace(b)), cmp.Compare(a.turn.number, b.turn.number), cmp.Compare(ofAction(a), ofAction(b)))
}

// rank is the share of a namespace or an action, unless that has waited too long. By shares alone, one long activation
// would keep it behind those that hold nothing between their calls. A namespace gets only one lease at a time beyond its
// share, or a flood of long calls would take all of the memory.
func (p *Pool[M]) rank(w *waiter[M], share int64, waited time.Duration) int64 {
	if waited > p.leeway() && p.beyondShare[w.Namespace] == nil {
		return -1
	}
	return share
}

// canSpare is how much memory another call may take ahead of a waiter that does not fit. That is none, unless holding the
// others back would not make room for it.
func (p *Pool[M]) canSpare(w *waiter[M], now time.Time) int64 {
	// An activation that has passed a waiter itself does not count as a caller, or such a chain might never end.
	beyondHope := func(l *Lease[M]) bool {
		return now.Sub(l.granted) > p.config.QueueTimeout || !l.passed && l.vm.state == Busy && l.Machine.CallsAPI()
	}
	switch {
	case w.Bytes > p.roomBeside(beyondHope):
		return p.config.MemoryBytes
	case w.Bytes > p.roomBeside(func(l *Lease[M]) bool { return now.Sub(l.granted) > w.longestSeen+p.leeway() || beyondHope(l) }):
		// It still fits as soon as the activations that it found running have ended.
		return p.roomBeside(func(l *Lease[M]) bool { return l.granted.After(w.arrived) }) - w.Bytes
	}
	return 0
}

// roomBeside is the memory that is not held by such leases.
func (p *Pool[M]) roomBeside(holds func(*Lease[M]) bool) int64 {
	room := p.config.MemoryBytes
	for _, v := range p.vms {
		if slices.ContainsFunc(v.leases, holds) {
			room -= v.charge
		}
	}
	return room
}

func (p *Pool[M]) admit(w *waiter[M], passing bool, now time.Time) bool {
	lease := p.grant(w.Claim)
	if lease == nil {
		return false
	}
	if lease.passed = passing; p.isBeyondShare(w, now) {
		p.beyondShare[w.Namespace] = lease
	}
	// This comes after isBeyondShare, which compares the shares without this lease.
	p.shares.add(w.Claim, 1)
	p.queue = without(p.queue, w)
	w.granted <- lease
	return true
}

// isBeyondShare reports whether the waiter is ahead of one with a smaller share.
func (p *Pool[M]) isBeyondShare(w *waiter[M], now time.Time) bool {
	return slices.ContainsFunc(p.queue, func(other *waiter[M]) bool {
		if other.Namespace != w.Namespace {
			return p.shares.byNamespace[other.Namespace] < p.shares.byNamespace[w.Namespace] && p.compare(w, other, now) < 0
		}
		return p.shares.compare(other.Claim, w.Claim) < 0 && p.compare(w, other, now) < 0
	})
}
