package pool

import (
	"context"
	"slices"
)

// AddStandby has start restore one more clone for such claims, in the background, and freezes it. It counts for that many
// bytes meanwhile. A standby takes only memory that an activation could do without, and the oldest makes way when there are
// too many. No action gets more than half of them.
func (p *Pool[M]) AddStandby(claim Claim, bytes int64, start func(context.Context, M) (Origin, error)) {
	p.change(func() {
		if !p.makeRoomForStandby(claim, bytes) {
			return
		}
		v := p.add(claim, bytes)
		p.standbys = append(p.standbys, v)
		var origin Origin
		p.power(v, func(ctx context.Context) (err error) {
			if origin, err = start(ctx, v.machine); err == nil {
				err = v.machine.Freeze(ctx)
				bytes = v.machine.PrivateBytes()
			}
			return err
		}, func() {
			v.started(origin)
			if p.move(v, unlessRetired(v, Standby)); v.state == Standby {
				p.setCharge(v, bytes)
			}
		})
	})
}

func (p *Pool[M]) makeRoomForStandby(claim Claim, bytes int64) bool {
	allowed := max(1, p.config.Standby/2)
	if claim.Reuse {
		allowed = 1
	}
	for _, v := range p.standbys {
		if v.claim.Key == claim.Key {
			allowed--
		}
	}
	if allowed <= 0 || len(p.queue) > 0 || len(p.vms)+2 > p.slots || p.used+bytes+claim.Bytes > p.config.MemoryBytes {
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
