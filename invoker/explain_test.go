package invoker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/snapshotter"
)

func (w *world) explain(r Request, wait bool) Explanation {
	w.t.Helper()
	e, err := w.Explain(w.t.Context(), r, wait)
	w.check(err)
	if e.Next == "" {
		w.t.Errorf("%+v does not say what to do", e)
	}
	return e
}

func TestExplainOrdersTheSnapshotOfAnActionThatWasOnlyStored(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.put("n/a", "a")
		w.put("n/b", "b")
		w.equal("at first", w.explain(w.read("n/a"), false).State, snapshotter.Queued)
		w.explain(w.read("n/b"), false)
		time.Sleep(loadTime / 2)
		activity := w.Activity()
		w.equal("what is built, and what waits", []any{len(activity.VMs), activity.VMs[0].State, len(activity.Queued)}, "[1 building 1]")
		w.equal("after the wait", w.explain(w.read("n/b"), true).State, snapshotter.Ready)
		w.equal("the first start", w.call("n/b", 0).Start, Restore)
	})
}

func TestAFailedLoadIsExplainedAfterARestartUntilTheActionChanges(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.deploy("n/a", "broken")
		time.Sleep(time.Minute)
		w.restart()
		e := w.explain(w.read("n/a"), false)
		w.equal("the explanation, and the tries", []any{e.State, e.Reason, w.count("failed load")}, "[failed Error: broken 1]")
		_, known := w.Snapshotted()["n/a"]
		w.equal("whether a cluster's invoker would check it as it starts", known, true)
		w.equal("after a wait, and the tries", []any{w.explain(w.read("n/a"), true).State, w.count("failed load")}, "[failed 2]")

		stale := w.read("n/a")
		w.put("n/a", "mended")
		left, _ := os.ReadDir(filepath.Join(w.dir, "failures"))
		_, err := w.Explain(w.t.Context(), stale, true)
		w.equal("failures that are left, and the old request", []any{len(left), err}, []any{0, ErrChanged})
		w.equal("the new one", w.explain(w.read("n/a"), true).State, snapshotter.Ready)
	})
}

func TestExplainSaysWhyThereIsNoSnapshot(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		check := func(r Request, state snapshotter.State, reason string) {
			t.Helper()
			if e := w.explain(r, true); e.State != state || !strings.Contains(e.Reason, reason) {
				t.Errorf("it is %s, because %s", e.State, e.Reason)
			}
		}
		w.put("n/a", "a", func(a *whisk.Action) { a.Annotations = a.Annotations.With("fireworks-snapshot", false) })
		check(w.read("n/a"), NoSnapshot, "fireworks-snapshot is false")
		w.put("n/a", "a", func(a *whisk.Action) { a.Annotations = a.Annotations.With("fireworks-jit", 3) })
		check(w.read("n/a"), snapshotter.Failed, "true or false")

		w.put("n/a", "a")
		keyless := w.read("n/a")
		keyless.APIKey = ""
		check(keyless, NoSnapshot, "API key")
		w.call("n/a", 0)
		time.Sleep(time.Minute)
		check(keyless, snapshotter.Ready, "")

		w.put("n/a", "b")
		w.locked(func() { w.unsafe = "a connection was open" })
		check(w.read("n/a"), snapshotter.Declined, "a connection was open")
		w.put("n/a", "c")
		w.locked(func() { w.fault = func(string) error { return errors.New("no more processes") } })
		check(w.read("n/a"), snapshotter.Failed, "no more processes")
	})
}

func TestTheLastCallsSayWhereTheirTimeWent(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.put("n/a", "a")
		var calls sync.WaitGroup
		for range 2 {
			calls.Go(func() { w.call("n/a", 5*time.Second) })
			time.Sleep(2 * time.Second)
		}
		activity := w.Activity()
		w.equal("what runs and waits", []any{activity.VMs[0].State, len(activity.VMs[0].Activations), activity.Waiting[0].For}, "[busy 1 memory]")
		calls.Wait()
		past := w.explain(w.read("n/a"), false).Calls
		w.equal("the first", []any{past[0].Start, past[0].QueuedMs, past[0].LoadMs, past[0].RunMs}, "[cold 0 1000 5000]")
		w.equal("the second", []any{past[1].Start, past[1].QueuedMs - past[0].VMMs, past[1].VMMs, past[1].LoadMs, past[1].RunMs}, "[hot 4000 0 0 5000]")
		for range 2 * maxRecentCalls {
			w.call("n/a", 0)
		}
		w.equal("how many are kept", len(w.explain(w.read("n/a"), false).Calls), maxRecentCalls)
		w.put("n/a", "b")
		w.equal("after an update", w.explain(w.read("n/a"), false).Calls, "[]")
	})
}

func TestTheAdviceIsNotNothingWhenTheLastCallHasFailedOrMissedTheSnapshot(t *testing.T) {
	made, success := time.Now(), whisk.Success.String()
	for _, c := range []struct {
		state snapshotter.State
		last  PastCall
		want  string
	}{
		{snapshotter.Ready, PastCall{Namespace: "n", Status: success, Start: Cold, Received: made.Add(-time.Second)}, "Nothing."},
		{snapshotter.Ready, PastCall{Namespace: "n", Status: success, Start: Cold, Received: made.Add(time.Second)}, "init parameters"},
		{snapshotter.Ready, PastCall{Namespace: "other", Status: success, Start: Cold}, "--namespace other"},
		{snapshotter.Declined, PastCall{ID: "id", Status: whisk.DeveloperError.String()}, "wsk activation get id"},
		{NoSnapshot, PastCall{ID: "id", Status: whisk.DeveloperError.String()}, "wsk activation get id"},
	} {
		e := Explanation{Status: snapshotter.Status{Namespace: "n", State: c.state, Since: made}, Calls: []PastCall{c.last}}
		if got := e.advice(&job{spec: &snapshotter.Spec{JIT: true}}); !strings.Contains(got, c.want) {
			t.Errorf("%s after %+v: %s", c.state, c.last, got)
		}
	}
}

func TestAFollowerThatDoesNotReadHoldsUpNobodyAndIsToldWhatItMissed(t *testing.T) {
	i := &Invoker{}
	slow, other := i.Follow(nil), i.Follow([]string{"n/other"})
	c := i.underWay.begin(&job{Request: Request{ActivationID: "id"}, spec: &snapshotter.Spec{Action: "n/a"}})
	const written = 10_000
	text := strings.Repeat("a: b", 250)
	for range written {
		c.wrote([]byte("2030-01-01T00:00:00Z           stderr: " + text + "\n"))
	}
	shown, missed := 0, 0
	err := slow.Next(t.Context(), func(line Line) error {
		if missed += line.Missed; line == (Line{Action: "n/a", Activation: "id", Time: "2030-01-01T00:00:00Z", Stream: "stderr", Text: text}) {
			shown++
		}
		return nil
	})
	if err != nil || shown+missed != written || shown == 0 || shown*len(text) > maxBehind || len(other.batches) > 0 {
		t.Errorf("%d were shown and %d missed, and another action's follower has %d: %v", shown, missed, len(other.batches), err)
	}
}

func TestAnUnknownAnnotationIsNamedWithTheNearest(t *testing.T) {
	for name, nearest := range map[string]string{
		"fireworks-resue": "reuse", "fireworks_reuse": "reuse", "Fireworks-JIT": "jit", "firework-warmup": "warmup", "fireworks-warm-up": "warmup",
		"fireworks-cpu-count": "cpus", "fireworks-no-snapshot": "snapshot", "fireworks-jit ": "jit", "fireworksReuse": "reuse", "fireworks-": "jit",
		"fireworks-reuse": "", "fireworks-egress": "", "final": "", "feed": "", "fireworks": "", "web-export": "",
	} {
		got, want := UnknownAnnotations(whisk.KeyValues{}.With(name, true)), []string{}
		if nearest != "" {
			want = append(want, fmt.Sprintf("The annotation '%s' is unknown and has no effect. The nearest real one is fireworks-%s.", name, nearest))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%q gave %q", name, got)
		}
	}
}
