package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

func TestTheClusterInvokerRunsImagesAndTheManifestsKinds(t *testing.T) {
	c := newCluster(t)
	manifest := must(whisk.Marshal(object{"runtimes": object{
		"java": []object{{"kind": "java:8", "image": pushed("java")}}, "php": []object{{"kind": "php:8.1", "image": pushed("php")}},
	}}))
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(manifest)) }))
	t.Cleanup(api.Close)
	m := c.join("images", append([]string{"--api-host", api.URL}, allowRegistries...)...)
	limits := whisk.DefaultLimits
	limits.TimeoutMs = 300_000
	for name, call := range map[string]struct {
		exec, params object
		want         string
	}{
		"static": {object{"kind": blackbox, "image": pushed("static")}, object{"body": `["bare"]`}, `["bare"]`},
		"shell":  {object{"kind": blackbox, "image": pushed("shell"), "code": "#!/bin/sh\necho \"[$1]\""}, object{"a": 1}, `[{"a":1}]`},
		"php":    {object{"kind": "php:8.1", "code": phpSource}, object{"terms": []int{3, 4}}, `"sum":7`},
		"java":   {object{"kind": "java:8", "code": builtJar("hello"), "main": "Hello", "binary": true}, object{"name": "Zoë"}, `"Hello Zoë!"`},
	} {
		revision := must(c.Store(name, "", "", object{"exec": call.exec, "limits": limits, "annotations": whisk.KeyValues{}.With("fireworks-snapshot", false)}))
		activation := c.invoke(m, name, revision, call.params)
		contains(t, "the result of "+name, activation.Response.Status.String()+string(activation.Response.Result), "success", call.want)
	}
	// A clone that has to start its server gets its parameters through Kafka too.
	revision := must(c.Store("restored", "", "", object{
		"exec": object{"kind": blackbox, "image": pushed("static")}, "annotations": whisk.KeyValues{}.With("fireworks-reuse", false),
	}))
	eventually(t, "a restore has answered", func() bool {
		activation := c.invoke(m, "restored", revision, object{"body": "[1]"})
		equal(t, "its result", activation.Response.Result, []int{1})
		return must(invoker.ReportOf(&activation)).Start == invoker.Restore
	})
	missing := c.invoke(m, "missing", must(c.Store("missing", "", "", object{"exec": object{"kind": blackbox, "image": registry + "/nothing"}})), nil)
	equal(t, "a missing image's status", missing.Response.Status, whisk.DeveloperError)
}
