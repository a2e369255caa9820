package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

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
