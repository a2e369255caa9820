// Package patience owns time limits that leave out the time for which this process was suspended. With an ordinary one,
// a process that wakes up blames whoever it was waiting for, although the answer may have come long ago.
package patience

import (
	"context"
	"sync"
	"time"
)

const (
	step = time.Second
	// suspension is a gap between two steps that no busy machine explains.
	suspension = 5 * time.Second
)

// Steps calls next about once a second, with the number of steps so far, until ctx ends.
func Steps(ctx context.Context, next func(count int)) {
	repeat(ctx, step, next)
}

// repeat starts no goroutine for the many waits that end before their first step.
func repeat(ctx context.Context, interval time.Duration, next func(count int)) {
	var take func(count int)
	take = func(count int) {
		time.AfterFunc(interval, func() {
			if ctx.Err() == nil {
				next(count)
				take(count + 1)
			}
		})
	}
	take(1)
}

// Within returns a context that ends with cause once the process has run for that long.
func Within(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	if limit <= 0 {
		end(cause)
	} else {
		steps := (limit-1)/step + 1
		repeat(ctx, limit/steps, func(count int) {
			if count == int(steps) {
				end(cause)
			}
		})
	}
	return ctx, func() { end(nil) }
}

// Suspended returns a function that says for how long the process has been suspended since now. It works until ctx ends.
func Suspended(ctx context.Context) func() time.Duration {
	var mu sync.Mutex
	var total time.Duration
	last := time.Now()
	look := func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		gap := time.Since(last)
		if last = last.Add(gap); gap > suspension {
			total += gap
		}
		return total
	}
	Steps(ctx, func(int) { look() })
	return look
}
