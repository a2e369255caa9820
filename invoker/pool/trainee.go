package pool

import "context"

// maxTrainees bounds them because each keeps a copy of its memory on disk. One namespace may have half.
const maxTrainees = 8

// A Trainee is a VM that gets its action's calls ahead of all others, and is then saved. It holds no lease of its own, so
// it gives way to an activation that needs its memory, even while it is being saved.
type Trainee[M Machine] struct {
	pool *Pool[M]
	vm   *vm[M]
}

// AddTrainee has start load the action, and returns when that is over. It returns nil if there is no room to spare.
func (p *Pool[M]) AddTrainee(claim Claim, start func(context.Context, M) (Origin, error)) (t *Trainee[M]) {
	var over chan struct{}
	p.change(func() {
		all, own := 0, 0
		for _, v := range p.vms {
			if v.trainee {
				all++
			}
			if v.trainee && v.claim.Namespace == claim.Namespace {
				own++
			}
		}
		if all >= maxTrainees || own >= maxTrainees/2 || !p.hasRoomAhead(claim, claim.Bytes) {
			return
		}
		v, private := p.add(claim, claim.Bytes), int64(0)
		v.trainee = true
		p.startAhead(v, func(ctx context.Context, machine M) (origin Origin, err error) {
			if origin, err = start(ctx, machine); err == nil {
				private = machine.PrivateBytes()
			}
			return origin, err
		}, func() {
			p.move(v, Idle)
			p.setCharge(v, private)
		})
		t, over = &Trainee[M]{p, v}, v.worked
	})
	if t != nil {
		<-over
	}
	return t
}

// Save keeps further activations from it. When its last one and its grace period are over, it runs save and ends. One
// that is retired, breaks down or has to give way ends without that.
func (t *Trainee[M]) Save(save func(context.Context, M) error) {
	t.pool.change(func() {
		if v := t.vm; !v.retired && v.state != Ended {
			if v.retired, v.save = true, save; v.state == Frozen {
				t.pool.move(v, Saving)
			}
		}
	})
}

// End ends it as soon as it has no activation, and waits for the teardown.
func (t *Trainee[M]) End() {
	t.pool.change(func() { t.pool.breakDown(t.vm) })
	<-t.Gone()
}

// Gone is closed when it has been torn down.
func (t *Trainee[M]) Gone() <-chan struct{} { return t.vm.gone }
