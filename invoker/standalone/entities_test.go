package standalone

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

const big = "12345678901234567890123"

// everything is all that a user can read of the entities that populate makes.
func (f *fixture) everything() (all string) {
	for _, path := range strings.Fields("actions packages triggers rules actions/a actions/p/a actions/s actions/outer packages/p packages/b triggers/t rules/r") {
		all += f.ok("GET "+path, "") + "\n"
	}
	return all
}

func (f *fixture) populate() {
	f.action("a", pairs("parameters", `{"big":`+big+`,"text":"<é&>"}`))
	f.ok("PUT packages/p", `{"publish":true}`)
	f.action("p/a")
	f.ok("PUT packages/b", `{"binding":{"namespace":"_","name":"p"}}`)
	f.sequence("s", "a", "b/a")
	f.sequence("outer", "s")
	f.ok("PUT triggers/t", "")
	f.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/s"}`)
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	f := open(t)
	f.populate()
	before, forgotten := f.everything(), len(f.vms.forgotten)
	const update, code = "?overwrite=true", `{"exec":{"kind":"nodejs:20","code":"x()"}}`
	huge := strings.Repeat("x", whisk.MaxPayload)
	for _, c := range []struct {
		line, body string
		status     int
		text       string
	}{
		{"PUT actions/a" + update, `{"exec":`, 400, "malformed"},
		{"PUT actions/a" + update, `[]`, 400, "JSON object expected"},
		{"PUT actions/a" + update, `{"exec":{"kind":"nodejs:20"}}`, 400, "'code' must be"},
		{"PUT actions/a" + update, `{"exec":{"kind":"nodejs:20","code":"` + "\xe9" + `"}}`, 400, "UTF-8"},
		{"PUT actions/a" + update, `{"exec":{"kind":"nodejs:20","code":"` + strings.Repeat(" ", whisk.MaxCode) + `("}}`, 413, "exec larger"},
		{"PUT actions/a" + update, `{"limits":{"timeout":1}}`, 400, "below allowed"},
		{"PUT actions/a" + update, `{"limits":{"memory":` + big + `}}`, 400, "'memory' cannot be"},
		{"PUT actions/a" + update, `{"parameters":{"k":1}}`, 400, "'parameters' cannot be this JSON object"},
		{"PUT actions/a" + update, `{"parameters":[{"key":"k"}]}`, 400, "a key and a value"},
		{"PUT actions/a" + update, `{"version":"1.x"}`, 400, "three numbers"},
		{"PUT actions/a" + update, `{` + pairs("annotations", `{"fireworks-reuse":"no"}`) + `}`, 400, "true or false"},
		{"PUT actions/a?overwrite=maybe", code, 400, "Boolean"},
		{"POST actions/missing", `{`, 400, "malformed"},
		{"PUT actions/new", `{}`, 400, "exec undefined"},
		{"PUT actions/bad!name", code, 400, "illegal characters"},
		{"PUT actions/p%2Fa" + update, code, 400, "illegal characters"},
		{"PUT actions/a%0A", code, 400, "illegal characters"},
		{"PUT actions/" + strings.Repeat("n", 257), code, 400, "257 > 256"},
		{"PUT actions/none/a", code, 404, "does not exist"},
		{"PUT actions/b/a" + update, code, 400, "package binding"},
		{"DELETE actions/b/a", "", 400, "package binding"},
		{"PUT actions/t" + update, code, 409, "not in this collection"},
		{"DELETE actions/p", "", 409, "not in this collection"},
		{"PUT actions/s" + update, sequenceOf("s"), 400, "refer to itself"},
		{"PUT actions/new", sequenceOf("a", "new"), 400, "refer to itself"},
		{"PUT actions/a" + update, sequenceOf("outer"), 400, "refer to itself"},
		{"PUT actions/p/a" + update, sequenceOf("b/a"), 400, "refer to itself"},
		{"PUT actions/a" + update, sequenceOf("none"), 400, "component does not exist"},
		{"PUT actions/new", sequenceOf(strings.Fields(strings.Repeat("a ", 51))...), 400, "Too many"},
		{"PUT actions/new", sequenceOf(strings.Fields(strings.Repeat("s ", 25) + "a")...), 400, "Too many"},
		{"PUT actions/new", `{"exec":{"kind":"sequence","components":[]}}`, 400, "No component"},
		{"PUT actions/new", `{"exec":{"kind":"sequence","components":["a"]}}`, 400, "full name"},
		{"PUT packages/default", `{}`, 400, "reserved"},
		{"PUT packages/p" + update, `{` + pairs("parameters", `{"k":"`+huge+`"}`) + `}`, 413, "parameters larger"},
		{"PUT packages/p" + update, `{"binding":{"namespace":"_","name":"p"}}`, 409, "cannot be converted"},
		{"PUT packages/new", `{"binding":{"namespace":"_","name":"none"}}`, 400, "does not exist"},
		{"PUT packages/new", `{"binding":{"namespace":"_","name":"b"}}`, 400, "another package binding"},
		{"PUT packages/new", `{"binding":{"namespace":"_","name":"a"}}`, 409, "not a package"},
		{"PUT packages/new", `{"binding":{"namespace":"whisk.system","name":"cloudant"}}`, 501, "/whisk.system"},
		{"POST packages/p", "", 405, "DELETE, GET, PUT"},
		{"PUT triggers/t" + update, `{` + pairs("annotations", `{"k":"`+huge+`"}`) + `}`, 413, "annotations larger"},
		{"PUT triggers/new", `{` + pairs("annotations", `{"feed":7}`) + `}`, 400, "Feed name"},
		{"POST triggers/t", `{"k":"` + huge + `"}`, 413, "Request larger"},
		{"POST triggers/t", `{nope`, 400, "malformed"},
		{"PUT rules/new", `{"trigger":"/_/t"}`, 400, "valid trigger and a valid action"},
		{"PUT rules/new", `{"trigger":7,"action":"/_/a"}`, 400, "full name"},
		{"PUT rules/r" + update, `{"trigger":"/_/none"}`, 400, "trigger /guest/none does not exist"},
		{"PUT rules/r" + update, `{"action":"/_/none"}`, 400, "action /guest/none does not exist"},
		{"POST rules/r", `{"status":"on"}`, 400, "'active' or 'inactive'"},
		{"POST actions/a?blocking=true&timeout=60001", "", 400, "up to 60000"},
		{"GET actions?skip=-1", "", 400, "greater than or equal to 0"},
		{"GET rules?limit=x", "", 400, "not an integer for rules"},
		{"GET activations?since=x", "", 400, "epoch"},
		{"GET activations?name=a/b/c", "", 400, "'simple' name"},
		{"GET activations?docs=true&count=true", "", 400, "not permitted"},
		{"GET activations/" + strings.Repeat("..%2F", 10) + "ab", "", 400, "not valid"},
		{"POST /api/v1/namespaces/whisk.system/actions/cloudant/changes", "", 501, "alarms, samples, utils"},
		{"GET /api/v2", "", 404, "does not exist"},
	} {
		f.expect(c.line, c.body, c.status, c.text, `"code":"`)
	}
	same(t, "the entities", f.everything(), before)
	same(t, "actions whose snapshots were dropped", len(f.vms.forgotten), forgotten)
	same(t, "activations", len(f.take()), 0)
}

func TestEntitiesRecordsAndTheKeyOutliveARestart(t *testing.T) {
	f := open(t)
	f.populate()
	id := idOf(f.ok("POST actions/outer?blocking=true", `{"n":1}`))
	before := f.everything()
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	f.expect("GET /healthz", "", http.StatusServiceUnavailable)

	again := open(t, func(c *Config) { c.DataDir = f.config.DataDir }).as(f.key)
	again.ok("GET /healthz", "")
	same(t, "the entities", again.everything(), before)
	again.ok("GET activations/"+id+"/result", "", `{"big":`+big+`,"text":"<é&>","n":1}`)
	again.invoke("a", "")
	same(t, "the code", string(again.take()[0].Action.Code.Bytes), "x()")
	if other := open(t); other.Key == f.Key {
		t.Error("two servers have the same key")
	}
}

func TestANamespaceIsBlindToTheOthers(t *testing.T) {
	f := open(t)
	f.populate()
	f.ok("PUT packages/p?overwrite=true", `{"publish":false}`)
	id := idOf(f.ok("POST actions/a?blocking=true", ""))
	before := f.everything()
	// Its name is the start of the first one's.
	other := f.as(must(f.keys.Create("gues")))
	other.ok("GET /api/v1/namespaces", "", `["gues"]`)
	for _, collection := range strings.Fields("actions packages triggers rules activations") {
		same(t, collection, other.names(collection), "")
	}
	for _, path := range []string{"actions/a", "actions/p/a", "actions/p/", "packages/p", "triggers/t", "rules/r", "activations/" + id} {
		other.expect("GET "+path, "", http.StatusNotFound)
		for _, namespace := range []string{"guest", "nobody", "guest%2Fp"} {
			for _, method := range []string{"GET", "PUT", "POST", "DELETE"} {
				other.expect(method+" /api/v1/namespaces/"+namespace+"/"+path, "", http.StatusForbidden)
			}
		}
	}
	other.action("a")
	other.ok("PUT triggers/t", "")
	for line, body := range map[string]string{
		"PUT actions/s":  `{"exec":{"kind":"sequence","components":["/guest/p/a"]}}`,
		"PUT packages/b": `{"binding":{"namespace":"guest","name":"p"}}`,
		"PUT rules/r1":   `{"trigger":"/guest/t","action":"/_/a"}`,
		"PUT rules/r2":   `{"trigger":"/_/t","action":{"path":"guest/p","name":"a"}}`,
	} {
		other.expect(line, body, http.StatusForbidden, "'guest")
	}
	f.take()
	same(t, "the result of its own action", other.invoke("a", ""), "{}")
	request := f.take()[0]
	same(t, "what that action is told", []string{request.Action.FullName(), request.Namespace, request.APIKey}, []string{"gues/a", "gues", other.key})
	same(t, "the first one's entities", f.everything(), before)

	renewed := f.as(must(f.keys.Renew("gues")))
	other.expect("GET actions", "", http.StatusUnauthorized)
	same(t, "actions under the new key", renewed.names("actions"), "a")
}

func TestParametersComeFromPackageBindingActionAndCallInThatOrder(t *testing.T) {
	f := open(t)
	f.ok("PUT packages/p", `{`+pairs("parameters", `{"p":1,"b":1,"a":1,"c":1}`)+`}`)
	f.ok("PUT packages/b", `{"binding":{"namespace":"_","name":"p"},`+pairs("parameters", `{"b":2,"a":2,"c":2}`)+`}`)
	f.action("p/a", pairs("parameters", `{"a":3,"c":3,"open":null}`))
	same(t, "through the binding", f.invoke("b/a", `{"c":`+big+`}`), `{"p":1,"b":2,"a":3,"c":`+big+`,"open":null}`)
	same(t, "through the package", f.invoke("p/a", ""), `{"p":1,"b":1,"a":3,"c":3,"open":null}`)
	same(t, "the binding's actions", f.names("actions/b/"), "a")

	f.action("p/a", pairs("annotations", `{"final":"false"}`))
	f.invoke("b/a", `{"a":0}`)
	f.action("p/a", pairs("annotations", `{"final":true}`))
	for _, key := range []string{"p", "b", "a"} {
		f.expect("POST actions/b/a", `{"`+key+`":0}`, http.StatusBadRequest, "not allowed")
	}
	f.ok("POST actions/b/a?blocking=true", `{"open":5,"new":6}`, `"open":5,"new":6`)

	f.ok("DELETE packages/p?force=true", "")
	f.expect("POST actions/b/a", "", http.StatusNotFound)
	same(t, "actions left", f.names("actions"), "")
}

func (f *fixture) nextPrepared() invoker.Request {
	f.t.Helper()
	select {
	case request := <-f.vms.prepared:
		return request
	case <-time.After(patience):
		f.t.Fatal("no snapshot was asked for")
		panic("unreachable")
	}
}

func TestSnapshotsFollowTheCodeAndTheInitParameters(t *testing.T) {
	f := open(t)
	f.ok("PUT packages/p", "")
	f.ok("PUT actions/p/a", `{"exec":{"kind":"nodejs:default","code":"UEsD"}}`)
	same(t, "an archive", f.nextPrepared().Action.Code, whisk.NewCode([]byte("PK\x03"), true))
	f.ok("PUT actions/p/a?overwrite=true", `{"exec":{"kind":"nodejs:20","code":"é()"}}`)
	same(t, "source", f.nextPrepared().Action.Code, whisk.NewCode([]byte("é()"), false))

	f.ok("PUT packages/p?overwrite=true", `{`+pairs("parameters", `{"plain":1}`)+`}`)
	same(t, "times forgotten", len(f.vms.forgotten), 2)
	f.ok("PUT packages/p?overwrite=true", `{"parameters":[{"key":"TOKEN","value":"new","init":true}]}`)
	request := f.nextPrepared()
	same(t, "init parameters", fmt.Sprint(request.InitArgs, string(request.Params)), `[TOKEN]{"TOKEN":"new"}`)

	f.action("other")
	f.sequence("p/a", "other")
	f.ok("DELETE packages/p?force=true", "")
	same(t, "forgotten", f.vms.forgotten[2:], []string{"guest/p/a", "guest/other", "guest/p/a", "guest/p/a"})
}

func TestAWarmUpIsGivenTheDefaultsAndFollowsItsPackage(t *testing.T) {
	f := open(t)
	defaults := func(r invoker.Request) string { return string(r.Defaults.Object()) }
	f.ok("PUT packages/p", `{`+pairs("parameters", `{"a":"package","b":"package","c":"package"}`)+`}`)
	f.ok("PUT packages/bound", `{"binding":{"namespace":"guest","name":"p"},`+pairs("parameters", `{"b":"binding","c":"binding"}`)+`}`)
	f.action("p/plain")
	f.nextPrepared()
	f.action("p/warm", pairs("parameters", `{"c":"action"}`), pairs("annotations", `{"fireworks-warmup":{}}`))
	const direct = `{"a":"package","b":"package","c":"action"}`
	same(t, "at deploy time", defaults(f.nextPrepared()), direct)
	f.invoke("p/warm", `{"a":"caller","d":"caller"}`)
	f.invoke("bound/warm", `{"b":"caller"}`)
	calls := f.take()
	same(t, "for calls", []string{defaults(calls[0]), defaults(calls[1])}, []string{direct, `{"a":"package","b":"binding","c":"action"}`})

	f.ok("PUT packages/p?overwrite=true", `{"publish":true}`)
	f.ok("PUT packages/p?overwrite=true", `{`+pairs("parameters", `{"a":"new"}`)+`}`)
	same(t, "after a change", defaults(f.nextPrepared()), `{"a":"new","c":"action"}`)
	same(t, "forgotten since the deploys", f.vms.forgotten[2:], []string{"guest/p/warm"})
}

func TestNothingWaitsWhileAnActionsSnapshotsAreGivenUp(t *testing.T) {
	f := open(t)
	f.action("a")
	f.action("b")
	entered, leave := make(chan struct{}), make(chan struct{})
	f.vms.forget = func(name string) {
		if name == "guest/a" {
			close(entered)
			select {
			case <-leave:
			case <-time.After(patience):
				t.Error("other requests waited for the update")
			}
		}
	}
	var updating sync.WaitGroup
	updating.Go(func() { f.action("a", pairs("parameters", `{"v":2}`)) })
	<-entered
	same(t, "the action being updated", f.invoke("a", ""), `{"v":2}`)
	f.action("b", pairs("parameters", `{"v":3}`))
	same(t, "another action", f.invoke("b", ""), `{"v":3}`)
	close(leave)
	updating.Wait()
}

func TestAnUpdateKeepsWhatItLeavesOut(t *testing.T) {
	f := open(t)
	f.action("a", pairs("parameters", `{"k":1}`), pairs("annotations", `{"x":1,"y":2}`), `"limits":{"memory":128},"version":"2.1"`)
	doc := decode[actionDoc](f.ok("PUT actions/a?overwrite=true", `{"limits":{"logs":0},"delAnnotations":["x"],`+pairs("annotations", `{"z":3}`)+`}`))
	same(t, "the action", []string{doc.Version, string(*doc.Exec.Code), string(doc.Parameters.Object()), string(doc.Annotations.Object())},
		[]string{"2.1.1", "x()", `{"k":1}`, `{"y":2,"provide-api-key":false,"exec":"python:3.10","z":3}`})
	same(t, "its limits", doc.Limits, whisk.Limits{Concurrency: 1, MemoryMB: 128, TimeoutMs: 60_000})
	f.ok("PUT actions/a?overwrite=true", `{"parameters":[]}`, `"parameters":[]`)

	f.action("b")
	f.sequence("a", "b")
	f.ok("PUT actions/a?overwrite=true", `{`+pairs("parameters", `{"k":1}`)+`}`, `"parameters":[{"key":"_actions","value":["/guest/b"]}]`)
	f.action("a")
	f.ok("GET actions/a", "", `"parameters":[]`)

	f.action("c")
	same(t, "a page", f.names("actions?skip=1&limit=1"), "a")
	same(t, "past the end", f.names("actions?skip=9"), "")
	f.ok("GET actions?count=true&skip=1", "", `{"actions":2}`)
}

func TestACallThatReadItsActionBeforeTheSnapshotsWereDroppedHasAnEarlierEpoch(t *testing.T) {
	f := open(t)
	f.action("a")
	same(t, "the epoch of the first snapshot", f.nextPrepared().Epoch, f.vms.Epoch())
	before, err := f.load("guest", name{"guest", "a"}, 0)
	if err != nil {
		t.Fatal(err)
	}
	f.ok("PUT actions/a?overwrite=true", `{}`)
	f.invoke("a", "")
	same(t, "the epochs", []invoker.Epoch{before.request(user{}).Epoch, f.nextPrepared().Epoch, f.take()[0].Epoch}, []invoker.Epoch{1, 2, 2})
}
