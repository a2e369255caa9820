package snapshotter

import (
	"sync"
	"time"
)

// An Epoch is a time between two changes to actions. A front end takes it before it reads an action, so that a change that
// comes at any later moment is known to have outdated what it read.
type Epoch int64

// StaleEpoch is never current, even for an action that has not changed since this process started.
const StaleEpoch Epoch = -1

// rememberChanges is far longer than a call can be under way.
const rememberChanges = 24 * time.Hour

type epochs struct {
	mu      sync.Mutex
	changes Epoch
	// began has the epoch that each action's last change began.
	began map[string]Epoch
}

func (e *epochs) now() Epoch {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.changes
}

func (e *epochs) isCurrent(action string, epoch Epoch) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return epoch >= e.began[action]
}

func (e *epochs) change(action string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.changes++
	epoch := e.changes
	e.began[action] = epoch
	time.AfterFunc(rememberChanges, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.began[action] == epoch {
			delete(e.began, action)
		}
	})
}
