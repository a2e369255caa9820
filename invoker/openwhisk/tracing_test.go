package openwhisk

import (
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/tracing/tracingtest"
)

func TestAnActivationJoinsTheControllersTrace(t *testing.T) {
	const ids = `"X-B3-TraceId":"5d1c7f0e9b3a2c48","X-B3-ParentSpanId":"5d1c7f0e9b3a2c48","X-B3-SpanId":"a2fb4a1d1a96d312"`
	for _, c := range []struct{ context, parent, want string }{
		{`{` + ids + `,"X-B3-Sampled":"1"}`, "a2fb4a1d1a96d312", "guest/a"},
		{`{` + ids + `,"X-B3-Sampled":"0"}`, "a2fb4a1d1a96d312", ""},
		{`null`, "", "guest/a"}, {`{}`, "", "guest/a"}, {`{"X-B3-TraceId":7}`, "", "guest/a"}, {`[]`, "", "guest/a"},
	} {
		f, collector := newFixture(), tracingtest.Start(t)
		f.node.config.Tracer = collector.Tracer(t)
		sent := changed(usualMessage, `"blocking"`, `"traceContext":`+c.context+`,"blocking"`)
		_, a := f.node.activate(t.Context(), []byte(sent), time.Now(), func() {})
		f.node.config.Tracer.Close()
		if got := collector.Tree(c.parent); got != c.want || a.Response.Status != whisk.Success || collector.Saw("guest/a") != (c.want != "") {
			t.Errorf("%s gave the spans %q and %s", c.context, got, a.Response.Result)
		}
		for _, span := range collector.Under(c.parent) {
			if c.parent != "" && span.Trace != "00000000000000005d1c7f0e9b3a2c48" || span.Attributes["openwhisk.transaction_id"] != "t" {
				t.Errorf("%s gave %+v", c.context, span)
			}
		}
	}
}

func TestARefusedActivationHasASpanThatHasFailed(t *testing.T) {
	f, collector := newFixture(), tracingtest.Start(t)
	f.node.config.Tracer = collector.Tracer(t)
	f.node.activate(t.Context(), []byte(changed(usualMessage, `"limits":{}`, `"limits":{"minActionMemory":9999}`)), time.Now(), func() {})
	f.node.config.Tracer.Close()
	if got := collector.Tree(""); got != "guest/a!" || len(f.invoked) > 0 {
		t.Errorf("the spans are %q, after %d calls", got, len(f.invoked))
	}
}
