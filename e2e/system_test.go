package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"fireworks/internal/whisk"
)

// exchange makes a request, and checks its status.
func (s *server) exchange(t *testing.T, want int, method, path string, body any) []byte {
	t.Helper()
	status, reply := s.call(method, path, body)
	if status != want {
		t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

func TestAnAlarmRunsAnotherNamespacesActionAndTheBuiltInOnes(t *testing.T) {
	owner := serve(t)
	namespace := "team-" + whisk.NewID()[:6]
	caller := &server{url: owner.url, key: strings.TrimSpace(succeeds(t, "namespace", "create", namespace).stdout.String())}
	owner.exchange(t, http.StatusOK, "PUT", "packages/lent?overwrite=true", object{"publish": true})
	t.Cleanup(func() { owner.call("DELETE", "packages/lent?force=true", nil) })
	const source = `let calls = 0
		function main({words}) { return {payload: [words, process.env.__OW_NAMESPACE, ++calls].join("\n")} }`
	owner.deploy(t, "lent/sign", action{kind: node, code: source}).answers(object{"words": "own"}, object{"payload": "own\nguest\n1"})

	caller.exchange(t, http.StatusOK, "PUT", "packages/borrowed", object{"binding": object{"namespace": "guest", "name": "lent"}})
	steps := []string{"/_/borrowed/sign", "/whisk.system/utils/split", "/whisk.system/utils/sort"}
	caller.exchange(t, http.StatusOK, "PUT", "actions/steps", object{"exec": object{"kind": "sequence", "components": steps}})
	caller.exchange(t, http.StatusOK, "PUT", "triggers/tick", object{})
	caller.exchange(t, http.StatusOK, "PUT", "rules/on-tick", object{"trigger": "/_/tick", "action": "/_/steps"})
	caller.exchange(t, http.StatusOK, "PUT", "packages/clock", object{"binding": object{"namespace": "whisk.system", "name": "alarms"}})
	const feed = "actions/clock/alarm?blocking=true&result=true"
	caller.exchange(t, http.StatusOK, "POST", feed, object{
		"lifecycleEvent": "CREATE", "triggerName": "/_/tick", "cron": "* * * * * *", "timezone": "Asia/Tokyo", "maxTriggers": 1,
		"trigger_payload": object{"words": "zebra\napple"},
	})

	var records []record
	eventually(t, "the sequence has run", func() bool {
		must(0, json.Unmarshal(caller.exchange(t, http.StatusOK, "GET", "activations?name=steps&docs=true", nil), &records))
		return len(records) > 0
	})
	// The count of 1 shows that the caller has not been given the owner's VM.
	equal(t, "its result", result[json.RawMessage](t, records[0]), object{"lines": []string{"1", "apple", namespace, "zebra"}, "length": 4})
	read := caller.exchange(t, http.StatusOK, "POST", feed, object{"lifecycleEvent": "READ", "triggerName": "/_/tick"})
	contains(t, "the alarm", string(read), `"active":false`, "max triggers")

	owner.exchange(t, http.StatusOK, "PUT", "packages/lent?overwrite=true", object{"publish": false})
	caller.exchange(t, http.StatusForbidden, "POST", "actions/steps", object{})
}

func TestAlarmsAndRoutesOutlastARestart(t *testing.T) {
	first := serve(t)
	namespace := "team-" + whisk.NewID()[:6]
	s := &server{url: first.url, key: strings.TrimSpace(succeeds(t, "namespace", "create", namespace).stdout.String())}
	s.exchange(t, http.StatusOK, "PUT", "actions/noted", object{
		"exec":        object{"kind": node, "code": `function main({feed = "route"}) { return {body: feed} }`},
		"annotations": []object{{"key": "web-export", "value": true}, {"key": "fireworks-snapshot", "value": false}},
	})
	s.manageAPIs(t, "POST", "createApi.http?responsetype=text", object{"apidoc": object{
		"gatewayBasePath": "/kept", "gatewayPath": "/route", "gatewayMethod": "GET", "action": object{"namespace": "_", "name": "noted"},
	}})
	s.exchange(t, http.StatusOK, "PUT", "packages/clock", object{"binding": object{"namespace": "whisk.system", "name": "alarms"}})
	dateOf := map[string]string{"once": "date", "interval": "startDate"}
	for feed, params := range map[string]object{"once": {"deleteAfterFire": "rules"}, "interval": {"minutes": 600}} {
		s.exchange(t, http.StatusOK, "PUT", "triggers/"+feed, object{})
		s.exchange(t, http.StatusOK, "PUT", "rules/on-"+feed, object{"trigger": "/_/" + feed, "action": "/_/noted"})
		maps.Copy(params, object{"lifecycleEvent": "CREATE", "triggerName": feed, "trigger_payload": object{"feed": feed}, dateOf[feed]: "9999-01-01"})
		s.exchange(t, http.StatusOK, "POST", "actions/clock/"+feed+"?blocking=true", params)
	}
	first.stop()

	s.url = startServer(t).url
	for feed, date := range dateOf {
		// On a busy machine the date can be past by the time that it arrives.
		eventually(t, feed+" is brought forward", func() bool {
			status, _ := s.call("POST", "actions/clock/"+feed+"?blocking=true", object{
				"lifecycleEvent": "UPDATE", "triggerName": feed, date: time.Now().Add(time.Second).UnixMilli(),
			})
			return status == http.StatusOK
		})
	}
	var records []record
	eventually(t, "both have fired", func() bool {
		must(0, json.Unmarshal(s.exchange(t, http.StatusOK, "GET", "activations?name=noted&docs=true", nil), &records))
		return len(records) >= 2
	})
	var fired []string
	for _, r := range records {
		fired = append(fired, result[struct{ Body string }](t, r).Body)
	}
	equal(t, "the payloads", slices.Sorted(slices.Values(fired)), []string{"interval", "once"})
	eventually(t, "the trigger of once has gone", func() bool {
		status, _ := s.call("GET", "triggers/once", nil)
		return status == http.StatusNotFound
	})
	s.exchange(t, http.StatusOK, "DELETE", "triggers/interval", nil)
	status, body := fetchPage(http.DefaultClient, s.url+"/api/"+namespace+"/kept/route")
	equal(t, "the route's answer", []any{status, body}, []any{http.StatusOK, "route"})
}
