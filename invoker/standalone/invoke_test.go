package standalone

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

type recordDoc struct {
	Name, Cause string
	Start       int64
	Duration    int
	Logs        []string
}

func TestANestedSequenceHasARecordForEachLevel(t *testing.T) {
	f := open(t)
	f.action("a", pairs("parameters", `{"a":1}`), `"limits":{"memory":128}`)
	f.action("b", pairs("parameters", `{"a":0,"b":2}`), `"limits":{"memory":512}`)
	f.sequence("inner", "b", "a")
	f.sequence("outer", "a", "inner")
	reply := f.ok("POST actions/outer?blocking=true", `{"n":`+big+`}`, `{"a":1,"b":2,"n":`+big+`}`, `"memory":512`, `"topmost","value":true`)
	outer := decode[recordDoc](reply)
	same(t, "steps and their time", []int{len(outer.Logs), outer.Duration}, []int{2, 9})
	inner := decode[recordDoc](f.ok("GET activations/"+outer.Logs[1], "", `"causedBy"`, `"topmost","value":false`))
	leaf := decode[recordDoc](f.ok("GET activations/"+inner.Logs[0], ""))
	same(t, "names and causes", []string{inner.Name, inner.Cause, leaf.Name, leaf.Cause}, []string{"inner", idOf(reply), "b", outer.Logs[1]})
}

func TestEachStepNamesThoseAfterItThroughNestedSequences(t *testing.T) {
	f := open(t)
	for _, name := range []string{"a", "b", "c"} {
		f.action(name)
	}
	f.sequence("inner", "b", "c")
	f.sequence("outer", "a", "inner", "a")
	f.invoke("outer", "")
	var told []string
	for _, r := range f.take() {
		names := r.Action.Name + ":"
		for later := range r.Later(t.Context()) {
			names += later.Action.Name
		}
		told = append(told, names)
	}
	same(t, "the later steps", told, []string{"a:bca", "b:ca", "c:a", "a:"})
}

func TestASequenceIsCheckedAgainAsItRuns(t *testing.T) {
	f := open(t)
	f.action("a")
	f.action("b")
	f.sequence("long", strings.Fields(strings.Repeat("a ", 49)+"b")...)
	f.invoke("long", "")
	same(t, "actions run", len(f.take()), 50)
	f.sequence("b", "a", "a")
	f.expect("POST actions/long?blocking=true", "", http.StatusBadGateway, "Too many actions")
	same(t, "actions run", len(f.take()), 50)

	// Pointing a binding elsewhere closes a loop that no PUT of an action showed.
	f.ok("PUT packages/p", "")
	f.ok("PUT packages/q", "")
	f.ok("PUT packages/bound", `{"binding":{"namespace":"_","name":"p"}}`)
	f.action("p/x")
	f.sequence("q/x", "bound/x")
	f.ok("PUT packages/bound?overwrite=true", `{"binding":{"namespace":"_","name":"q"}}`)
	f.expect("POST actions/q/x?blocking=true", "", http.StatusBadGateway, "refer to itself")
	f.expect("PUT actions/above", sequenceOf("q/x"), http.StatusBadRequest, "refer to itself")

	f.ok("DELETE actions/a", "")
	f.expect("POST actions/b?blocking=true", "", http.StatusBadGateway, "component does not exist", "application error")
}

func TestATriggersRecordSaysWhatEachRuleDid(t *testing.T) {
	f := open(t)
	f.ok("PUT triggers/t", `{`+pairs("parameters", `{"k":1,"t":1}`)+`}`)
	for _, name := range []string{"final", "gone", "off", "on"} {
		f.action(name + "-action")
		f.ok("PUT rules/"+name, `{"trigger":"/_/t","action":"/_/`+name+`-action"}`)
	}
	f.action("final-action", pairs("annotations", `{"final":true}`), pairs("parameters", `{"k":0}`))
	f.ok("DELETE actions/gone-action", "")
	f.ok("POST rules/off", `{"status":"inactive"}`)

	id := idOf(f.expect("POST triggers/t", `{"k":`+big+`}`, http.StatusAccepted))
	logs := decode[recordDoc](f.ok("GET activations/"+id, "", `"result":{"k":`+big+`}`)).Logs
	for i, reason := range []string{"not allowed", "does not exist", "is inactive"} {
		if !strings.Contains(logs[i], reason) || !strings.HasPrefix(logs[i], `{"statusCode":1,"success":false`) {
			t.Errorf("line %d is %s", i, logs[i])
		}
	}
	same(t, "actions run", len(f.take()), 1)
	f.ok("GET activations/"+idOf(logs[3]), "", `"name":"on-action"`, `{"k":`+big+`,"t":1,`)
}

func TestARuleMovesWithItsStatusAndStopsWithItsTrigger(t *testing.T) {
	f := open(t)
	f.action("a")
	f.ok("PUT triggers/t", "")
	f.ok("PUT triggers/u", "")
	f.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/a"}`)
	f.ok("PUT rules/r?overwrite=true", `{"trigger":"/_/u"}`, `"active"`)
	f.expect("POST triggers/t", "", http.StatusNoContent)
	f.expect("POST triggers/u", "", http.StatusAccepted)
	f.ok("POST rules/r", `{"status":"inactive"}`)
	f.ok("PUT rules/r?overwrite=true", `{"trigger":"/_/t"}`, `"inactive"`)
	f.ok("POST rules/r", `{"status":"active"}`)

	f.ok("DELETE triggers/t", "")
	f.ok("GET rules/r", "", `"inactive"`)
	f.expect("POST rules/r", `{"status":"active"}`, http.StatusNotFound, "existing triggers")
	f.ok("DELETE rules/r", "")
}

func TestActivationListsFilter(t *testing.T) {
	f := open(t)
	f.populate()
	f.action("hello")
	var starts []int64
	for _, name := range []string{"a", "p/a", "b/a", "hello", "hello"} {
		starts = append(starts, decode[recordDoc](f.ok("POST actions/"+name+"?blocking=true", "")).Start)
	}
	for query, want := range map[string][]int{
		"":                                    {4, 3, 2, 1, 0},
		"skip=1&limit=2":                      {3, 2},
		"name=a":                              {0},
		"name=p/a":                            {1},
		"name=b/a":                            {2},
		"docs=true&limit=1&name=hello&skip=0": {4},
		"name=hello&skip=1":                   {3},
		"name=none":                           {},
		fmt.Sprintf("since=%d&upto=%d", starts[1], starts[3]): {3, 2, 1},
		fmt.Sprintf("since=%d", starts[4]+1):                  {},
		"upto=-5":                                             {},
	} {
		var got, wanted []int64
		for _, doc := range decode[[]recordDoc](f.ok("GET activations?"+query, "")) {
			got = append(got, doc.Start)
		}
		for _, i := range want {
			wanted = append(wanted, starts[i])
		}
		same(t, query, got, wanted)
	}
	f.ok("GET activations?docs=true&limit=1", "", "hello log", `"greeting"`)
	f.ok("GET activations?count=true&name=hello", "", `{"activations":2}`)
}

func TestEachNamespaceHasItsOwnQuota(t *testing.T) {
	f := open(t, func(c *Config) { c.Quota = Quota{PerMinute: 5, Concurrent: 2} })
	other := f.as(must(f.keys.Create("other")))
	f.action("slow")
	other.action("a")
	first := idOf(f.expect("POST actions/slow", "", http.StatusAccepted))
	f.expect("POST actions/slow?blocking=true&timeout=1", "", http.StatusAccepted)
	f.expect("GET activations/"+first, "", http.StatusNotFound)
	f.expect("POST actions/slow", "", http.StatusTooManyRequests, "in flight (count: 2, allowed: 2)")
	other.invoke("a", "")
	close(f.vms.release)
	f.take()
	f.ok("GET activations/"+first, "", `"success"`)
	f.invoke("slow", "")

	f.ok("PUT triggers/t", "")
	for range 5 {
		f.expect("POST triggers/t", "", http.StatusNoContent)
	}
	f.expect("POST triggers/t", "", http.StatusTooManyRequests, "(count: 6, allowed: 5)")
	if err := f.throttle.usage[FirstNamespace].fires.add(time.Now().Add(time.Minute), 5); err != nil {
		t.Errorf("a minute later: %v", err)
	}
}

func TestAnActivationThatTheEndCutsShortHasARecord(t *testing.T) {
	f := open(t)
	f.action("slow")
	id := idOf(f.expect("POST actions/slow", "", http.StatusAccepted))
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	open(t, func(c *Config) { c.DataDir = f.config.DataDir }).ok("GET activations/"+id, "", interruption, "whisk internal error")
}
