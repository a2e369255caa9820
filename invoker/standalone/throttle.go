package standalone

import (
	"net/http"
	"sync"
	"time"
)

// A Quota bounds what each namespace may ask for. The steps of a sequence do not count.
type Quota struct {
	// PerMinute is for invocations, and separately for trigger fires.
	PerMinute int
	// Concurrent is for the activations that have been accepted and have not ended.
	Concurrent int
}

type throttle struct {
	quota Quota
	mu    sync.Mutex
	usage map[string]*usage
}

type usage struct {
	invocations, fires minute
	inFlight           int
}

// A minute counts requests, refused ones too, from the first that comes after the last minute is over.
type minute struct {
	began time.Time
	count int
}

func (m *minute) add(now time.Time, allowed int) error {
	if now.Sub(m.began) >= time.Minute {
		*m = minute{began: now}
	}
	if m.count++; m.count > allowed {
		return refuse(http.StatusTooManyRequests, "Too many requests in the last minute (count: %d, allowed: %d).", m.count, allowed)
	}
	return nil
}

func (t *throttle) with(namespace string, use func(*usage) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.usage[namespace] == nil {
		t.usage[namespace] = &usage{}
	}
	return use(t.usage[namespace])
}

func (t *throttle) fire(namespace string) error {
	return t.with(namespace, func(u *usage) error { return u.fires.add(time.Now(), t.quota.PerMinute) })
}

// admit counts an activation as in flight until release is called.
func (t *throttle) admit(namespace string) error {
	return t.with(namespace, func(u *usage) error {
		if err := u.invocations.add(time.Now(), t.quota.PerMinute); err != nil {
			return err
		}
		if u.inFlight >= t.quota.Concurrent {
			return refuse(http.StatusTooManyRequests, "Too many concurrent requests in flight (count: %d, allowed: %d).", u.inFlight, t.quota.Concurrent)
		}
		u.inFlight++
		return nil
	})
}

func (t *throttle) release(namespace string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage[namespace].inFlight--
}
