package invoker

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

const (
	// maxDeaths is how many clones in a row may end before main until their snapshot is set aside.
	maxDeaths = 3
	// setAsideFor spaces the tries after that. The cause may pass, as when a hook's database was down.
	setAsideFor = 10 * time.Minute
	// Nothing says when a snapshot has gone, so a run of deaths is forgotten by its age.
	forgetDeathsAfter = 48 * time.Hour
)

// deaths counts, for each action snapshot, the clones in a row that have ended before the entry of main.
type deaths struct {
	mu   sync.Mutex
	runs map[string]deathRun
}

type deathRun struct {
	count int
	cause string
	last  time.Time
}

func (r deathRun) reason() string {
	if r.count == 1 {
		return fmt.Sprintf("a clone of its snapshot ended before main: %.500s", r.cause)
	}
	return fmt.Sprintf("%d clones of its snapshot in a row ended before main, the last so: %.500s", r.count, r.cause)
}

func (d *deaths) add(snapshot, cause string, now time.Time) deathRun {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.runs == nil {
		d.runs = map[string]deathRun{}
	}
	maps.DeleteFunc(d.runs, func(_ string, run deathRun) bool { return now.Sub(run.last) > forgetDeathsAfter })
	d.runs[snapshot] = deathRun{d.runs[snapshot].count + 1, cause, now}
	return d.runs[snapshot]
}

func (d *deaths) survived(snapshot string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.runs, snapshot)
}

// whySetAside is empty for a snapshot that is to be restored.
func (d *deaths) whySetAside(snapshot string, now time.Time) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if run := d.runs[snapshot]; run.count >= maxDeaths && now.Sub(run.last) < setAsideFor {
		return run.reason()
	}
	return ""
}

// loadsAnewAfter counts a clone that has ended before main, and decides whether its activation gets a VM that loads the
// code instead. A hook that throws is the action's own answer until it has become the rule, and one that hangs has used up
// the activation's time.
func (i *Invoker) loadsAnewAfter(reply rpc.Reply, j *job, v *vm, o *outcome) bool {
	if !v.isClone() || v.isWarmed() {
		return false
	}
	if !o.trace.BeforeMain {
		i.deaths.survived(v.snapshot.Dir)
		return false
	}
	failed := rpc.AsFailed(reply)
	run := i.deaths.add(v.snapshot.Dir, failure(failed, "it ran out of time", "its process ended"), time.Now())
	if run.count == maxDeaths {
		i.config.Log.Warn("setting a snapshot aside, because its clones end before main", "action", j.spec.Action)
	}
	if failed.Fault == wire.FaultTimeout || failed.Error != "" && run.count < maxDeaths {
		return false
	}
	j.whyCold = run.reason()
	return true
}
