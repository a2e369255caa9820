package standalone

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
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
