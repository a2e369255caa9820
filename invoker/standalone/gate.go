package standalone

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"fireworks/internal/whisk"
)

// passesFreely is the size up to which work never waits at a gate.
const passesFreely = 64 << 10

// A gate bounds the bytes that one kind of work has in memory. Namespaces take turns at it. Nothing that has passed may
// wait for a client, or that client could hold up all others.
type gate struct {
	capacity int64
	bytes    *semaphore.Weighted
	// lines maps a namespace to a semaphore of one, which admits it to the common queue.
	lines sync.Map
	// shares maps a namespace to a semaphore of what passForLong lets it hold.
	shares sync.Map
}

func newGate(capacity int64) *gate {
	return &gate{capacity: capacity, bytes: semaphore.NewWeighted(capacity)}
}

// pass waits for room, which leave gives back. What is larger than the gate passes alone.
func (g *gate) pass(ctx context.Context, namespace string, size int64) (leave func(), err error) {
	if size <= passesFreely {
		return func() {}, nil
	}
	known, _ := g.lines.LoadOrStore(namespace, semaphore.NewWeighted(1))
	line := known.(*semaphore.Weighted)
	if line.Acquire(ctx, 1) != nil {
		return nil, errUnavailable
	}
	defer line.Release(1)
	size = min(size, g.capacity)
	if g.bytes.Acquire(ctx, size) != nil {
		return nil, errUnavailable
	}
	return func() { g.bytes.Release(size) }, nil
}

// passForLong is pass for work that may wait its turn elsewhere. A namespace holds a quarter of the gate at most, or one
// piece of work, so that its backlog leaves the others room.
func (g *gate) passForLong(ctx context.Context, namespace string, size int64) (leave func(), err error) {
	if size <= passesFreely {
		return func() {}, nil
	}
	known, _ := g.shares.LoadOrStore(namespace, semaphore.NewWeighted(g.capacity/4))
	share, part := known.(*semaphore.Weighted), min(size, g.capacity/4)
	if share.Acquire(ctx, part) != nil {
		return nil, errUnavailable
	}
	leaveGate, err := g.pass(ctx, namespace, size)
	if err != nil {
		share.Release(part)
		return nil, err
	}
	return func() { leaveGate(); share.Release(part) }, nil
}

const (
	// usualCall is the most that a call and its defaults have at OpenWhisk's usual limit. The quota bounds such calls.
	usualCall = 4 * whisk.MaxPayload
	// A call's wait has an end, since those that have the room may be waiting for this very call.
	callPatience = time.Minute
)

// passCall is pass for a call with that much input, beside the defaults that read returns. If the call may have to wait,
// what has been read is forgotten meanwhile, and read again. Its leave can be repeated.
func (g *gate) passCall(ctx context.Context, namespace string, input int64, read func() (whisk.KeyValues, error), forget func()) (leave func(), err error) {
	defaults, err := read()
	size := input + int64(defaults.Size())
	if err != nil || size <= usualCall {
		return func() {}, err
	}
	forget()
	waiting, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	if leave, err = g.pass(waiting, namespace, size); err != nil && ctx.Err() == nil {
		return nil, refuse(http.StatusTooManyRequests, "Too many calls with large parameters are running.")
	} else if err != nil {
		return nil, err
	} else if _, err := read(); err != nil {
		leave()
		return nil, err
	}
	return sync.OnceFunc(leave), nil
}

// pass outlasts the request's context, which also ends when a client that waits for its reply closes its sending side.
func (c *call) pass(g *gate, size int64) (leave func(), err error) {
	return g.pass(context.WithoutCancel(c.request.Context()), c.namespace, size)
}
