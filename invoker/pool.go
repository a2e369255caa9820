package invoker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	netsetup "fireworks/netns-setup"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

// PoolConfig bounds the VMs.
type PoolConfig struct {
	// MemoryBytes is the budget. A VM counts with its action's limit while it has an activation, and otherwise
	// with what it uses.
	MemoryBytes int64
	// Grace is how long work that an action leaves running may go on before the VM is frozen or ended.
	Grace time.Duration
	// IdleTimeout is how long a frozen VM is kept.
	IdleTimeout time.Duration
	// QueueTimeout is how long an activation waits for memory, and QueueLength how many may.
	QueueTimeout time.Duration
	QueueLength  int
	// Spares is how many slots and hypervisors wait for a snapshot, and Standby how many clones may wait for a caller.
	Spares, Standby int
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

	// chores is work that needs the VM, and that no caller waits for.
	chores sync.WaitGroup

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
	// standby is set while a clone waits for its first activation.
	standby bool
	// A retired VM takes no more activations. A broken one also gets no grace period.
	retired, broken bool
}

func newVM(j *job) *vm {
	return &vm{key: j.key, action: j.spec.Action, capacity: j.spec.Limits.Concurrency, reserve: j.reserve(), ready: make(chan struct{})}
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
	// overDisk reports whether VMs keep more of their snapshots' files than the store has room for.
	overDisk func() bool
	// ending counts teardowns under way.
	ending sync.WaitGroup

	mu  sync.Mutex
	vms map[string][]*vm
	// standbys are among vms too. The oldest comes first.
	standbys []*vm
	used     int64
	count    int
	// busy counts each action's activations that have a VM, and queue holds the others in the order of their arrival.
	busy  map[string]int
	queue []*waiter
	// generations has the newest snapshot for each key that has VMs.
	generations map[string]int64
}

func newPool(config PoolConfig, log *slog.Logger) *pool {
	return &pool{config: config, log: log, overDisk: func() bool { return false }, vms: map[string][]*vm{}, busy: map[string]int{}, generations: map[string]int64{}}
}

func (p *pool) setCharge(v *vm, bytes int64) {
	p.used += bytes - v.charge
	if v.charge != bytes && v.isReady() && v.serving {
		v.sandbox.Entitle(bytes)
	}
	v.charge = bytes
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
	defer p.admit()
	v.active--
	if p.busy[v.action]--; p.busy[v.action] == 0 {
		delete(p.busy, v.action)
	}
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
		if p.overDisk() {
			p.freeSnapshot()
		}
		p.admit()
	})
}

// freeSnapshot ends the frozen VMs of the action snapshot that has gone unused for longest.
func (p *pool) freeSnapshot() {
	lastUse, busy := map[string]time.Time{}, map[string]bool{}
	clones := slices.DeleteFunc(p.all(), func(v *vm) bool { return !v.isReady() || v.snapshot == nil || v.snapshot.Base == 0 })
	for _, v := range clones {
		if busy[v.snapshot.Dir] = busy[v.snapshot.Dir] || !v.resting; v.idleSince.After(lastUse[v.snapshot.Dir]) {
			lastUse[v.snapshot.Dir] = v.idleSince
		}
	}
	clones = slices.DeleteFunc(clones, func(v *vm) bool { return busy[v.snapshot.Dir] })
	slices.SortFunc(clones, func(a, b *vm) int { return lastUse[a.snapshot.Dir].Compare(lastUse[b.snapshot.Dir]) })
	for _, v := range clones {
		if v.snapshot.Dir == clones[0].snapshot.Dir {
			p.end(v)
		}
	}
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

func (p *pool) add(v *vm) { p.vms[v.key], p.count = append(p.vms[v.key], v), p.count+1 }

// freeSlots leaves some for VMs that make snapshots, and for those that are being torn down.
func (p *pool) freeSlots() int { return netsetup.SlotsPerInstance - 256 - p.config.Spares - p.count }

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
	p.count--
	v.retired, v.resting, v.idleSince = true, false, time.Time{}
	// Its memory is free as soon as it is killed, which is sooner than a new VM can use it.
	p.setCharge(v, 0)
	p.unlistStandby(v)
	p.ending.Go(func() {
		v.chores.Wait()
		if v.sandbox != nil {
			if err := v.sandbox.Close(); err != nil {
				p.log.Error("could not remove all of a VM", "vm", v.sandbox.ID, "error", err)
			}
		}
		if v.snapshot != nil {
			v.snapshot.Release()
		}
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
