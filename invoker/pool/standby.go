package pool

import (
	"context"
	"slices"
)

// StandbyShare is how many standbys one action may have, and how many one activation may have restored ahead.
func (c Config) StandbyShare() int { return max(1, c.Standby/2) }

// AddStandby has start restore one more clone for such claims, in the background, and freezes it. It counts for that many
// bytes meanwhile. A standby takes only memory that an activation could do without, and the oldest makes way when there are
// too many. No action gets more than half of them. The result is closed when start is over, or will not be called.
func (p *Pool[M]) AddStandby(claim Claim, bytes int64, start func(context.Context, M) (Origin, error)) (over <-chan struct{}) {
	p.change(func() {
		if !p.makeRoomForStandby(claim, bytes) {
			refused := make(chan struct{})
			close(refused)
			over = refused
			return
		}
		v := p.add(claim, bytes)
		p.standbys = append(p.standbys, v)
		p.startAhead(v, start, func() {
			if len(v.leases) > 0 {
				p.move(v, Busy)
			} else {
				p.freezeStandby(v)
			}
		})
		over = v.worked
	})
	return over
}

// startAhead starts a VM that has no lease, and then runs done under the lock.
func (p *Pool[M]) startAhead(v *vm[M], start func(context.Context, M) (Origin, error), done func()) {
	var origin Origin
	p.power(v, func(ctx context.Context) (err error) {
		origin, err = start(ctx, v.machine)
		return err
	}, func() {
		v.started(origin)
		done()
	})
}

func (p *Pool[M]) freezeStandby(v *vm[M]) {
	var private int64
	p.power(v, func(ctx context.Context) error {
		err := v.machine.Freeze(ctx)
		private = v.machine.PrivateBytes()
		return err
	}, func() {
		if len(v.leases) > 0 {
			p.power(v, v.machine.Thaw, func() { p.move(v, Busy) })
		} else if p.move(v, unlessRetired(v, Standby)); v.state == Standby {
			p.setCharge(v, private)
		}
	})
}

// HasVMFor reports whether a VM that exists will be there for such a claim, unless others take it.
func (p *Pool[M]) HasVMFor(claim Claim) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.byKey[claim.Key], func(v *vm[M]) bool { return !v.retired })
}

// hasRoomAhead reports whether a VM that counts for that many bytes leaves room for an activation beside it.
func (p *Pool[M]) hasRoomAhead(claim Claim, bytes int64) bool {
	return len(p.queue) == 0 && len(p.vms)+2 <= p.slots && p.used+bytes+claim.Bytes <= p.config.MemoryBytes
}

func (p *Pool[M]) makeRoomForStandby(claim Claim, bytes int64) bool {
	allowed := p.config.StandbyShare()
	if claim.Reuse {
		allowed = 1
	}
	for _, v := range p.standbys {
		if v.claim.Key == claim.Key {
			allowed--
		}
	}
	if allowed <= 0 || !p.hasRoomAhead(claim, bytes) {
		return false
	}
	if len(p.standbys) < p.config.Standby {
		return true
	}
	oldest := slices.IndexFunc(p.standbys, (*vm[M]).isFrozen)
	if oldest >= 0 {
		p.move(p.standbys[oldest], Ended)
	}
	return oldest >= 0
}

func (p *Pool[M]) unlistStandby(v *vm[M]) { p.standbys = without(p.standbys, v) }
