package invoker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"fireworks/snapshotter"
)

const vmOverhead = snapshotter.VMOverhead

// A refusal is a lack of room, in words for the caller.
type refusal struct{ error }

// LimitsThatFit is the sum of memory limits that fits a pool's budget, however it is split between actions. It leaves
// room for one more small VM, so that a full invoker can still test itself.
func LimitsThatFit(budgetBytes int64) int64 {
	const smallestLimit = 128 << 20
	return max(1, budgetBytes/(smallestLimit+vmOverhead)-1) * smallestLimit
}

func (j *job) reserve() int64 { return j.spec.Bounds().EntitledBytes }

// A place is an activation's admission to a VM.
type place struct {
	*vm
	// start is Hot or Standby. Without one the VM is empty, and the activation must start it.
	start Start
	// crowded is set if the action needed this VM although it has others.
	crowded bool
}

// maxHoldBack bounds how long a waiter that fits gives way to one that does not, which may be waiting for its caller.
const maxHoldBack = time.Second

// A waiter is an activation that memory holds up.
type waiter struct {
	*job
	// admitted is closed if it loses its place in the queue.
	admitted chan place
	// passes is set once it may pass a waiter that does not fit.
	passes bool
}

// acquire finds the job a place. Memory and slots are the only bounds, so an action that waits for another blocks it only
// when those have run out.
func (p *pool) acquire(ctx context.Context, j *job) (_ place, err error) {
	if j.reserve() > p.config.MemoryBytes {
		return place{}, refusal{fmt.Errorf("its VM needs %d MiB, and the invoker's --memory is %d MiB", j.reserve()>>20, p.config.MemoryBytes>>20)}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.queue, func(w *waiter) bool { return w.spec.Action == j.spec.Action }) {
		if found, ok := p.take(j); ok {
			return found, nil
		}
	}
	w := &waiter{job: j, admitted: make(chan place, 1)}
	defer time.AfterFunc(maxHoldBack, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		w.passes = true
		p.admit()
	}).Stop()
	if p.queue = append(p.queue, w); len(p.queue) > p.config.QueueLength {
		p.shed()
	}
	p.mu.Unlock()
	var found place
	select {
	case found = <-w.admitted:
		if found.vm == nil {
			err = refusal{fmt.Errorf("the invoker is overloaded, and its --queue-length of %d is used up", p.config.QueueLength)}
		}
	case <-time.After(p.config.QueueTimeout):
		err = refusal{fmt.Errorf("the invoker is overloaded, and none of its --memory came free within %v", p.config.QueueTimeout)}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	p.mu.Lock()
	if err == nil {
		return found, nil
	} else if len(w.admitted) > 0 {
		return <-w.admitted, nil
	}
	p.dequeue(w)
	p.admit()
	return place{}, err
}

// shed refuses the latest waiter of the action that has the most, so that one action's burst cannot fill the queue
// against the others.
func (p *pool) shed() {
	counts := map[string]int{}
	var loser *waiter
	for _, w := range p.queue {
		if counts[w.spec.Action]++; loser == nil || counts[w.spec.Action] >= counts[loser.spec.Action] {
			loser = w
		}
	}
	p.dequeue(loser)
	close(loser.admitted)
}

func (p *pool) dequeue(w *waiter) {
	p.queue = slices.DeleteFunc(p.queue, func(other *waiter) bool { return other == w })
}

// admit is called whenever a waiter might now fit.
func (p *pool) admit() {
	for range len(p.queue) {
		if !p.admitOne() {
			return
		}
	}
}

// admitOne serves each action's waiters in order, and the action with the fewest activations first. An action is held
// back for a while if one with fewer does not fit, so that a burst cannot keep all of the memory as it turns over.
func (p *pool) admitOne() bool {
	var firsts []*waiter
	seen := map[string]bool{}
	for _, w := range p.queue {
		if !seen[w.spec.Action] {
			firsts, seen[w.spec.Action] = append(firsts, w), true
		}
	}
	slices.SortStableFunc(firsts, func(a, b *waiter) int { return p.busy[a.spec.Action] - p.busy[b.spec.Action] })
	fewest := math.MaxInt
	for _, w := range firsts {
		if p.busy[w.spec.Action] > fewest && !w.passes {
			continue
		}
		if found, ok := p.take(w.job); ok {
			p.dequeue(w)
			w.admitted <- found
			return true
		}
		fewest = min(fewest, p.busy[w.spec.Action])
	}
	return false
}

func (p *pool) take(j *job) (place, bool) {
	found := p.choose(j)
	if !p.makeRoom(found) {
		return place{}, false
	}
	if found.start == "" {
		p.add(found.vm)
	}
	if found.start != Hot {
		p.unlistStandby(found.vm)
		found.retired, found.crowded = !j.reuse, p.busy[found.action] > 0
	}
	if found.timer != nil {
		found.timer.Stop()
	}
	p.busy[found.action]++
	found.active++
	found.resting = false
	p.setCharge(found.vm, max(found.charge, found.reserve))
	return found, true
}

// choose prefers the busiest and then the most recently used, so that VMs to spare grow old and go.
func (p *pool) choose(j *job) place {
	var hot, standby *vm
	for _, v := range p.vms[j.key] {
		switch {
		case j.alone || v.retired || v.active >= v.capacity:
		case v.standby:
			if v.resting && standby == nil {
				standby = v
			}
		case j.reuse && (hot == nil || cmp.Or(v.active-hot.active, v.idleSince.Compare(hot.idleSince)) > 0):
			hot = v
		}
	}
	switch {
	case hot != nil:
		return place{vm: hot, start: Hot}
	case standby != nil:
		return place{vm: standby, start: Standby}
	}
	return place{vm: newVM(j)}
}

// makeRoom ends standbys and then idle VMs, longest idle first, if that gives the VM its reserve and a slot, and reports
// whether it does. As in OpenWhisk, an activation that waits comes before work in its grace period.
func (p *pool) makeRoom(wanted place) bool {
	need := wanted.reserve - wanted.charge
	excess := p.used + need - p.config.MemoryBytes
	if (need <= 0 || excess <= 0) && (wanted.start != "" || p.freeSlots() > 0) {
		return true
	}
	idle := slices.DeleteFunc(p.all(), func(v *vm) bool { return v.active > 0 || v == wanted.vm })
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(idle, func(a, b *vm) int { return cmp.Or(rank[a.standby]-rank[b.standby], a.idleSince.Compare(b.idleSince)) })
	for n, v := range idle {
		if excess -= v.charge; excess <= 0 {
			for _, doomed := range idle[:n+1] {
				p.end(doomed)
			}
			return true
		}
	}
	return false
}
