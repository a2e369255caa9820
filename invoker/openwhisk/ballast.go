package openwhisk

import (
	"context"
	"sync/atomic"

	"fireworks/internal/whisk"
)

// largePayload is well above OpenWhisk's usual limit, so only --max-payload lets a message or a result be so large.
const largePayload = 4 * whisk.MaxPayload

// A ballast counts the large messages and results in memory. MaxHeld bounds the others.
type ballast struct {
	most    int64
	bytes   atomic.Int64
	lighter chan struct{}
}

func (b *ballast) add(size int) (drop func()) {
	if size <= largePayload {
		return func() {}
	}
	b.bytes.Add(int64(size))
	return func() { b.bytes.Add(-int64(size)); nudge(b.lighter) }
}

// wait reports false if ctx ends before there is room. Only one may wait.
func (b *ballast) wait(ctx context.Context) bool {
	for b.bytes.Load() >= b.most {
		select {
		case <-b.lighter:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
