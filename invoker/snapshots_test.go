package invoker

import (
	"fmt"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/internal/wire/rpc"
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

func TestActionsThatAreDeclinedForAFullDiskKeepTheirReasonsAndTheirBackOff(t *testing.T) {
	inWorld(t, 4, func(w *world) {
		w.store.DiskBytes = baseBytes
		w.restart()
		names := []string{"a", "b"}
		for _, name := range names {
			w.deploy("n/"+name, name, withoutReuse)
		}
		unexplained := 0
		for range 30 {
			for _, name := range names {
				if time.Sleep(9 * time.Second); w.call("n/"+name, 0).Reason == "" {
					unexplained++
				}
			}
		}
		w.equal("calls without a reason", unexplained, 0)
		w.equal("tries in ten minutes", []int{w.count("snapshot of a"), w.count("snapshot of b")}, "[4 4]")
	})
}

func TestDeclinedVariantsAreBoundedAsSnapshotsAre(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.unsafe = "a child process"
		w.put("n/a", "a")
		for n := range 12 {
			r := w.read("n/a")
			r.Params, r.InitArgs = fmt.Appendf(nil, `{"TOKEN":"%d"}`, n), []string{"TOKEN"}
			w.check(w.Prepare(w.t.Context(), r))
		}
		w.equal("builds, and the reasons that are stored", []int{w.count("snapshot of a"), len(w.stored("n/a"))}, "[12 8]")
	})
}

func TestPreparingANewActionDoesNotWaitForTheRemakeThatFollows(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.put("n/a", "hot")
		// This call's profile arrives while the first snapshot is being made.
		w.deploying.Go(func() { w.call("n/a", 0) })
		time.Sleep(loadTime / 2)
		for _, want := range []string{"[hot]", "[hot compiled]"} {
			w.check(w.Prepare(w.t.Context(), w.read("n/a")))
			w.equal("the store", w.stored("n/a"), want)
		}
	})
}

func TestCompiledCodeThatNeverAnswersLeavesTheSnapshotAndItsVMs(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.config.Pool.Grace = time.Hour
		w.restart()
		w.put("n/a", "hot futile")
		compiledCalls := 0
		w.behave = func(m *model, lasts time.Duration) (time.Duration, rpc.Reply) {
			if m.compiled {
				compiledCalls++
			}
			return lasts, nil
		}
		for range 10 {
			w.call("n/a", 0)
			time.Sleep(time.Minute)
		}
		w.equal("the store, and the calls that met compiled code", []any{w.stored("n/a"), compiledCalls}, "[[hot futile] 3]")
	})
}
