package invoker

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"fireworks/internal/whisk"
)

// warmed is a job whose action has that warm-up, if any, and the defaults db, n and the init parameter INIT.
func warmed(t *testing.T, warmup, db string, changes ...func(*Request)) *job {
	t.Helper()
	j, err := (&Invoker{}).newJob(request(func(r *Request) {
		r.Defaults = whisk.KeyValues{{Key: "INIT", Value: []byte("1"), Init: true}}.With("db", db).With("n", 1)
		if warmup != "" {
			r.Action.Annotations = r.Action.Annotations.With(warmupAnnotation, json.RawMessage(warmup))
		}
		for _, change := range changes {
			change(r)
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func TestAWarmUpGetsTheDefaultsAsACallDoes(t *testing.T) {
	j := warmed(t, `[{}, {"q":12345678901234567890,"n":2,"INIT":3}]`, "x")
	if got := fmt.Sprintf("%s %s", j.spec.Warmup, j.spec.Env["INIT"]); got != `[{"db":"x","n":1} {"db":"x","n":2,"q":12345678901234567890}] 1` {
		t.Errorf("got %s", got)
	}
}

func TestDefaultsChangeTheKeyOnlyWhereTheyReachAWarmUp(t *testing.T) {
	for warmup, changes := range map[string]bool{"": false, `[]`: false, `{"db":"own"}`: false, `{}`: true} {
		if got := warmed(t, warmup, "x").key != warmed(t, warmup, "y").key; got != changes {
			t.Errorf("with the warm-up %q, whether the key changes is %v", warmup, got)
		}
	}
	call := func(r *Request) { r.Params = json.RawMessage(`{"INIT":1,"db":"the caller's","more":1}`) }
	if warmed(t, `{}`, "x").key != warmed(t, `{}`, "x", call).key {
		t.Error("a call's parameters change the key")
	}
}

func TestAWarmUpThatTheDefaultsMakeTooLargeCostsOnlyTheSnapshot(t *testing.T) {
	j := warmed(t, "["+strings.Repeat("{},", 100_000)+"{}]", strings.Repeat("x", 500_000))
	if j.snapshots || j.spec.Warmup != nil || !strings.Contains(j.whyCold, "larger than 2 MB") {
		t.Errorf("it starts cold because %q", j.whyCold)
	}
}
