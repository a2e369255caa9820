// Package pool owns the life cycle of the VMs that run activations, and decides who gets one when memory is short. It
// hands them out as leases, and knows neither how a VM starts nor what runs in it.
package pool

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Config bounds the VMs.
type Config struct {
	// MemoryBytes is the budget. A VM counts with its claim while it has a lease, and otherwise with what it uses.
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

// A Machine is a VM at any time from its reservation on.
type Machine interface {
	Guest
	TearDown()
}

// A Guest is what the pool needs of a VM that has started. Only CallsAPI is called under the pool's lock.
type Guest interface {
	Freeze(context.Context) error
	Thaw(context.Context) error
	// PrivateBytes is the memory that it shares with no other VM, and Entitle tells it what it is counted with.
	PrivateBytes() int64
	Entitle(bytes int64)
	// CallsAPI reports whether its guest may be waiting for another activation.
	CallsAPI() bool
	Exited() <-chan struct{}
}

// An Origin is what a VM has started from.
type Origin struct {
	// Snapshot names the base snapshot or action snapshot, if there is one.
	Snapshot string
	// Generation is that of an action snapshot. It is 0 for a VM that has loaded the code itself.
	Generation int64
	// Merged is set if the VM keeps that snapshot's merged file on the disk.
	Merged bool
}

// Host is what a pool is made on.
type Host[M Machine] struct {
	// NewMachine returns a machine that holds nothing yet.
	NewMachine func() M
	// Slots is how many VMs there can be.
	Slots int
	// OverDisk reports whether VMs keep more merged files than the store has room for.
	OverDisk func() bool
}

// A Pool admits activations by memory, and keeps VMs for reuse.
type Pool[M Machine] struct {
	config     Config
	newMachine func() M
	slots      int
	overDisk   func() bool

	mu sync.Mutex
	// vms have not ended, and are in byKey too. standbys are those of them that no activation has asked for, oldest first.
	vms, standbys []*vm[M]
	byKey         map[string][]*vm[M]
	// leaving have ended, and are being torn down.
	leaving []*vm[M]
	used    int64
	shares  shares
	// queue is in the order of arrival.
	queue []*waiter[M]
	turns int64
	// beyondShare has the lease that each namespace got ahead of a waiter with a smaller share.
	beyondShare map[string]*Lease[M]
	// reviewDue is set while a timer will look at the queue again.
	reviewDue bool
}

// New returns an empty pool.
func New[M Machine](config Config, host Host[M]) *Pool[M] {
	return &Pool[M]{
		config: config, newMachine: host.NewMachine, slots: host.Slots, overDisk: host.OverDisk,
		byKey: map[string][]*vm[M]{}, shares: shares{map[string]int64{}, map[caller]int64{}}, beyondShare: map[string]*Lease[M]{},
	}
}

// change runs do under the lock, and then admits whoever fits.
func (p *Pool[M]) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	p.admitAll()
}

func (p *Pool[M]) add(claim Claim, charge int64) *vm[M] {
	v := &vm[M]{claim: claim, machine: p.newMachine(), born: time.Now(), state: Starting, since: time.Now(), grace: p.config.Grace}
	v.running, v.gone = make(chan struct{}), make(chan struct{})
	v.life, v.end = context.WithCancelCause(context.Background())
	p.vms, p.byKey[claim.Key] = append(p.vms, v), append(p.byKey[claim.Key], v)
	p.setCharge(v, charge)
	return v
}

// A Census is what the pool holds at one moment.
type Census struct {
	VMs       map[State]int
	Waiting   int
	UsedBytes int64
}

// Census counts.
func (p *Pool[M]) Census() Census {
	p.mu.Lock()
	defer p.mu.Unlock()
	census := Census{map[State]int{}, len(p.queue), p.used}
	for _, v := range p.vms {
		census.VMs[v.state]++
	}
	return census
}

// Settle waits for the standbys, freezes and teardowns that are under way.
func (p *Pool[M]) Settle() {
	p.mu.Lock()
	var work []chan struct{}
	for _, v := range slices.Concat(p.vms, p.leaving) {
		if v.worked != nil {
			work = append(work, v.worked)
		}
	}
	p.mu.Unlock()
	for _, done := range work {
		<-done
	}
}

// Empty ends every VM, and waits for the teardown. No lease may be held.
func (p *Pool[M]) Empty() {
	p.change(func() {
		for _, v := range slices.Clone(p.vms) {
			p.move(v, Ended)
		}
	})
	p.Settle()
}
