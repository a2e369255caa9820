package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"fireworks/internal/patience"
)

// A Refusal is a lack of room, in words for the caller.
type Refusal struct{ error }

// A waiter is an activation that memory holds up.
type waiter[M Machine] struct {
	Claim
	// granted is closed if it loses its place in the queue.
	granted chan *Lease[M]
	// turn is the same for all of a namespace's waiters. It is drawn by the first, and again whenever the namespace has been served.
	turn int64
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
	w := &waiter[M]{Claim: claim, granted: make(chan *Lease[M], 1)}
	p.change(func() { p.enqueue(w) })
	if len(w.granted) > 0 {
		return <-w.granted, nil
	}
	p.change(p.shed)
	ctx, cancel := patience.Within(ctx, p.config.QueueTimeout,
		Refusal{fmt.Errorf("the invoker is overloaded, and none of its --memory came free within %v", p.config.QueueTimeout)})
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
		p.turns++
		w.turn = p.turns
	}
	p.queue = append(p.queue, w)
}

// giveBack ends a lease's share.
func (p *Pool[M]) giveBack(claim Claim) {
	p.shares.add(claim, -1)
	p.turns++
	for _, w := range p.queue {
		if w.Namespace == claim.Namespace {
			w.turn = p.turns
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

// admitOne serves the namespace that holds the least memory, and in it the action that holds the least. Equal namespaces
// take turns, and equal actions go in the order of their arrival. If that waiter does not fit, the others wait behind it, or
// small ones could keep the memory from it for ever.
func (p *Pool[M]) admitOne() bool {
	first := slices.MinFunc(p.queue, func(a, b *waiter[M]) int {
		return cmp.Or(cmp.Compare(p.shares.byNamespace[a.Namespace], p.shares.byNamespace[b.Namespace]), cmp.Compare(a.turn, b.turn), p.shares.compare(a.Claim, b.Claim))
	})
	if p.admit(first, false) {
		return true
	}
	// An activation that waits for another frees no memory until that one has run, so those who may be called go ahead.
	calling, tried := p.namespacesThatCall(), map[string]bool{first.Key: true}
	for _, w := range p.queue {
		if calling[w.Namespace] && !tried[w.Key] {
			if tried[w.Key] = true; p.admit(w, true) {
				return true
			}
		}
	}
	return false
}

// namespacesThatCall leaves out the activations that went ahead themselves, or such a chain might never end.
func (p *Pool[M]) namespacesThatCall() map[string]bool {
	calling := map[string]bool{}
	for _, v := range p.vms {
		if v.state == Busy && slices.ContainsFunc(v.leases, func(l *Lease[M]) bool { return !l.passed }) && v.machine.CallsAPI() {
			calling[v.claim.Namespace] = true
		}
	}
	return calling
}

func (p *Pool[M]) admit(w *waiter[M], passing bool) bool {
	lease := p.grant(w.Claim)
	if lease != nil {
		lease.passed = passing
		p.queue = without(p.queue, w)
		w.granted <- lease
	}
	return lease != nil
}
