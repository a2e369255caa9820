package invoker

import (
	"encoding/json"
	"strings"
	"testing"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

func request(change func(*Request)) Request {
	r := Request{
		Action:    &whisk.Action{Path: "owner", Name: "a", Kind: "nodejs:20", Limits: whisk.DefaultLimits},
		Namespace: "caller", APIKey: "key", Params: json.RawMessage(`{"INIT":1,"plain":1}`), InitArgs: []string{"INIT"},
	}
	change(&r)
	return r
}

func TestTheKeyCoversWhatLoadingSeesAndNothingOfAnActivation(t *testing.T) {
	key := func(change func(*Request)) string {
		j, err := (&Invoker{}).newJob(request(change))
		if err != nil {
			t.Fatal(err)
		}
		return j.key
	}
	same := key(func(*Request) {})
	if key(func(r *Request) { r.ActivationID, r.Params = "x", json.RawMessage(`{"plain":2,"INIT":1}`) }) != same {
		t.Error("an activation's own values change the key")
	}
	for name, change := range map[string]func(*Request){
		"caller":         func(r *Request) { r.Namespace = "other" },
		"API key":        func(r *Request) { r.APIKey = "other" },
		"init parameter": func(r *Request) { r.Params = json.RawMessage(`{"INIT":2}`) },
		"version":        func(r *Request) { r.Action.Version = "0.0.2" },
		"code":           func(r *Request) { r.Action.Code = whisk.NewCode([]byte("x"), false) },
		"entry point":    func(r *Request) { r.Action.Main = "other" },
		"memory":         func(r *Request) { r.Action.Limits.MemoryMB = 128 },
		"JIT":            func(r *Request) { r.Action.Annotations = r.Action.Annotations.With("fireworks-jit", "False") },
		"warm-up":        func(r *Request) { r.Action.Annotations = r.Action.Annotations.With("fireworks-warmup", struct{}{}) },
	} {
		if key(change) == same {
			t.Errorf("the key does not cover the %s", name)
		}
	}
}

func TestAnUnknownKindIsADeveloperErrorThatListsTheKinds(t *testing.T) {
	response := (&Invoker{metrics: newMetrics()}).Invoke(t.Context(), request(func(r *Request) { r.Action.Kind = "java:8" })).Response
	if response.Status != whisk.DeveloperError || !strings.Contains(string(response.Result), "'nodejs:24', 'python:3.10'") {
		t.Fatalf("got %v: %s", response.Status, response.Result)
	}
}

func TestResultsAreJudgedAsOpenWhiskDoes(t *testing.T) {
	const invalid = `{"error":"The action did not produce a valid JSON or JSON Array response: `
	for result, want := range map[string]whisk.Response{
		`{"n":12345678901234567890123}`: {Status: whisk.Success, Result: []byte(`{"n":12345678901234567890123}`)},
		`[{"error":1}]`:                 {Status: whisk.Success, Result: []byte(`[{"error":1}]`)},
		`{"a":1,"error":null}`:          {Status: whisk.ApplicationError, Result: []byte(`{"error":null}`)},
		`null`:                          {Status: whisk.DeveloperError, Result: []byte(invalid + `null"}`)},
		`[1,`:                           {Status: whisk.DeveloperError, Result: []byte(invalid + `[1,"}`)},
		``:                              {Status: whisk.DeveloperError, Result: []byte(strings.TrimSuffix(invalid, ": ") + `."}`)},
	} {
		if got := judge([]byte(result), 0, whisk.MaxPayload); got.Status != want.Status || string(got.Result) != string(want.Result) {
			t.Errorf("%s gave %v: %s", result, got.Status, got.Result)
		}
	}
	if got := judge([]byte("{}"), whisk.MaxPayload, whisk.MaxPayload); got.Status != whisk.ApplicationError || !strings.Contains(string(got.Result), "1048578 > 1048576") {
		t.Errorf("a result that was cut gave %v: %s", got.Status, got.Result)
	}
}

func TestAnEntryPointPastItsLimitIsRefusedWithoutAVM(t *testing.T) {
	response := (&Invoker{metrics: newMetrics()}).Invoke(t.Context(), request(func(r *Request) { r.Action.Main = strings.Repeat("m", maxMain+1) })).Response
	if response.Status != whisk.DeveloperError || !strings.Contains(string(response.Result), "limit of 4096 bytes") {
		t.Errorf("%s: %s", response.Status, response.Result)
	}
}

func TestPyPyRunsOnlyAPythonActionThatAsksForIt(t *testing.T) {
	table, err := kinds.NewTable(nil, map[string]string{"python:2": "example/python2"}, kinds.Stock)
	if err != nil {
		t.Fatal(err)
	}
	keys := map[string]string{}
	for _, c := range []struct {
		kind        string
		interpreter any
		want        string
	}{
		{"python:3.11", nil, "python:3.11"}, {"python:3.11", "cpython", "python:3.11"}, {"python:2", "cpython", "python:2"},
		{"python:3.11", "pypy", "pypy:3.11"}, {"python:3", "PyPy", "pypy:3.11"},
		{"python:3.11", "jython", `must be cpython or pypy, not "jython"`}, {"python:3.11", true, "must be cpython or pypy, not true"},
		{"nodejs:20", "pypy", "is for Python actions, and this one's kind is nodejs:20"}, {"java:8", "cpython", "kind is java:8"},
		{"python:2", "pypy", "runs on the image"}, {"pypy:3.11", nil, "is not supported"},
	} {
		j, err := (&Invoker{config: Config{Kinds: table}}).newJob(request(func(r *Request) {
			r.Action.Kind, r.Action.Annotations = c.kind, r.Action.Annotations.With("fireworks-interpreter", c.interpreter)
		}))
		if err != nil {
			if !strings.Contains(c.want, " ") || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%+v gives %v", c, err)
			}
		} else if keys[j.key] = j.spec.Kind.Name; j.spec.Kind.Name != c.want {
			t.Errorf("%+v runs as %s", c, j.spec.Kind.Name)
		}
	}
	if len(keys) != 3 {
		t.Errorf("each of the three kinds that ran needs one key, and they have %v", keys)
	}
}
