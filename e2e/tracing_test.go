package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"fireworks/invoker/tracing/tracingtest"
)

func TestActivationsJoinTheCallersTraceWithTheirPhases(t *testing.T) {
	const caller = "00f067aa0ba902b7"
	collector := tracingtest.Start(t)
	// With this delay, only the server's exit sends the spans.
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	s := serve(t, "--otlp-endpoint", collector.URL)
	s.deploy(t, "nap", action{kind: node, code: `function main(p) { console.log(p.word); return new Promise(done => setTimeout(done, 300, p)) }`}).snapshotted()
	s.deploy(t, "throws", action{kind: node, code: `function main(p) { throw new Error(p.word) }`, annotations: unsnapshotted})
	status, _ := s.call("PUT", "actions/steps", object{"exec": object{"kind": "sequence", "components": []string{"/_/nap", "/_/nap", "/_/throws"}}})
	equal(t, "the status of the sequence's creation", status, http.StatusOK)
	steps := deployed{s, t, "steps"}

	request := must(http.NewRequest("POST", s.url+"/api/v1/namespaces/_/actions/steps", strings.NewReader(`{"word":"a secret"}`)))
	user, password, _ := strings.Cut(s.key, ":")
	request.SetBasicAuth(user, password)
	request.Header.Set("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-"+caller+"-01")
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	var ids []string
	eventually(t, "the sequence has ended", func() bool {
		status, body := s.call("GET", "activations/"+response.Header.Get("X-Openwhisk-Activation-Id"), nil)
		var r record
		ended := status == http.StatusOK && json.Unmarshal(body, &r) == nil
		ids = r.Logs
		return ended
	})
	first := steps.await(ids[0])
	for _, name := range []string{"steps", "nap", "throws"} {
		s.call("DELETE", "actions/"+name, nil)
	}
	s.stop()

	equal(t, "the trace", collector.Tree(caller), "guest/steps!(guest/nap(prepare, wait, start restore, enter, run), "+
		"guest/nap(prepare, wait, start hot, enter, run), guest/throws!(prepare, wait, start cold, load, enter, run))")
	if t.Failed() {
		return
	}
	span := collector.Under(collector.Under(caller)[0].ID)[0]
	run := collector.Under(span.ID)[4]
	equal(t, "the first step's activation and VM", []string{span.Attributes["faas.invocation_id"], span.Attributes["fireworks.vm"]}, []string{ids[0], first.VM})
	// The record has the same time, to a tenth of a millisecond.
	if before := run.Start.Sub(span.Start); (before-time.Duration(first.StartMs*1e6)).Abs() > time.Millisecond || run.End.Sub(run.Start) < 290*time.Millisecond {
		t.Errorf("main began after %v and ran for %v, and the record says that it began after %v ms", before, run.End.Sub(run.Start), first.StartMs)
	}
	equal(t, "whether a parameter or the key has left", collector.Saw("a secret") || collector.Saw(password), false)
}
