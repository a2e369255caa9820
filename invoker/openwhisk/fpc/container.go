package fpc

import (
	"slices"
	"sync"
	"time"
)

const (
	// retryPause comes before a fetch that follows a failed one.
	retryPause = 250 * time.Millisecond
	// maxOpen bounds a container's open fetches, whatever its concurrency. One that brings an activation makes way for the next.
	maxOpen = 8
	// maxHandedBack is how many activations are remembered, so that none goes round for ever.
	maxHandedBack = 1024
)

type state int

const (
	pulling state = iota
	// pausing and ending open no more fetches. They still run what an open one brings, since that has left its queue for good.
	pausing
	ending
	paused
)

// A container is one stretch of pulling, and the pause after it. The member's lock guards all but its order and ID.
type container struct {
	*order
	id    string
	state state
	// address is that of the scheduler which has its queue.
	address string
	warmed  bool
	running int
	// lastUsed is when it was ordered, when its queue moved, or when its last activation ended.
	lastUsed time.Time
}

func (c *container) holdsMemory() bool { return c.state != paused }

// endAll and remove are called under the lock.
func (m *Member) endAll(chosen func(*container) bool) {
	for _, c := range slices.Clone(m.containers) {
		switch {
		case !chosen(c):
		case c.state == paused:
			m.remove(c)
		default:
			c.state = ending
		}
	}
}

func (m *Member) remove(c *container) {
	m.containers = slices.DeleteFunc(m.containers, func(other *container) bool { return other == c })
}

func (m *Member) pull(c *container, concurrency int) {
	var workers sync.WaitGroup
	open := make(chan struct{}, maxOpen)
	for range concurrency {
		workers.Go(func() { m.work(c, open) })
	}
	workers.Wait()
	// A scheduler counts a container from any fetch until this last one, whose answer never holds an activation.
	_, _ = m.schedulers.fetch(c.address, fetch{container: c, warmed: c.warmed})
	m.change(func() {
		if c.state != pausing || !c.warmed {
			m.remove(c)
			return
		}
		c.state = paused
		time.AfterFunc(m.config.KeepPaused, func() {
			m.change(func() { m.endAll(func(other *container) bool { return other == c }) })
		})
	})
}

// work keeps one fetch open, or runs what that has brought.
func (m *Member) work(c *container, open chan struct{}) {
	for took := (*time.Duration)(nil); ; {
		open <- struct{}{}
		m.mu.Lock()
		state, address, request := c.state, c.address, fetch{container: c, warmed: c.warmed, alive: true, lastDuration: took}
		m.mu.Unlock()
		if state != pulling {
			<-open
			return
		}
		got, err := m.schedulers.fetch(address, request)
		if got.message == nil {
			m.afterNothing(c, got.instead, err)
		}
		<-open
		if took = nil; got.message != nil {
			took = new(m.run(c, address, got.message))
		}
	}
}

func (m *Member) run(c *container, address string, message []byte) time.Duration {
	m.mu.Lock()
	c.running++
	m.mu.Unlock()
	took := m.host.Run(message, func(id string) bool { return m.handBack(c, address, id, message) })
	m.mu.Lock()
	defer m.mu.Unlock()
	c.running, c.warmed, c.lastUsed = c.running-1, true, time.Now()
	return took
}

// handBack ends the container, and reports whether the activation is no longer ours to answer.
func (m *Member) handBack(c *container, address, id string, message []byte) bool {
	var again bool
	m.change(func() {
		if again = slices.Contains(m.handedBack, id); !again {
			c.state, m.handedBack = ending, append(m.handedBack[max(0, len(m.handedBack)+1-maxHandedBack):], id)
		}
	})
	if again {
		return false
	}
	taken, err := m.schedulers.reschedule(address, c, message)
	if err != nil {
		m.config.Log.Error("could not hand an activation back", "action", c.action.FullName(), "activation", id, "error", err)
	}
	return taken
}

// afterNothing decides how a container goes on after a fetch that has brought no activation. It looks for the queue each
// time, because a scheduler that has handed it over still answers that it is empty.
func (m *Member) afterNothing(c *container, instead string, err error) {
	leader, lookUpErr := m.registry.leader(c.queue())
	lost := err != nil || instead != noActivation
	var moved bool
	m.mu.Lock()
	if moved = leader != "" && leader != c.address; moved {
		c.address, c.lastUsed = leader, time.Now()
	}
	gone := instead == actionMismatch || lost && leader == "" && lookUpErr == nil
	idle := c.running == 0 && time.Since(c.lastUsed) >= m.config.PauseAfter
	m.mu.Unlock()
	if !gone && !idle {
		if lost && !moved {
			time.Sleep(retryPause)
		}
		return
	}
	m.change(func() {
		if gone {
			c.state = ending
		} else if c.state == pulling && c.running == 0 {
			c.state = pausing
		}
	})
}
