package invoker

import (
	"slices"
	"strings"
	"testing"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/invoker/pool"
	"fireworks/sandbox"
)

func withTraffic(action *whisk.Action) {
	action.Annotations = action.Annotations.With("fireworks-warmup", "traffic")
}

// train deploys n/a and gives its trainee that many calls.
func (w *world) train(calls int) {
	w.deploy("n/a", "a", withTraffic)
	time.Sleep(time.Minute)
	w.call("n/a", 0)
	time.Sleep(2 * loadTime)
	for range calls {
		w.equal("whether it is the trainee", w.call("n/a", 10*time.Millisecond).Trainee, true)
	}
}

// inNewVM waits until all VMs have ended.
func (w *world) inNewVM() answer {
	time.Sleep(10 * time.Minute)
	return w.send(w.t.Context(), w.read("n/a"), 10*time.Millisecond)
}

func (w *world) storedInOrder() []string { return slices.Sorted(slices.Values(w.stored("n/a"))) }

func TestATraineeBecomesTheSnapshotOfItsCallerAloneAndNoCallWaitsForThat(t *testing.T) {
	for _, grace := range []time.Duration{0, time.Second} {
		inWorld(t, 3, func(w *world) {
			w.config.Pool.Grace = grace
			w.restart()
			w.train(firstCheck)
			for range 30 {
				time.Sleep(100 * time.Millisecond)
				got := w.call("n/a", 0)
				w.equal("whether a call is in the trainee, or has waited", got.Trainee || got.StartMs > 100, false)
			}
			w.equal("the store", w.storedInOrder(), "[a a after 32]")
			w.restart()
			got := w.inNewVM()
			w.equal("the start and its calls", []any{got.Start, got.WarmedBy, w.IsWarmed(w.read("n/a"))}, "[restore 32 true]")
			time.Sleep(time.Minute)
			w.equal("trainees", w.count("trainee"), 1)

			stranger := w.read("n/a")
			stranger.Namespace = "other"
			w.check(w.Prepare(w.t.Context(), stranger))
			got = w.send(w.t.Context(), stranger, 0)
			w.equal("another namespace's start", []any{got.Start, got.WarmedBy}, "[restore 0]")
			time.Sleep(2 * loadTime)
			w.put("n/a", "")
			time.Sleep(time.Minute)
			w.equal("the store and the VMs after a deletion", []any{w.stored("n/a"), w.pool.Census().VMs}, "[[] map[]]")
		})
	}
}

func TestTimesLevelOffWhenFourTimesTheCallsGainLittle(t *testing.T) {
	for want, took := range map[int]func(call int) time.Duration{
		32:   func(call int) time.Duration { return time.Duration(1000 + call%2*500) },
		512:  func(call int) time.Duration { return time.Duration(100_000 / min(call, 90)) },
		1024: func(call int) time.Duration { return time.Duration(1_000_000 / call) },
	} {
		var times []time.Duration
		for len(times) < 5000 && !hasLevelledOff(times) {
			times = append(times, took(len(times)+1))
		}
		if len(times) != want {
			t.Errorf("levelled off after %d calls, and not %d", len(times), want)
		}
	}
}

func TestATraineeWhoseCallsStopIsSavedAndIsReplacedWhenMoreCome(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.train(3)
		w.equal("calls", w.inNewVM().WarmedBy, 3)
		for range 100 {
			time.Sleep(time.Second)
			w.call("n/a", 10*time.Millisecond)
		}
		w.equal("calls", w.inNewVM().WarmedBy, firstCheck)
		w.equal("trainees", w.count("trainee"), 2)
	})
}

func TestATraineeGivesWayToACallEvenWhileItIsSaved(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.deploy("m/large", "large", func(action *whisk.Action) { action.Limits.MemoryMB = 512 })
		w.train(firstCheck)
		time.Sleep(w.config.Pool.Grace + loadTime/2)
		w.equal("VMs that are being saved", w.pool.Census().VMs[pool.Saving], 1)
		w.equal("whether the call has waited", w.call("m/large", 0).StartMs > 100, false)
		w.equal("calls", w.inNewVM().WarmedBy, 0)
	})
}

func TestATraineeThatIsUnsafeLeavesAReasonAndNoSecondTry(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.unsafeAfterCalls = "a timer is pending"
		w.train(firstCheck)
		for range 3 {
			got := w.inNewVM()
			w.equal("the record", []any{got.Start, got.WarmedBy, got.Reason}, "[restore 0 traffic does not warm its snapshot: a timer is pending]")
		}
		w.equal("trainees", w.count("trainee"), 1)
	})
}

func TestAWarmedSnapshotGoesWithItsCleanOne(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.store.MaxAge = time.Hour
		w.restart()
		w.train(firstCheck)
		time.Sleep(time.Hour)
		w.equal("calls", w.inNewVM().WarmedBy, firstCheck)
		w.equal("calls after the renewal, and the store", []any{w.inNewVM().WarmedBy, w.stored("n/a")}, "[0 [a]]")
	})
}

func TestClonesThatFailOrAreSlowerBringBackTheCleanSnapshot(t *testing.T) {
	const slow = time.Second
	for name, c := range map[string]struct {
		// Clones of the warmed snapshot reply so, and take that long. Those of the clean one take cleanLasts.
		reply             rpc.Reply
		lasts, cleanLasts time.Duration
		// In want, w is a success in a warmed clone, ! a failure there, and c a success in a clean one.
		want, reason string
	}{
		"before main":   {reply: rpc.Failed{Status: rpc.Status{Fault: wire.FaultExited}, Trace: rpc.Trace{BeforeMain: true}}, want: "cccccccccc", reason: "ended before main"},
		"in main":       {reply: rpc.Result{Value: []byte(`{"error":"stale"}`)}, want: "!!cccccccc", reason: "failed in 2 of its clones"},
		"slower":        {lasts: slow, want: "wwwwwccccc", reason: "took 1s in its clones, and 0s without"},
		"heavier calls": {lasts: slow, cleanLasts: slow, want: "wwwwwcccww"},
		"sound":         {want: "wwwwwwwwww"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 3, func(w *world) {
				w.train(firstCheck)
				w.behave = func(m *model, _ time.Duration) (time.Duration, rpc.Reply) {
					if m.warmed {
						return c.lasts, c.reply
					}
					return c.cleanLasts, nil
				}
				var got answer
				seen := ""
				for range len(c.want) {
					got = w.inNewVM()
					seen += map[[2]bool]string{{true, true}: "w", {true, false}: "!", {false, true}: "c"}[[2]bool{got.WarmedBy > 0, got.Status == whisk.Success}]
				}
				w.equal("the calls, and trainees", []any{seen, w.count("trainee")}, []any{c.want, 1})
				if !strings.Contains(got.Reason, c.reason) || (got.Reason == "") != (c.reason == "") {
					t.Errorf("the reason is %q", got.Reason)
				}
			})
		})
	}
}

func TestTrafficIsRefusedWithoutReuseOrSnapshots(t *testing.T) {
	traffic := whisk.KeyValues{}.With("fireworks-warmup", "Traffic")
	if _, err := CheckAnnotations(kinds.All[0], traffic, 1); err != nil {
		t.Error(err)
	}
	for _, other := range []string{"fireworks-reuse", "fireworks-snapshot"} {
		if _, err := CheckAnnotations(kinds.All[0], traffic.With(other, false), 1); err == nil || !strings.Contains(err.Error(), other+" false") {
			t.Errorf("with %s false: %v", other, err)
		}
	}
}

func TestAnActionWithTrafficCanBeBootedForComparison(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.config.Sandboxes = &sandbox.Host{}
		w.restart()
		w.put("n/a", "a", withTraffic)
		r := w.read("n/a")
		w.equal("the answer", string(w.InvokeBooted(w.t.Context(), r).Response.Result), resultOf("a", r.ActivationID))
	})
}
