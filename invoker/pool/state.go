package pool

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A State is where a VM is in its life.
type State string

// The states. Before them a VM is a spare, which belongs to no action and so is not in the pool.
const (
	// Starting is a VM whose guest is being restored or is loading the action.
	Starting State = "starting"
	// Standby is a frozen clone that has run none of the action's code.
	Standby State = "standby"
	// Busy is a VM with at least one activation.
	Busy State = "busy"
	// Idle is a VM in its grace period, in which work that the action has left running goes on.
	Idle     State = "idle"
	Freezing State = "freezing"
	Frozen   State = "frozen"
	// Saving is a trainee that serves no more, and is becoming a snapshot.
	Saving State = "saving"
	Ended  State = "ended"
)

var successors = map[State][]State{
	Starting: {Busy, Standby, Idle, Ended},
	Standby:  {Busy, Ended},
	Busy:     {Idle, Ended},
	Idle:     {Busy, Freezing, Saving, Ended},
	Freezing: {Busy, Frozen, Saving, Ended},
	Frozen:   {Busy, Saving, Ended},
	Saving:   {Ended},
}

// A vm exists before its machine runs, so that its memory is counted from the start. The pool's lock guards all that changes.
type vm[M Machine] struct {
	// claim is the one that it was made for.
	claim   Claim
	machine M
	origin  Origin
	born    time.Time
	// life ends when the state becomes Ended.
	life context.Context
	end  context.CancelCauseFunc

	state State
	// since is when it got that state, or its grace period began. timer ends the states that have a time limit.
	since time.Time
	timer *time.Timer
	// running is closed once the guest runs, after a start or a thaw.
	running chan struct{}
	// worked is closed when all that has been queued for the machine is done.
	worked chan struct{}

	leases []*Lease[M]
	// charge is the memory that it counts for.
	charge int64
	grace  time.Duration
	// A retired VM gets no more leases, and ends after its grace period.
	retired bool
	// newestGeneration is that of the last snapshot to be made for its key since it began to start.
	newestGeneration int64
	// A trainee is chosen before all others. With save set, it does that before it ends.
	trainee bool
	save    func(context.Context, M) error
	// gone is closed when it has been torn down.
	gone chan struct{}
}

// move is the only way in which a VM's state changes. The caller holds the lock, so all work on the machine is queued.
func (p *Pool[M]) move(v *vm[M], to State) {
	from := v.state
	if !slices.Contains(successors[from], to) {
		panic(fmt.Sprintf("a VM of %s cannot go from %s to %s", v.claim.Action, from, to))
	}
	if v.state = to; to != Freezing && to != Frozen {
		v.since = time.Now()
	}
	if v.timer != nil {
		v.timer.Stop()
		v.timer = nil
	}
	if from == Starting && to != Ended {
		go p.awaitExit(v)
	}
	if from == Starting && (to == Busy || to == Idle) {
		close(v.running)
	}
	switch to {
	case Busy:
		if from != Starting && from != Idle {
			p.thaw(v)
		}
	case Idle:
		p.after(v, v.grace, func() { p.move(v, unlessRetired(v, Freezing)) })
	case Freezing:
		p.freeze(v)
	case Standby, Frozen:
		p.after(v, p.config.IdleTimeout, func() { p.move(v, Ended) })
	case Saving:
		if from != Idle {
			p.thaw(v)
		}
		save := v.save
		p.power(v, func(ctx context.Context) error { return save(ctx, v.machine) }, func() { p.move(v, Ended) })
	case Ended:
		p.tearDown(v)
	}
}

func unlessRetired[M Machine](v *vm[M], next State) State {
	switch {
	case v.save != nil:
		return Saving
	case v.retired:
		return Ended
	}
	return next
}

// after runs do under the lock, if the VM keeps its state for that long.
func (p *Pool[M]) after(v *vm[M], wait time.Duration, do func()) {
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		p.change(func() {
			if v.timer == timer {
				do()
			}
		})
	})
	v.timer = timer
}

// queueWork has something done to the machine, away from the lock and after all that was queued before.
func (v *vm[M]) queueWork(do func()) {
	before, done := v.worked, make(chan struct{})
	v.worked = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		do()
	}()
}

// power queues a start, a freeze or a thaw, and then runs done under the lock. A failure ends the VM, even one with leases:
// their holders are still waiting for it to run.
func (p *Pool[M]) power(v *vm[M], do func(context.Context) error, done func()) {
	v.queueWork(func() {
		err := v.life.Err()
		if err == nil {
			err = do(v.life)
		}
		p.change(func() {
			if v.state == Ended {
				return
			} else if err != nil {
				v.end(fmt.Errorf("%w: %w", ErrEvicted, err))
				p.move(v, Ended)
			} else {
				done()
			}
		})
	})
}

func (p *Pool[M]) freeze(v *vm[M]) {
	var private int64
	var overDisk bool
	running := v.running
	p.power(v, func(ctx context.Context) error {
		err := v.machine.Freeze(ctx)
		private, overDisk = v.machine.PrivateBytes(), p.overDisk()
		return err
	}, func() {
		// A lease that was granted meanwhile has queued a thaw.
		if v.running != running {
			return
		}
		p.setCharge(v, private)
		if p.move(v, unlessRetired(v, Frozen)); overDisk {
			p.freeMergedFile()
		}
	})
}

func (p *Pool[M]) thaw(v *vm[M]) {
	running := make(chan struct{})
	v.running = running
	p.power(v, v.machine.Thaw, func() { close(running) })
}

func (p *Pool[M]) awaitExit(v *vm[M]) {
	select {
	case <-v.machine.Exited():
		p.change(func() {
			// Saving ends the hypervisor before it is done.
			if v.state != Saving {
				p.breakDown(v)
			}
		})
	case <-v.life.Done():
	}
}

// breakDown ends a VM as soon as it has no lease.
func (p *Pool[M]) breakDown(v *vm[M]) {
	if v.retired, v.grace, v.save = true, 0, nil; v.state != Ended && len(v.leases) == 0 {
		p.move(v, Ended)
	}
}

// tearDown frees the VM's memory at once. It is killed sooner than a new VM can use that.
func (p *Pool[M]) tearDown(v *vm[M]) {
	v.end(ErrEvicted)
	p.setCharge(v, 0)
	p.unlistStandby(v)
	if p.byKey[v.claim.Key] = without(p.byKey[v.claim.Key], v); len(p.byKey[v.claim.Key]) == 0 {
		delete(p.byKey, v.claim.Key)
	}
	p.vms, p.leaving = without(p.vms, v), append(p.leaving, v)
	v.queueWork(func() {
		v.machine.TearDown()
		defer close(v.gone)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.leaving = without(p.leaving, v)
	})
}

func (p *Pool[M]) setCharge(v *vm[M], bytes int64) {
	if bytes != v.charge && v.state != Starting && v.state != Ended {
		v.queueWork(func() { v.machine.Entitle(bytes) })
	}
	p.used, v.charge = p.used+bytes-v.charge, bytes
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
