package oci

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"fireworks/oci/internal/fault"
)

const (
	// A namespace has one download at a time, so it always leaves room for others.
	maxDownloads = 3
	// For each namespace: manifests being read, and jobs of any kind that run or wait.
	maxLookups = 4
	maxFlights = 256
	// A check's answer is also given to those who ask this soon after it began.
	checkShared = 100 * time.Millisecond
	// A burst of calls for an image that cannot be had makes one pull.
	failureKept = 2 * time.Second
)

type job int

const (
	pulling job = iota
	checking
	restoring
)

type flightKey struct {
	request Request
	job     job
	digest  string
}

// A flight is work that callers share, and that outlives them. Its results may be read once done is closed.
type flight struct {
	flightKey
	began time.Time // zero until it does; guarded by the store's lock
	done  chan struct{}

	binding *binding
	changed bool
	err     error
}

// A tenant is a namespace that has flights.
type tenant struct {
	flights           int
	lookups, download *semaphore.Weighted
}

// join returns the flight for a key, and starts it if there is none. The caller holds the lock.
func (s *Store) join(key flightKey, work func(context.Context, *flight) error) *flight {
	earlier := s.flights[key]
	if earlier != nil && (key.job != checking || earlier.began.IsZero() || time.Since(earlier.began) < checkShared) {
		return earlier
	}
	f := &flight{flightKey: key, done: make(chan struct{})}
	owner := s.tenants[key.request.Namespace]
	if owner == nil {
		owner = &tenant{lookups: semaphore.NewWeighted(maxLookups), download: semaphore.NewWeighted(1)}
	}
	if f.err = context.Cause(s.ctx); f.err == nil && owner.flights >= maxFlights {
		f.err = fault.New("The namespace is waiting for %d images already.", maxFlights)
	}
	if f.err != nil {
		close(f.done)
		return f
	}
	owner.flights++
	s.flights[key], s.tenants[key.request.Namespace] = f, owner
	s.running.Go(func() {
		// Those who came too late for one check share the next, so a slow registry gets one request at a time.
		if earlier != nil {
			<-earlier.done
		}
		s.mu.Lock()
		f.began = time.Now()
		s.mu.Unlock()
		f.err = s.fly(f, work)
		s.land(f, owner)
	})
	return f
}

func (s *Store) fly(f *flight, work func(context.Context, *flight) error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v", panicked)
		}
		if err != nil && s.ctx.Err() != nil {
			err = errClosed
		}
	}()
	return work(s.ctx, f)
}

func (s *Store) land(f *flight, owner *tenant) {
	forget := func() {
		if s.flights[f.flightKey] == f {
			delete(s.flights, f.flightKey)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if owner.flights--; owner.flights == 0 {
		delete(s.tenants, f.request.Namespace)
	}
	if f.err != nil && f.job == pulling {
		time.AfterFunc(failureKept, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			forget()
		})
	} else {
		forget()
	}
	close(f.done)
}

// tenant is for a flight's own use, so the namespace is sure to be there.
func (s *Store) tenant(namespace string) *tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tenants[namespace]
}

func (f *flight) wait(ctx context.Context) error {
	select {
	case <-f.done:
		return public(f.request, f.err)
	case <-ctx.Done():
		cause := "The image is still being pulled, so try again later."
		if f.job == checking {
			cause = "The registry has not yet said whether the image has changed."
		}
		return &PullError{Reference: f.request.Reference, Cause: cause, Pending: true}
	}
}
