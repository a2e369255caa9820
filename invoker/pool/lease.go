package pool

import (
	"context"
	"errors"
	"slices"
	"time"
)

// ErrEvicted says that a lease's VM ended before it could run the activation.
var ErrEvicted = errors.New("the VM ended before it was used")

// A Claim is what one activation needs.
type Claim struct {
	// Namespace is the caller's, which is what memory is shared out by. Action is the full name.
	Namespace, Action string
	// VMs with the same Key can stand in for each other.
	Key   string
	Bytes int64
	// Concurrency is how many activations one VM takes at once.
	Concurrency int
	// Reuse allows a VM that has served, or will serve, another activation.
	Reuse bool
	// OnlyNew refuses all VMs that are in the pool already.
	OnlyNew bool
	// Patience takes the place of Config.QueueTimeout as the longest wait, unless it is 0.
	Patience time.Duration
}

// A Source is how a lease has come by its VM.
type Source int

// The sources.
const (
	// NewVM holds nothing yet. The holder starts it, and then calls Started.
	NewVM Source = iota
	StandbyVM
	// HotVM has had an activation, or is being started for another.
	HotVM
)

// A Lease is one activation's right to a VM, from Reserve to Release.
type Lease[M Machine] struct {
	Source  Source
	Machine M
	// InDemand is set if it needed a new VM or a standby because the others with its key were in use.
	InDemand bool

	pool    *Pool[M]
	vm      *vm[M]
	claim   Claim
	running chan struct{}
	granted time.Time
	// passed is set if it was granted ahead of a waiter that did not fit.
	passed bool
}

// grant gives the claim a VM, or returns nil if there is no room.
func (p *Pool[M]) grant(claim Claim) *Lease[M] {
	v, source := p.choose(claim)
	if !p.makeRoom(v, claim.Bytes) {
		return nil
	}
	l := &Lease[M]{Source: source, pool: p, claim: claim, granted: time.Now()}
	if source == NewVM {
		v = p.add(claim, claim.Bytes)
	} else if v.state != Starting && v.state != Busy {
		p.move(v, Busy)
	}
	if source != HotVM {
		p.unlistStandby(v)
		v.retired = !claim.Reuse
		l.InDemand = slices.ContainsFunc(p.byKey[claim.Key], func(other *vm[M]) bool { return len(other.leases) > 0 })
	}
	l.vm, l.Machine, l.running = v, v.machine, v.running
	v.leases = append(v.leases, l)
	p.setCharge(v, max(v.charge, claim.Bytes))
	return l
}

// choose prefers a trainee, then the busiest VM and then the most recently used, so that VMs to spare grow old and go.
// A standby that is still starting has a lead on a new VM.
func (p *Pool[M]) choose(claim Claim) (*vm[M], Source) {
	var hot, standby *vm[M]
	for _, v := range p.byKey[claim.Key] {
		switch {
		case claim.OnlyNew || v.retired || len(v.leases) >= claim.Concurrency:
		case slices.Contains(p.standbys, v):
			if standby == nil || standby.state != Standby && v.state == Standby {
				standby = v
			}
		case !claim.Reuse || v.state == Starting && len(v.leases) == 0:
		case v.trainee:
			return v, HotVM
		case hot == nil || len(v.leases) > len(hot.leases) || len(v.leases) == len(hot.leases) && v.since.After(hot.since):
			hot = v
		}
	}
	switch {
	case hot != nil:
		return hot, HotVM
	case standby != nil:
		return standby, StandbyVM
	}
	return nil, NewVM
}

// Started says that the new VM has its action, which lets other activations in.
func (l *Lease[M]) Started(origin Origin) {
	l.pool.change(func() {
		l.vm.started(origin)
		l.pool.move(l.vm, Busy)
	})
}

func (v *vm[M]) started(origin Origin) {
	v.origin = origin
	v.retired = v.retired || origin.Generation < v.newestGeneration
}

// Run returns once the VM runs, after another lease's start or after a thaw. It may return ErrEvicted instead.
func (l *Lease[M]) Run(ctx context.Context) error {
	select {
	case <-l.running:
		return nil
	case <-l.Evicted():
		return context.Cause(l.vm.life)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Evicted is closed when the VM has left the pool. While a lease is held, only a failed start, freeze or thaw causes that.
func (l *Lease[M]) Evicted() <-chan struct{} { return l.vm.life.Done() }

// Retire keeps further activations from the VM.
func (l *Lease[M]) Retire() { l.pool.change(func() { l.pool.retire(l.vm) }) }

// Release ends the lease. A VM that is not healthy ends with its last one, and gets no grace period.
func (l *Lease[M]) Release(healthy bool) {
	p, v := l.pool, l.vm
	var private int64
	if healthy {
		private = v.machine.PrivateBytes()
	}
	p.change(func() {
		v.leases = without(v.leases, l)
		p.giveBack(l)
		switch {
		case v.state == Ended:
		case v.state == Starting && l.Source != HotVM:
			p.move(v, Ended)
		case v.state == Starting:
		case !healthy || v.retired && v.grace == 0 && v.save == nil:
			p.breakDown(v)
		case len(v.leases) == 0:
			p.setCharge(v, private)
			p.move(v, Idle)
		}
	})
}
