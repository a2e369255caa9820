package invoker

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"fireworks/internal/whisk"
	"fireworks/snapshotter"
)

const (
	// extraFailures is how many more first calls in a row may fail in clones than calls did in the trainee.
	extraFailures = 2
	// The latest warmedSamples first calls are compared with cleanSamples, and count as slower beyond slowerFactor.
	warmedSamples, cleanSamples = 5, 3
	slowerFactor                = 1.25
)

// trials judges each warmed snapshot by the first calls of its clones. They go by its folder.
type trials struct {
	mu    sync.Mutex
	byDir map[string]*trial
}

type trial struct {
	last     time.Time
	failures int
	// comparing is set while clones of the clean snapshot are measured, and compared afterwards. That is done once.
	comparing, compared bool
	warmed, clean       []time.Duration
	snapshot            *snapshotter.Snapshot
}

func (ts *trials) wantsClean(dir string) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byDir[dir] != nil && ts.byDir[dir].comparing
}

// noteWarmed takes a clone's first call, and returns why the snapshot has to go, if it does.
func (ts *trials) noteWarmed(v *vm, o *outcome) (why string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byDir[v.snapshot.Dir]
	if t == nil {
		if ts.byDir == nil {
			ts.byDir = map[string]*trial{}
		}
		maps.DeleteFunc(ts.byDir, func(_ string, t *trial) bool { return time.Since(t.last) > forgetDeathsAfter })
		t = &trial{snapshot: v.snapshot}
		ts.byDir[v.snapshot.Dir] = t
	}
	t.last = time.Now()
	if o.trace.BeforeMain {
		return "one of its clones ended before main"
	} else if o.response.Status != whisk.Success {
		if t.failures++; t.failures >= v.snapshot.Traffic.FailedInARow+extraFailures {
			return fmt.Sprintf("the first call failed in %d of its clones in a row", t.failures)
		}
		return ""
	}
	t.failures, t.warmed = 0, append(t.warmed[max(0, len(t.warmed)-warmedSamples+1):], o.trace.SinceMain)
	// Any clone's first call pays for faults that the trainee's did not, and a restore shows what those cost here.
	if len(t.warmed) == warmedSamples && !t.compared && isSlower(median(t.warmed)-v.restoreTook, v.snapshot.Traffic.FirstCall) {
		t.comparing = true
	}
	return ""
}

// noteClean takes the first call of a clone that is measured against a warmed snapshot.
func (ts *trials) noteClean(v *vm, o *outcome) (warmed *snapshotter.Snapshot, why string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byDir[v.comparedWith]
	if t == nil || !t.comparing {
		return nil, ""
	}
	if t.clean = append(t.clean, o.trace.SinceMain); len(t.clean) < cleanSamples {
		return nil, ""
	}
	t.comparing, t.compared = false, true
	if slow, usual := median(t.warmed), median(t.clean); isSlower(slow, usual) {
		why = fmt.Sprintf("a first call took %v in its clones, and %v without it", slow.Round(time.Millisecond), usual.Round(time.Millisecond))
	}
	return t.snapshot, why
}

func isSlower(a, b time.Duration) bool { return float64(a) > slowerFactor*float64(b) }

// preferWarmed exchanges a VM's clean snapshot for the warmed one, or says why there will be none.
func (i *Invoker) preferWarmed(v *vm) {
	const none = "traffic does not warm its snapshot: "
	clean := v.snapshot
	if clean.Unstarted && v.reason == "" {
		v.reason = none + "we cannot reseed its image's processes. The annotation fireworks-snapshot true accepts that"
	}
	switch warmed := i.config.Snapshots.FindWarmed(clean); {
	case warmed == nil:
	case warmed.Declined != "":
		v.reason = none + warmed.Declined
		warmed.Release()
	case i.trials.wantsClean(warmed.Dir):
		v.comparedWith = warmed.Dir
		warmed.Release()
	default:
		v.snapshot = warmed
		clean.Release()
	}
}

// judgeWarmed goes back to the clean snapshot if clones of the warmed one fail or are slower. It reports whether the
// activation is to be run in a clone of the clean one, which it can be if it has not reached main and has time left.
func (i *Invoker) judgeWarmed(j *job, v *vm, o *outcome) (again bool) {
	warmed, why := v.snapshot, ""
	switch {
	case !o.isFirstInClone():
	case v.isWarmed():
		why = i.trials.noteWarmed(v, o)
	case v.comparedWith != "":
		warmed, why = i.trials.noteClean(v, o)
	}
	if why == "" {
		return false
	}
	i.config.Log.Warn("going back to the clean snapshot", "action", j.spec.Action, "reason", why)
	if err := i.config.Snapshots.Reject(j.spec, warmed, why); err != nil {
		i.config.Log.Error("could not give up a warmed snapshot", "action", j.spec.Action, "error", err)
	}
	i.pool.RetireClones(warmed.Dir)
	return v.isWarmed() && o.trace.BeforeMain && !o.timedOut
}
