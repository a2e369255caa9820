package e2e

import (
	"math"
	"testing"
	"time"

	"fireworks/invoker"
)

// A stopwatch action answers with the seconds that each clock has counted since its loading or its last call.
type stopwatch struct {
	Wall   float64
	Clocks map[string]float64
	// Expired is whether a timer of 10 s from that moment has fired, and Ticks how often one of a second has in the last 3 s.
	Expired bool
	Ticks   int
}

func TestEveryClockCountsTheTimeInASnapshotAndInAFrozenVM(t *testing.T) {
	const pause = 15 * time.Second
	s := serve(t, "--grace", "0s")
	actions := []deployed{
		s.deploy(t, "stopwatch-js", action{kind: node, code: testdata("stopwatch.js")}),
		s.deploy(t, "stopwatch-py", action{kind: python, code: testdata("stopwatch.py")}),
	}
	for _, d := range actions {
		d.snapshotted()
	}
	for _, start := range []invoker.Start{invoker.Restore, invoker.Hot} {
		time.Sleep(pause)
		for _, d := range actions {
			r := d.invoke(nil)
			got := result[stopwatch](t, r)
			t.Logf("%s, %s: %+v", d.name, r.Start, got)
			equal(t, "start, clocks and the timer of "+d.name, []any{r.Start, len(got.Clocks), got.Expired}, []any{start, 4, true})
			// A backlog would be a tick for each second of the pause. A slow guest may come to a second or third of its own.
			if got.Wall < pause.Seconds() || got.Ticks < 1 || got.Ticks > 5 {
				t.Errorf("%s counted %.1f s and %d ticks", d.name, got.Wall, got.Ticks)
			}
			for name, counted := range got.Clocks {
				if math.Abs(counted-got.Wall) > 2 {
					t.Errorf("in %s, %s counted %.1f s of %.1f", d.name, name, counted, got.Wall)
				}
			}
		}
	}
}
