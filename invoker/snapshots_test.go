package invoker

import (
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/snapshotter"
)

func TestAStaleCallLeavesNothingEvenIfItsActionWasNeverForgotten(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.put("n/a", "old secret")
		w.restart()
		r := w.read("n/a")
		r.Epoch = snapshotter.StaleEpoch
		w.equal("the status", w.send(w.t.Context(), r, 0).Status, whisk.Success)
		time.Sleep(10 * time.Second)
		w.equal("snapshots and VMs", []any{w.stored("n/a"), w.pool.Census().VMs}, "[[] map[]]")
	})
}
