package invoker

import (
	"math"
	"slices"
	"sync"
	"time"

	"fireworks/internal/whisk"
)

// The history has this many calls of each action, for this many actions.
const maxRecentCalls, maxRecentActions = 10, 2048

// A PastCall says how an activation started and where its time went. It holds nothing that the action has said.
type PastCall struct {
	ID        string    `json:"activationId"`
	Namespace string    `json:"namespace"`
	Received  time.Time `json:"received"`
	Status    string    `json:"status"`
	Start     Start     `json:"start,omitempty"`
	// These add up to the time from the receipt of the request to the answer. VMMs is all that the others do not cover:
	// finding or restoring a VM, and handing it the parameters.
	QueuedMs float64 `json:"queuedMs"`
	VMMs     float64 `json:"vmMs"`
	LoadMs   float64 `json:"loadMs"`
	RunMs    float64 `json:"runMs"`
}

// history has the last calls of each action's present revision, oldest first.
type history struct {
	mu       sync.Mutex
	byAction map[string][]PastCall
}

func pastCall(j *job, o *outcome, a *whisk.Activation) PastCall {
	ms := func(d time.Duration) float64 { return math.Round(float64(max(0, d).Microseconds())/100) / 10 }
	return PastCall{
		ID: a.ID, Namespace: a.Namespace, Received: j.Received, Status: a.Response.Status.String(), Start: o.report.Start,
		QueuedMs: ms(o.queued), VMMs: ms(o.began.Sub(j.Received) - o.queued), LoadMs: ms(o.initTime), RunMs: ms(o.ended.Sub(o.began) - o.initTime),
	}
}

// remember takes an outcome that has its record. It asks for the epoch under the lock, so that forget removes all.
func (i *Invoker) remember(o *outcome, a *whisk.Activation) {
	h := &i.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if o.job == nil || !i.config.Snapshots.IsCurrent(o.job.spec) {
		return
	}
	action := o.job.spec.Action
	calls, known := h.byAction[action]
	if !known && len(h.byAction) >= maxRecentActions {
		h.dropStalest()
	}
	if len(calls) == maxRecentCalls {
		calls = slices.Delete(calls, 0, 1)
	}
	h.byAction[action] = append(calls, pastCall(o.job, o, a))
}

func (h *history) dropStalest() {
	stalest, when := "", time.Time{}
	for action, calls := range h.byAction {
		if last := calls[len(calls)-1].Received; stalest == "" || last.Before(when) {
			stalest, when = action, last
		}
	}
	delete(h.byAction, stalest)
}

func (h *history) of(action string) []PastCall {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]PastCall{}, h.byAction[action]...)
}

func (h *history) forget(action string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byAction, action)
}
