package invoker

import (
	"context"
	"errors"
	"slices"
	"time"
)

// addStandby restores one more clone of an action that is likely to need a new VM again: one that reuses none, or whose
// VMs were all busy. The clone goes through the platform's path once, and is frozen before any of the action's code.
func (i *Invoker) addStandby(j *job, used place) {
	if j.reuse && !used.crowded || used.forgotten.Load() {
		return
	}
	v := i.pool.placeStandby(j)
	if v == nil {
		return
	}
	i.making.Go(func() {
		defer i.spares.Refill()
		err := i.restoreStandby(i.ctx, j, v)
		if err != nil && !errors.Is(err, errNoSnapshot) && i.ctx.Err() == nil {
			i.config.Log.Warn("could not make a standby clone", "action", j.spec.Action, "error", err)
		}
		i.pool.park(v, err == nil)
	})
}

var errNoSnapshot = errors.New("the action has no snapshot")

func (i *Invoker) restoreStandby(ctx context.Context, j *job, v *vm) (err error) {
	if v.snapshot = i.config.Snapshots.Find(j.spec); v.snapshot == nil || v.snapshot.Declined != "" || i.deaths.whySetAside(v.snapshot.Dir, time.Now()) != "" {
		return errNoSnapshot
	}
	if v.sandbox, err = i.spares.Take(ctx); err != nil {
		return err
	}
	if err := i.startGuest(ctx, j, v, j.spec.Bounds()); err != nil {
		return err
	}
	if err := v.sandbox.Probe(ctx); err != nil {
		return err
	}
	i.pool.started(v)
	return nil
}

// placeStandby returns an empty VM, or nil. A standby takes only memory that an activation could do without, and the
// oldest makes way when there are too many. No action gets more than half of them.
func (p *pool) placeStandby(j *job) *vm {
	p.mu.Lock()
	defer p.mu.Unlock()
	allowed := max(1, p.config.Standby/2)
	if j.reuse {
		allowed = 1
	}
	for _, v := range p.standbys {
		if v.key == j.key {
			allowed--
		}
	}
	if allowed <= 0 || len(p.queue) > 0 || p.freeSlots() < 2 || p.used+vmOverhead+j.reserve() > p.config.MemoryBytes {
		return nil
	}
	if len(p.standbys) >= p.config.Standby {
		oldest := slices.IndexFunc(p.standbys, func(v *vm) bool { return v.resting })
		if oldest < 0 {
			return nil
		}
		p.end(p.standbys[oldest])
	}
	v := newVM(j)
	v.standby, v.active = true, 1
	p.add(v)
	p.standbys = append(p.standbys, v)
	p.setCharge(v, vmOverhead)
	return v
}

// park freezes a standby that has been made, or ends one that has failed.
func (p *pool) park(v *vm, made bool) {
	since := time.Now()
	p.mu.Lock()
	if v.active, v.idleSince = 0, since; !made {
		p.end(v)
	}
	p.admit()
	p.mu.Unlock()
	if made {
		p.rest(v, since)
	}
}

func (p *pool) unlistStandby(v *vm) {
	if v.standby {
		v.standby, p.standbys = false, slices.DeleteFunc(p.standbys, func(other *vm) bool { return other == v })
	}
}
