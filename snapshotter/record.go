package snapshotter

import (
	"slices"

	"fireworks/internal/wire"
)

const (
	// One activation may just have had an unusual input.
	failuresToDrop = 3
	maxDropRemakes = 3
	maxReasonBytes = 200
)

// A record is how an action's compiled code has fared in all of its clones, since no one of them can tell that it never answers.
type record struct {
	Tried []tried `json:"tried,omitempty"`
	// Dropped is the code that has failed in several activations and answered in none. Later snapshots leave it out.
	Dropped growing[wire.Verdict] `json:"dropped"`
}

type tried struct {
	wire.ProfileEntry
	Answered bool `json:"answered,omitempty"`
	Failures int  `json:"failures,omitempty"`
}

// add takes one activation's verdicts, and reports whether they have changed anything.
func (r *record) add(verdicts []wire.Verdict) (changed bool) {
	if r.Dropped.Remakes >= maxDropRemakes {
		return false
	}
	for _, verdict := range verdicts[:min(len(verdicts), maxEntries)] {
		code := r.find(verdict.ProfileEntry)
		if code == nil || code.Answered || code.Failures >= failuresToDrop || len(verdict.Reason) > maxReasonBytes {
			continue
		}
		if changed, code.Answered = true, verdict.Reason == ""; code.Answered {
			continue
		}
		if code.Failures++; code.Failures == failuresToDrop {
			r.Dropped.Entries = append(r.Dropped.Entries, verdict)
		}
	}
	return changed
}

// find adds the code if it is new, and gives nil if it does not fit.
func (r *record) find(entry wire.ProfileEntry) *tried {
	if at := slices.IndexFunc(r.Tried, func(code tried) bool { return code.ProfileEntry == entry }); at >= 0 {
		return &r.Tried[at]
	}
	if len(r.Tried) >= maxEntries || !isShort(entry) {
		return nil
	}
	r.Tried = append(r.Tried, tried{ProfileEntry: entry})
	return &r.Tried[len(r.Tried)-1]
}
