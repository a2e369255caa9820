package invoker

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"fireworks/invoker/pool"
	"fireworks/snapshotter"
)

const (
	// standbyTime bounds a standby's restore.
	standbyTime = 2 * time.Minute
	// standbyIdleTime is how long it takes only idle processors. A busy host has none, and would never finish it.
	standbyIdleTime = time.Second
	// imageLookUpTime is enough to find an image that has been pulled.
	imageLookUpTime = time.Second
)

var errNoSnapshot = errors.New("the action has no snapshot")

// forStandby is as much of a job as a standby needs. It holds no parameters and no code.
func (j *job) forStandby() *job {
	spec := *j.spec
	spec.Code = spec.Code.OnlyDigest()
	return &job{Request: Request{Namespace: j.Namespace}, spec: &spec, key: j.key, reuse: j.reuse, snapshots: j.snapshots}
}

// addStandby restores one more clone of an action that is likely to need a new VM. The clone goes through the platform's
// path once, and is frozen before any of the action's code. The result is closed when the restore is over.
func (i *Invoker) addStandby(like *job) <-chan struct{} {
	j := like.forStandby()
	j.deadline, j.suspended = time.Now().Add(standbyTime), func() time.Duration { return 0 }
	return i.pool.AddStandby(j.claim(), snapshotter.VMOverhead, func(ctx context.Context, v *vm) (pool.Origin, error) {
		defer i.refillSpares()
		if i.findSnapshot(j.spec, v); v.snapshot == nil || !i.config.Snapshots.IsCurrent(j.spec) {
			return pool.Origin{}, errNoSnapshot
		}
		err := i.takeSpare(ctx, j, v)
		if err == nil {
			defer v.idleUntilAwaited(ctx)()
			err = i.startGuest(ctx, j, v, j.spec.Bounds())
		}
		if err == nil {
			err = v.Probe(ctx)
		}
		if err != nil && ctx.Err() == nil {
			i.config.Log.Warn("could not make a standby clone", "action", j.spec.Action, "error", err)
		}
		return v.origin(), err
	})
}

// idleUntilAwaited keeps a standby's restore from delaying activations, but for one that waits for it.
func (v *vm) idleUntilAwaited(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithTimeout(ctx, standbyIdleTime)
	v.SetIdle(true)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-ctx.Done():
		case <-v.awaited:
		}
		v.SetIdle(false)
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// hurry may be called while another goroutine starts the VM.
func (v *vm) hurry() {
	select {
	case v.awaited <- struct{}{}:
	default:
	}
}

// restoreAhead gives a standby to each action that is expected to run next and has no VM. They are restored one after
// another, so that the nearest is ready first and a chain takes one processor.
func (i *Invoker) restoreAhead(j *job) {
	if j.lookedAhead || i.config.Pool.Standby == 0 {
		return
	}
	j.lookedAhead = true
	i.chains.arrives(j)
	later, learned := j.Later, i.chains.followers(j)
	if later == nil && len(learned) == 0 {
		return
	}
	i.chainsUnderWay.Add(1)
	i.lookingAhead.Go(func() {
		defer i.refillSpares()
		defer i.chainsUnderWay.Add(-1)
		left := i.config.Pool.StandbyShare()
		for next := range i.expected(learned, later) {
			if next.snapshots && !i.pool.HasVMFor(next.claim()) && i.hasSnapshot(next.spec) {
				select {
				case <-i.addStandby(next):
				case <-i.life.Done():
					return
				}
				left--
			}
			if left == 0 {
				return
			}
		}
	})
}

// refillSpares leaves the work to the end of a chain that is being restored. Beside that, it would take the processor
// that the chain's next step needs. Spares that run low are replaced in any case.
func (i *Invoker) refillSpares() {
	if i.chainsUnderWay.Load() == 0 {
		i.spares.Refill()
	}
}

// expected gives the actions that have followed a job before, and then the nearest steps of its sequence.
func (i *Invoker) expected(learned []*job, later func(context.Context) iter.Seq[Request]) iter.Seq[*job] {
	return func(yield func(*job) bool) {
		for _, next := range learned {
			if !yield(next) {
				return
			}
		}
		if later == nil {
			return
		}
		steps := i.config.Pool.StandbyShare()
		for request := range later(i.life) {
			next, err := i.newJob(request)
			if err == nil && i.findImage(i.life, next, imageLookUpTime) == nil && !yield(next) {
				return
			} else if steps--; steps == 0 {
				return
			}
		}
	}
}

// hasSnapshot keeps an action that starts cold from pushing out the standbys of others.
func (i *Invoker) hasSnapshot(spec *snapshotter.Spec) bool {
	found := i.config.Snapshots.Find(spec)
	if found == nil {
		return false
	}
	defer found.Release()
	return found.Declined == ""
}
