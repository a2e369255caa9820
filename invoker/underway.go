package invoker

import (
	"context"
	"slices"
	"sync"
	"time"

	"fireworks/sandbox"
)

// underWay has the activations that have begun and not ended, and those who follow their lines.
type underWay struct {
	mu        sync.Mutex
	calls     map[*ongoing]bool
	followers []*Follower
}

// An ongoing is one of them. The table's lock guards what changes.
type ongoing struct {
	table                 *underWay
	id, action, namespace string
	received              time.Time

	// waitsFor is set until it has a lease on vm. guest is set once that has been sent a request.
	waitsFor string
	vm       *vm
	guest    guestSandbox
	// wanted is closed when followed is set, which is when it first has a follower.
	wanted   chan struct{}
	followed bool
}

func (u *underWay) change(do func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	do()
}

func (u *underWay) begin(j *job) *ongoing {
	c := &ongoing{table: u, id: j.ActivationID, action: j.spec.Action, namespace: j.Namespace, received: j.Received, wanted: make(chan struct{})}
	if j.spec.Kind.Image != "" {
		c.waitsFor = "image"
	}
	u.change(func() {
		if u.calls == nil {
			u.calls = map[*ongoing]bool{}
		}
		u.calls[c] = true
		for _, f := range u.followers {
			c.offerTo(f)
		}
	})
	return c
}

func (c *ongoing) end() { c.table.change(func() { delete(c.table.calls, c) }) }

func (c *ongoing) awaits(what string) {
	c.table.change(func() { c.waitsFor, c.vm, c.guest = what, nil, nil })
}

func (c *ongoing) got(v *vm) { c.table.change(func() { c.waitsFor, c.vm = "", v }) }

// calls returns the context for a request to the activation's VM.
func (c *ongoing) calls(ctx context.Context, v *vm) context.Context {
	c.table.change(func() { c.guest = v.guestSandbox })
	return sandbox.WithTap(ctx, sandbox.Tap{Wanted: c.wanted, Lines: c.wrote})
}

// list returns copies, oldest first.
func (u *underWay) list() (calls []ongoing) {
	u.change(func() {
		for c := range u.calls {
			calls = append(calls, *c)
		}
	})
	slices.SortFunc(calls, func(a, b ongoing) int { return a.received.Compare(b.received) })
	return calls
}
