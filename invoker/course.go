package invoker

import (
	"slices"
	"sync"
	"time"

	"fireworks/internal/whisk"
	"fireworks/snapshotter"
)

const (
	// A trainee's times are judged after firstCheck calls, and then at each doubling up to lastCheck.
	firstCheck, lastCheck = 32, 1024
	// They have levelled off when four times the calls have gained less than this share.
	leastGain = 0.1
	// A trainee is also saved when its calls have stopped: for shortestPause, and for pauseFactor times their longest gap.
	shortestPause, pauseFactor = 30 * time.Second, 4
)

// A course is what a trainee's activations have shown.
type course struct {
	// jit names the functions that it has compiled.
	jit []string
	// called gets a value after an activation.
	called chan struct{}

	mu       sync.Mutex
	times    []time.Duration
	warmth   snapshotter.Warmth
	failures int
	// last is when its last activation ended, or when it was ready for the first.
	last       time.Time
	longestGap time.Duration
}

func newCourse(jit []string) *course {
	return &course{jit: jit, called: make(chan struct{}, 1)}
}

func (c *course) note(o *outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failures++; o.response.Status == whisk.Success {
		c.failures = 0
	}
	c.warmth.Calls++
	c.warmth.FailedInARow = max(c.warmth.FailedInARow, c.failures)
	if !c.warmth.Levelled {
		c.times = append(c.times, o.trace.SinceMain)
		c.warmth.FirstCall, c.warmth.Levelled = c.times[0], hasLevelledOff(c.times)
	}
	c.longestGap, c.last = max(c.longestGap, time.Since(c.last)), time.Now()
	select {
	case c.called <- struct{}{}:
	default:
	}
}

// progress also returns how long a pause has to be to count as the end of the calls.
func (c *course) progress() (_ snapshotter.Warmth, pause time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.warmth, max(shortestPause, pauseFactor*c.longestGap)
}

// hasLevelledOff compares calls that lie far apart, since a JIT gains in steps and single times are noisy.
func hasLevelledOff(times []time.Duration) bool {
	n := len(times)
	if n < firstCheck || n&(n-1) != 0 {
		return false
	}
	return n >= lastCheck || float64(median(times[n/2:])) >= (1-leastGain)*float64(median(times[n/8:n/4]))
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
