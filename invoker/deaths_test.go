package invoker

import (
	"testing"
	"time"
)

func TestASnapshotIsSetAsideAfterThreeDeathsInARowAndTriedAgainLater(t *testing.T) {
	var d deaths
	now := time.Now()
	expect := func(when, want string) {
		t.Helper()
		if got := d.whySetAside("a", now); got != want {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	d.add("a", "first", now)
	d.survived("a")
	d.add("b", "another snapshot's", now)
	d.add("a", "second", now)
	d.add("a", "third", now)
	expect("after two in a row", "")
	d.add("a", "fourth", now)
	expect("after three", "3 clones of its snapshot in a row ended before main, the last so: fourth")
	now = now.Add(setAsideFor)
	expect("later", "")
	d.add("a", "fifth", now)
	expect("after one more", "4 clones of its snapshot in a row ended before main, the last so: fifth")

	d.add("c", "much later", now.Add(2*forgetDeathsAfter))
	if len(d.runs) != 1 {
		t.Errorf("old runs are kept: %v", d.runs)
	}
}
