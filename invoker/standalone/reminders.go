package standalone

import (
	"context"
	"math"
	"sync"
	"time"
)

// Timers do not follow the wall clock when that is set, or while the machine sleeps, so a wait looks at it this often.
const clockCheck = 10 * time.Second

// reminders say when to look at each alarm, in milliseconds since 1970. They may be early or left over from an alarm that
// has gone, since the database decides what is due.
type reminders struct {
	mu    sync.Mutex
	at    map[name]int64
	added chan struct{}
}

func newReminders() *reminders {
	return &reminders{at: map[name]int64{}, added: make(chan struct{}, 1)}
}

// add ignores the time 0, which an alarm has once it has ended. Of two reminders it keeps the earlier, so the order in
// which they come does not matter.
func (r *reminders) add(trigger name, at int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier, known := r.at[trigger]; at == 0 || known && earlier <= at {
		return
	}
	r.at[trigger] = at
	select {
	case r.added <- struct{}{}:
	default:
	}
}

// take removes those whose time has come, and tells when the next one's will.
func (r *reminders) take(now int64) (due []name, next int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next = math.MaxInt64
	for trigger, at := range r.at {
		if at <= now {
			due = append(due, trigger)
			delete(r.at, trigger)
		} else {
			next = min(next, at)
		}
	}
	return due, next
}

// wait returns the triggers whose reminders have come, or none once ctx has ended.
func (r *reminders) wait(ctx context.Context) []name {
	for ctx.Err() == nil {
		now := time.Now().UnixMilli()
		due, next := r.take(now)
		if due != nil {
			return due
		}
		var timer <-chan time.Time
		if next != math.MaxInt64 {
			timer = time.After(time.Duration(min(next-now, clockCheck.Milliseconds())) * time.Millisecond)
		}
		select {
		case <-ctx.Done():
		case <-r.added:
		case <-timer:
		}
	}
	return nil
}
