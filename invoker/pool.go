package invoker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"fireworks/internal/sandbox"
	"fireworks/snapshotter"
)

// vmOverhead is what a VM may need besides its action's limit: the hypervisor, and pages copied from the snapshot.
const vmOverhead = 64 << 20

// LimitsThatFit is the sum of memory limits that fits a pool's budget, however it is split between actions. It leaves
// room for one more small VM, so that a full invoker can still test itself.
func LimitsThatFit(budgetBytes int64) int64 {
	const smallestLimit = 128 << 20
	return max(1, budgetBytes/(smallestLimit+vmOverhead)-1) * smallestLimit
}

// PoolConfig bounds the VMs.
type PoolConfig struct {
	// MemoryBytes is the budget. A VM counts with its action's limit while it has an activation, and otherwise
	// with what it uses.
	MemoryBytes int64
	// Grace is how long work that an action leaves running may go on before the VM is frozen or ended.
	Grace time.Duration
	// IdleTimeout is how long a frozen VM is kept.
	IdleTimeout time.Duration
	// QueueTimeout is how long an activation waits for memory.
	QueueTimeout time.Duration
}

// A vm is one place in the pool. It exists before its sandbox does, so that its memory is counted from the start.
type vm struct {
	key, action string
	// capacity is how many activations it takes at once, and reserve what it counts for while it has one.
	capacity int
	reserve  int64

	// The activation that starts the VM sets these, before ready is closed.
	sandbox  *sandbox.Sandbox
	snapshot *snapshotter.Snapshot
	// reason is why it did not come from an action snapshot.
	reason  string
	serving bool
	ready   chan struct{}
	// forgotten is set once its action has been replaced or deleted, and so wants no more snapshots.
	forgotten atomic.Bool

	// power orders freezing and thawing. It is taken before the pool's lock.
	power  sync.Mutex
	frozen bool

	// The pool's lock guards the rest.
	active    int
	charge    int64
	idleSince time.Time
	timer     *time.Timer
	// resting is set from the end of the grace period to the next activation.
	resting bool
	// A retired VM takes no more activations. A broken one also gets no grace period.
	retired, broken bool
}

// awaken waits until the VM can take an activation that did not start it.
func (v *vm) awaken(ctx context.Context) error {
	select {
	case <-v.ready:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if !v.serving {
		return errStartAgain
	}
	v.power.Lock()
	defer v.power.Unlock()
	if v.frozen {
		if err := v.sandbox.Thaw(ctx); err != nil {
			return errors.Join(errStartAgain, err)
		}
		v.frozen = false
	}
	return nil
}

// A pool admits activations by memory, and keeps VMs for reuse.
type pool struct {
	config PoolConfig
	log    *slog.Logger
	// ending counts teardowns under way.
	ending sync.WaitGroup
	// waiting counts activations that memory holds up.
	waiting atomic.Int64

	mu  sync.Mutex
	vms map[string][]*vm
	// used includes VMs that are being torn down, which leaving counts apart.
	used, leaving int64
	// changed is closed and replaced whenever a waiting activation might now fit.
	changed chan struct{}
	// generations has the newest snapshot for each key that has VMs.
	generations map[string]int64
}

func newPool(config PoolConfig, log *slog.Logger) *pool {
	return &pool{config: config, log: log, vms: map[string][]*vm{}, generations: map[string]int64{}, changed: make(chan struct{})}
}

// acquire returns a VM of the job's with room, or else an empty one that the caller must start. Memory is the only
// bound, so an action that waits for another blocks it only when that has run out.
func (p *pool) acquire(ctx context.Context, j *job) (v *vm, empty bool, err error) {
	reserve := int64(j.spec.Limits.MemoryMB)<<20 + vmOverhead
	if reserve > p.config.MemoryBytes {
		return nil, false, fmt.Errorf("its VM needs %d MiB, and --memory is %d MiB", reserve>>20, p.config.MemoryBytes>>20)
	}
	for deadline := time.After(p.config.QueueTimeout); ; {
		p.mu.Lock()
		v, empty = p.take(j, reserve)
		changed := p.changed
		p.mu.Unlock()
		if v != nil {
			return v, empty, nil
		}
		p.waiting.Add(1)
		select {
		case <-changed:
		case <-deadline:
			err = fmt.Errorf("no memory came free within %v: raise --memory", p.config.QueueTimeout)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if p.waiting.Add(-1); err != nil {
			return nil, false, err
		}
	}
}

func (p *pool) take(j *job, reserve int64) (v *vm, empty bool) {
	// The busiest and then the most recently used, so that spare VMs grow old and go.
	for _, other := range p.vms[j.key] {
		if j.reuse && !j.alone && !other.retired && other.active < other.capacity &&
			(v == nil || other.active > v.active || other.active == v.active && other.idleSince.After(v.idleSince)) {
			v = other
		}
	}
	if empty = v == nil; empty {
		v = &vm{
			key: j.key, action: j.spec.Action, capacity: j.spec.Limits.Concurrency, reserve: reserve,
			retired: !j.reuse, ready: make(chan struct{}),
		}
	}
	if !p.makeRoom(v) {
		return nil, false
	}
	if empty {
		p.vms[j.key] = append(p.vms[j.key], v)
	}
	if v.timer != nil {
		v.timer.Stop()
	}
	v.active++
	v.resting = false
	p.setCharge(v, max(v.charge, v.reserve))
	return v, empty
}

// makeRoom ends idle VMs, longest idle first, until the VM's reserve will fit, and reports whether it fits now. As in
// OpenWhisk, an activation that waits comes before work in its grace period.
func (p *pool) makeRoom(wanted *vm) bool {
	need := wanted.reserve - wanted.charge
	if excess := p.used - p.leaving + need - p.config.MemoryBytes; need > 0 && excess > 0 {
		idle := slices.DeleteFunc(p.all(), func(v *vm) bool { return v.active > 0 || v == wanted })
		slices.SortFunc(idle, func(a, b *vm) int { return a.idleSince.Compare(b.idleSince) })
		// None is ended unless that helps.
		for n, v := range idle {
			if excess -= v.charge; excess <= 0 {
				for _, doomed := range idle[:n+1] {
					p.end(doomed)
				}
				break
			}
		}
	}
	return need <= 0 || p.used+need <= p.config.MemoryBytes
}

func (p *pool) setCharge(v *vm, bytes int64) {
	p.used += bytes - v.charge
	v.charge = bytes
}

func (p *pool) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// started lets other activations into a VM whose action is loaded.
func (p *pool) started(v *vm) {
	v.serving = true
	close(v.ready)
	p.mu.Lock()
	defer p.mu.Unlock()
	v.retired = v.retired || v.outdated(p.generations[v.key])
	go func() {
		<-v.sandbox.Process().Exited()
		p.mu.Lock()
		defer p.mu.Unlock()
		v.retired, v.broken = true, true
		if v.active == 0 {
			p.end(v)
		}
	}()
}

func (v *vm) outdated(generation int64) bool {
	return generation > 0 && (v.snapshot == nil || v.snapshot.Action == "" || v.snapshot.Generation < generation)
}

// release ends an activation's use of a VM.
func (p *pool) release(v *vm, healthy bool) {
	var private int64
	if v.isReady() && v.serving {
		private = v.sandbox.Process().PrivateBytes()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.announce()
	v.active--
	if !healthy {
		v.retired, v.broken = true, true
	}
	switch {
	case v.active > 0:
	case v.broken:
		p.end(v)
	default:
		p.setCharge(v, private)
		since := time.Now()
		v.idleSince, v.timer = since, time.AfterFunc(p.config.Grace, func() { p.rest(v, since) })
	}
}

func (v *vm) isReady() bool {
	select {
	case <-v.ready:
		return true
	default:
		return false
	}
}

// ifStillIdle runs do under the lock, unless the VM has been used since then.
func (p *pool) ifStillIdle(v *vm, since time.Time, do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if v.active == 0 && v.idleSince.Equal(since) {
		do()
	}
}

// rest ends the grace period.
func (p *pool) rest(v *vm, since time.Time) {
	v.power.Lock()
	defer v.power.Unlock()
	keep := false
	p.ifStillIdle(v, since, func() {
		if keep = !v.retired; !keep {
			p.end(v)
		}
	})
	if !keep {
		return
	}
	v.frozen = true
	if err := v.sandbox.Freeze(context.Background()); err != nil {
		// Whoever waits for power then fails to thaw it, and starts again.
		_ = v.sandbox.Process().Kill()
		return
	}
	private := v.sandbox.Process().PrivateBytes()
	p.ifStillIdle(v, since, func() {
		if v.retired {
			p.end(v)
			return
		}
		v.resting = true
		p.setCharge(v, private)
		v.timer = time.AfterFunc(p.config.IdleTimeout, func() { p.ifStillIdle(v, since, func() { p.end(v) }) })
		p.announce()
	})
}

// supersede retires the VMs from before a new snapshot, those that are still starting included.
func (p *pool) supersede(key string, generation int64) {
	p.mu.Lock()
	if len(p.vms[key]) > 0 {
		p.generations[key] = generation
	}
	p.mu.Unlock()
	p.retire(func(v *vm) bool { return v.key == key && v.isReady() && v.outdated(generation) })
}

// retire lets the matching VMs finish their activations and their grace period, and then ends them.
func (p *pool) retire(match func(*vm) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, v := range p.all() {
		if match(v) {
			if v.retired = true; v.resting {
				p.end(v)
			}
		}
	}
}

func (p *pool) all() []*vm {
	var all []*vm
	for _, vms := range p.vms {
		all = append(all, vms...)
	}
	return all
}

// end takes a VM with no activations out of the pool, and tears it down away from any caller's path. It can be repeated.
func (p *pool) end(v *vm) {
	at := slices.Index(p.vms[v.key], v)
	if at < 0 {
		return
	}
	if p.vms[v.key] = slices.Delete(p.vms[v.key], at, at+1); len(p.vms[v.key]) == 0 {
		delete(p.vms, v.key)
		delete(p.generations, v.key)
	}
	if v.timer != nil {
		v.timer.Stop()
	}
	v.retired, v.resting = true, false
	p.leaving += v.charge
	p.ending.Go(func() {
		if v.sandbox != nil {
			if err := v.sandbox.Close(); err != nil {
				p.log.Error("could not remove all of a VM", "vm", v.sandbox.ID, "error", err)
			}
		}
		if v.snapshot != nil {
			v.snapshot.Release()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.leaving -= v.charge
		p.setCharge(v, 0)
		p.announce()
	})
}

func (p *pool) close() {
	p.mu.Lock()
	for _, v := range p.all() {
		p.end(v)
	}
	p.mu.Unlock()
	p.ending.Wait()
}
