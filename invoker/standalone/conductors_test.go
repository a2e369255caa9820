package standalone

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/keys"
)

// withConductors has actions whose results a script gives, from their parameters. A result with an error is an application's.
func withConductors(t *testing.T, scripts map[string]func(params whisk.KeyValues) string, changes ...func(*Config)) *fixture {
	f, ordinary := open(t, changes...), &standIn{}
	f.vms.answer = func(ctx context.Context, r invoker.Request) *whisk.Activation {
		a := ordinary.Invoke(ctx, r)
		if script := scripts[r.Action.Name]; script != nil {
			if a.Response.Result = []byte(script(must(whisk.ParseObject(r.Params)))); member(a.Response.Result, "error") != nil {
				a.Response.Status = whisk.ApplicationError
			}
		}
		return a
	}
	for name := range scripts {
		f.action(name, pairs("annotations", `{"conductor":{"any":"truthy value"},"web-export":true}`))
	}
	f.action("echo")
	return f
}

// relaying first returns the parameter "first", and then what it is given.
var relaying = map[string]func(whisk.KeyValues) string{"relay": func(params whisk.KeyValues) string {
	if first := params.Get("first"); first != nil {
		return string(first)
	}
	return `{"params":{"got":` + string(params.Object()) + `}}`
}}

func always(result string) func(whisk.KeyValues) string {
	return func(whisk.KeyValues) string { return result }
}

func (f *fixture) ran() string {
	var names []string
	for _, r := range f.take() {
		names = append(names, r.Action.Name)
	}
	return strings.Join(names, " ")
}

func TestAConductorsResultSaysWhatHappensNext(t *testing.T) {
	f := withConductors(t, relaying)
	f.ok("PUT packages/p", "{"+pairs("parameters", `{"d":1}`)+"}")
	for _, name := range []string{"p/echo", "fail", "e-run-502", "arr"} {
		f.action(name)
	}
	for first, want := range map[string]string{
		`{"a":1}`:                `{"a":1}`,
		`{"params":{"a":1}}`:     `{"a":1}`,
		`{"params":null,"b":2}`:  `{"value":null}`,
		`{"action":"echo"}`:      `{"got":{}}`,
		`{"action":"p/echo"}`:    `{"got":{"d":1}}`,
		`{"action":"/_/p/echo"}`: `{"got":{"d":1}}`,
		`{"action":"guest/p/echo","params":{"d":9007199254740993}}`:      `{"got":{"d":9007199254740993}}`,
		`{"action":"/guest/echo","params":[1],"state":2}`:                `{"got":{"value":[1],"state":2}}`,
		`{"action":"echo","params":{"a":1,"b":1},"state":{"b":2,"c":2}}`: `{"got":{"a":1,"b":2,"c":2}}`,
		`{"action":"relay","params":{"a":1},"state":{"b":2}}`:            `{"got":{"got":{"a":1},"b":2}}`,
		`{"action":"fail","params":"why","state":{"b":2}}`:               `{"got":{"error":"why","b":2}}`,
		`{"action":"e-run-502"}`:                                         `{"got":{"error":"stand-in runtime: action raised"}}`,
		`{"action":"none","state":{"b":2}}`:                              `{"got":{"error":"Failed to resolve action with name 'guest/none' during composition.","b":2}}`,
		`{"action":"/other/echo"}`:                                       `{"got":{"error":"Failed entitlement check for action with name 'other/echo' during composition."}}`,
		`{"action":null}`:                                                `{"got":{"error":"Failed to parse action name from json value null during composition."}}`,
		`{"action":"/echo"}`:                                             `{"got":{"error":"Failed to parse action name from json value \"/echo\" during composition."}}`,
		`{"action":"arr"}`:                                               `{"got":{"error":"The action 'guest/arr' returned an array, and a conductor action takes only objects."}}`,
	} {
		same(t, first, f.invoke("relay", `{"first":`+first+`}`), want)
	}
	f.expect("POST actions/relay?blocking=true", `{"first":{"error":"no"}}`, http.StatusBadGateway, "application error", `{"error":"no"}`)
	f.expect("POST actions/relay?blocking=true", `{"first":[1]}`, http.StatusBadGateway, "developer error", "must return an object")

	half := `"` + strings.Repeat("x", whisk.MaxPayload*6/10) + `"`
	f.action("large", pairs("parameters", `{"a":`+half+`}`))
	f.expect("POST actions/relay?blocking=true", `{"first":{"action":"large","state":`+half+`}}`, http.StatusBadGateway, "larger than allowed")
}

func TestACompositionsRecordSumsUpItsParts(t *testing.T) {
	f := withConductors(t, relaying)
	f.action("big", `"limits":{"memory":512}`)
	f.sequence("s", "echo", "big")
	type record struct {
		ActivationID, Name, Cause string
		Duration                  int
		Logs                      []string
		Annotations               whisk.KeyValues
	}
	whole := decode[record](f.ok("POST actions/relay?blocking=true", `{"first":{"action":"s"}}`))
	same(t, "the stored record", decode[record](f.ok("GET activations/"+whole.ActivationID, "")), whole)
	same(t, "the annotations", decode[object](string(without(whole.Annotations, "waitTime").Object())), decode[object](
		`{"path":"guest/relay","kind":"sequence","conductor":true,"topmost":true,"limits":{"concurrency":1,"logs":10,"memory":512,"timeout":60000}}`))
	same(t, "the duration of four actions", whole.Duration, 12)
	var parts []string
	for _, id := range whole.Logs {
		part := decode[record](f.ok("GET activations/"+id, ""))
		same(t, "the cause", part.Cause, whole.ActivationID)
		parts = append(parts, fmt.Sprintf("%s %s %s%s", part.Name, part.Annotations.Get("kind"), part.Annotations.Get("causedBy"), part.Annotations.Get("conductor")))
	}
	same(t, "the parts", parts, []string{`relay "python:3.10" "sequence"`, `s "sequence" "sequence"`, `relay "python:3.10" "sequence"`})
}

func TestACompositionRunsWhereverAnActionDoes(t *testing.T) {
	f := withConductors(t, relaying)
	const params = `{"first":{"action":"echo"}}`
	f.sequence("s", "relay", "echo")
	inner := decode[struct{ Logs []string }](f.ok("POST actions/s?blocking=true", params, `"result":{"got":{}}`)).Logs[0]
	f.ok("GET activations/"+inner, "", `{"key":"topmost","value":false}`, `{"key":"causedBy","value":"sequence"}`, `{"key":"conductor","value":true}`)
	same(t, "in a sequence", f.ran(), "relay echo relay echo")
	same(t, "an error among the params", f.invoke("s", `{"first":{"params":{"error":1}}}`), `{"error":1}`)
	same(t, "the sequence that it ends", f.ran(), "relay")

	same(t, "as a web action", f.as("").send("POST /api/v1/web/guest/default/relay.json", params, "Content-Type", jsonType).Body.String(), `{"got":{}}`)
	f.take()
	f.ok("PUT triggers/t", "")
	f.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/relay"}`)
	f.expect("POST triggers/t", params, http.StatusAccepted)
	same(t, "by a rule", f.ran(), "relay echo relay")

	f.ok("PUT actions/s?overwrite=true", "{"+pairs("annotations", `{"conductor":true}`)+"}")
	f.action("relay", pairs("annotations", `{"conductor":0}`))
	same(t, "with no conductor", f.invoke("s", params), `{"action":"echo"}`)
}

func TestAConductorCallsWhatAnotherNamespaceSharesAndNothingElse(t *testing.T) {
	f := withConductors(t, relaying)
	other := f.as(must(keys.In(f.config.DataDir).Create("other")))
	other.ok("PUT packages/open", `{"publish":true,`+pairs("parameters", `{"d":1}`)+"}")
	other.ok("PUT packages/shut", "")
	for name, want := range map[string]string{"open/echo": `{"got":{"d":1}}`, "shut/echo": "entitlement", "echo": "entitlement"} {
		other.action(name)
		f.ok("POST actions/relay?blocking=true", `{"first":{"action":"/other/`+name+`"}}`, want)
	}
}

func TestLargeValuesPassThroughNestedCompositionsAndGiveTheirRoomBack(t *testing.T) {
	f := withConductors(t, relaying, func(c *Config) { c.MaxPayload = 16 << 20 })
	large := `"` + strings.Repeat("x", usualCall+1) + `"`
	got := f.invoke("relay", `{"first":{"action":"relay","state":`+large+`,"params":{"first":{"action":"echo","params":`+large+`}}}}`)
	same(t, "the result is whole", got == `{"got":{"got":{"value":`+large+`},"state":`+large+`}}`, true)
	same(t, "all room is free", f.memory.calls.bytes.TryAcquire(f.memory.calls.capacity), true)
}

func TestEachTurnRunsTheConductorThatTheCompositionBeganWith(t *testing.T) {
	var f *fixture
	f = withConductors(t, map[string]func(whisk.KeyValues) string{"c": func(params whisk.KeyValues) string {
		if params.Get("state") != nil {
			return string(params.Object())
		}
		f.action("c", pairs("parameters", `{"version":2}`))
		return `{"action":"echo","state":1}`
	}})
	f.action("c", pairs("parameters", `{"version":1}`))
	same(t, "the last turn's parameters", f.invoke("c", ""), `{"version":1,"state":1}`)
}

func TestEveryCompositionEnds(t *testing.T) {
	untilError := func(next string) func(whisk.KeyValues) string {
		return func(params whisk.KeyValues) string {
			if reason := params.Get("error"); reason != nil {
				return string(raw(map[string]json.RawMessage{"error": reason}))
			}
			return `{"action":"` + next + `"}`
		}
	}
	f := withConductors(t, map[string]func(whisk.KeyValues) string{
		"loop": untilError("echo"), "deaf": always(`{"action":"echo"}`), "outer": untilError("loop"), "self": untilError("self"), "hidden": untilError("s"),
		"wide": always(`{"action":"t"}`),
	})
	f.sequence("s", "hidden")
	f.sequence("t", "wide")
	for name, want := range map[string]map[string]int{
		"loop":   {"loop": 52, "echo": 50},
		"deaf":   {"deaf": 101, "echo": 50},
		"outer":  {"outer": 2, "loop": 52, "echo": 50},
		"self":   {"self": 101},
		"hidden": {"hidden": 202},
		"wide":   {"wide": 5050},
	} {
		f.expect("POST actions/"+name+"?blocking=true", "", http.StatusBadGateway, "application error", "Too many actions in the composition.")
		got := map[string]int{}
		for _, r := range f.take() {
			got[r.Action.Name]++
		}
		same(t, "the activations of "+name, got, want)
	}
}
