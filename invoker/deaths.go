package invoker

import (
	"fmt"
	"maps"
	"sync"
	"time"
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
