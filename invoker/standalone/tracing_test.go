package standalone

import (
	"net/http"
	"testing"

	"fireworks/invoker/tracing/tracingtest"
)

func TestAllThatACallStartsBelongsToTheCallersTrace(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	collector := tracingtest.Start(t)
	tracer := collector.Tracer(t)
	f := withConductors(t, relaying, func(c *Config) { c.Tracer = tracer })
	f.action("web", pairs("annotations", `{"web-export":true}`))
	f.ok(createAPI, routeTo("/shop /cart POST web"))
	f.action("fail")
	f.sequence("inner", "echo", "echo")
	f.sequence("outer", "inner", "fail", "echo")
	f.ok("PUT triggers/tick", "{}")
	f.ok("PUT rules/a", `{"trigger":"/_/tick","action":"/_/inner"}`)
	f.ok("PUT rules/b", `{"trigger":"/_/tick","action":"/_/inner"}`)

	const inner = "guest/inner(guest/echo, guest/echo)"
	calls := []struct{ line, caller, want string }{
		{"POST actions/echo?blocking=true", "0000000000000001", "guest/echo"},
		{"POST actions/echo", "0000000000000002", "guest/echo"},
		{"POST /api/v1/web/guest/default/web.json", "0000000000000003", "guest/web"},
		{"POST actions/outer?blocking=true", "0000000000000004", "guest/outer!(" + inner + ", guest/fail!)"},
		{"POST triggers/tick", "0000000000000005", "guest/tick(" + inner + ", " + inner + ")"},
		{"POST actions/missing", "0000000000000006", ""},
		{"POST /api/guest/shop/cart", "0000000000000007", "guest/web"},
		{"POST actions/relay?blocking=true", "0000000000000008", "guest/relay(guest/relay, " + inner + ", guest/relay)"},
		// This header is malformed, so the trigger begins a trace.
		{"POST triggers/tick", "", "guest/tick(" + inner + ", " + inner + ")"},
	}
	ids := map[string]string{}
	for _, c := range calls {
		got := f.send(c.line, `{"value":"a secret","first":{"action":"inner"}}`, "Content-Type", "application/json", "traceparent", "00-"+trace+"-"+c.caller+"-01")
		if ids[c.caller] = got.Header().Get(activationHeader); (got.Code == http.StatusNotFound) != (c.want == "") {
			t.Errorf("%s: %d %s", c.line, got.Code, got.Body)
		}
	}
	f.take()
	tracer.Close()
	for _, c := range calls {
		same(t, "the spans of "+c.line, collector.Tree(c.caller), c.want)
		for _, span := range collector.Under(c.caller) {
			same(t, "the activation of "+c.line, span.Attributes["faas.invocation_id"], ids[c.caller])
			same(t, "whether it has joined", span.Trace == trace, c.caller != "")
		}
	}
	same(t, "whether a parameter or a key has left", collector.Saw("a secret") || collector.Saw(f.key), false)
}

func TestAnAlarmBeginsATraceOfItsOwn(t *testing.T) {
	collector := tracingtest.Start(t)
	tracer := collector.Tracer(t)
	f := open(t, func(c *Config) { c.Tracer = tracer })
	f.schedule("alarm", "tick", `"cron":"0 0 1 jan *"`)
	must(0, f.fireAlarm(must(parseName("guest/tick"))))
	f.take()
	tracer.Close()
	same(t, "the traces", collector.Tree(""), "whisk.system/alarms/alarm, guest/tick(guest/a)")
}
