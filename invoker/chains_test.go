package invoker

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"

	"fireworks/invoker/pool"
)

var steps = []string{"n/1", "n/2", "n/3", "n/4", "n/5"}

func (w *world) deploySteps() {
	w.config.Pool.Standby = 4
	w.restart()
	for _, name := range steps {
		w.deploy(name, name)
	}
	time.Sleep(time.Minute)
}

// sequence runs the steps after all VMs have ended. A front end that knows them says so, and a controller gives only the cause.
func (w *world) sequence(known bool, lasts time.Duration) (starts []Start) {
	time.Sleep(10 * time.Minute)
	cause := fmt.Sprint(time.Now())
	for at, name := range steps {
		r := w.read(name)
		if r.Cause = cause; known {
			r.Later = func(context.Context) iter.Seq[Request] {
				var later []Request
				for _, name := range steps[at+1:] {
					later = append(later, w.read(name))
				}
				return slices.Values(later)
			}
		}
		got := w.send(w.t.Context(), r, lasts)
		w.equal("the answer", string(got.Result), resultOf(name, r.ActivationID))
		starts = append(starts, got.Start)
	}
	return starts
}

const ahead, none = "[restore standby standby standby standby]", "[restore restore restore restore restore]"

func TestLaterStepsAreRestoredAheadAndNeverTwice(t *testing.T) {
	// The short steps meet standbys that are still being restored or frozen.
	for _, lasts := range []time.Duration{300 * time.Millisecond, 25 * time.Millisecond, 5 * time.Millisecond} {
		inWorld(t, 8, func(w *world) {
			w.deploySteps()
			w.equal("the starts", w.sequence(true, lasts), ahead)
			time.Sleep(10 * time.Second)
			w.equal("the VMs, and the activations", []any{w.pool.Census().VMs, len(w.runs)}, []any{map[pool.State]int{pool.Frozen: 5}, 5})
		})
	}
}

func TestAStandbyIsRestoredOnIdleProcessorsUntilACallNeedsIt(t *testing.T) {
	inWorld(t, 8, func(w *world) {
		w.deploySteps()
		idle := func() (count int) {
			time.Sleep(time.Millisecond)
			w.locked(func() {
				for m := range w.guests {
					if m.idle.Load() {
						count++
					}
				}
			})
			return count
		}
		first := w.read("n/1")
		first.Later = func(context.Context) iter.Seq[Request] { return slices.Values([]Request{w.read("n/2")}) }
		var calls sync.WaitGroup
		defer calls.Wait()
		calls.Go(func() { w.send(w.t.Context(), first, time.Second) })
		w.equal("idle VMs while no call waits", idle(), 1)
		calls.Go(func() { w.equal("the start", w.call("n/2", 0).Start, Standby) })
		w.equal("idle VMs while one waits", idle(), 0)
	})
}

func TestAControllersSequenceIsLearntAndAChangedStepIsForgotten(t *testing.T) {
	inWorld(t, 8, func(w *world) {
		w.deploySteps()
		w.equal("the first starts", w.sequence(false, time.Second), none)
		w.equal("the second", w.sequence(false, time.Second), ahead)
		w.put("n/3", "")
		time.Sleep(10 * time.Minute)
		w.call("n/1", time.Second)
		w.equal("standbys", w.pool.Census().VMs[pool.Standby], 1)
	})
}

func TestStepsAreNotRestoredAheadWithoutMemoryToSpare(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.deploySteps()
		w.equal("the starts", w.sequence(true, time.Second), none)
	})
}

func TestTheActionsThatAnActionCallsAreLearntWithinItsNamespaceAndFade(t *testing.T) {
	for sign, want := range map[string]Start{"transaction": Standby, "connection": Standby, "none": Restore, "another namespace": Restore} {
		inWorld(t, 8, func(w *world) {
			w.deploySteps()
			w.deploy("m/2", "m/2")
			nested := func() Start {
				time.Sleep(10 * time.Minute)
				outer, inner := w.read("n/1"), w.read("n/2")
				switch outer.TransactionID = "t"; sign {
				case "transaction":
					inner.TransactionID = "t"
				case "another namespace":
					inner = w.read("m/2")
					inner.TransactionID = "t"
				}
				var calls sync.WaitGroup
				defer calls.Wait()
				calls.Go(func() { w.send(w.t.Context(), outer, 3*time.Second) })
				time.Sleep(time.Second)
				w.locked(func() {
					for m := range w.guests {
						m.calling.Store(m.running > 0 && (sign == "connection" || sign == "another namespace"))
					}
				})
				return w.send(w.t.Context(), inner, 0).Start
			}
			w.equal("the inner starts with "+sign, []Start{nested(), nested()}, []Start{Restore, want})
			for range forgetAfterRuns {
				w.call("n/1", 0)
			}
			w.equal("the start after many runs without it", nested(), Restore)
		})
	}
}
