package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"fireworks/internal/whisk"
)

// manageAPIs sends what `wsk api` does.
func (s *server) manageAPIs(t *testing.T, method, path string, body any) []byte {
	t.Helper()
	request := must(http.NewRequest(method, s.url+"/api/v1/web/whisk.system/apimgmt/"+path, bytes.NewReader(must(whisk.Marshal(body)))))
	user, password, _ := strings.Cut(s.key, ":")
	request.SetBasicAuth(user, password)
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	text := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %d %s", path, response.StatusCode, text)
	}
	return text
}

func TestAnAPIRouteLeadsToAConductorThatCallsOtherActions(t *testing.T) {
	s := serve(t)
	double := s.deploy(t, "double", action{kind: "nodejs:default", annotations: object{"fireworks-snapshot": false}, code: `
		function main({ n }) { return Number.isFinite(n) ? { n: n * 2 } : { error: 'not a number' } }`})
	conductor := s.deploy(t, "past100", action{
		kind: "nodejs:default", annotations: object{"conductor": true, "web-export": true, "require-whisk-auth": "secret"}, code: `
		function main({ __ow_path = '', n = Number(__ow_path.split('/').pop()), rounds = 0, error }) {
			if (error) return { params: { statusCode: 422, body: error } }
			if (n > 100) return { params: { body: { n, rounds } } }
			return { action: 'double', params: { n }, state: { rounds: rounds + 1 } }
		}`,
	}).snapshotted()

	var whole struct {
		Logs     []string
		Response struct{ Result json.RawMessage }
	}
	id := conductor.begin(object{"n": 30})
	eventually(t, "the composition has ended", func() bool {
		status, body := s.call("GET", "activations/"+id, nil)
		return status == http.StatusOK && json.Unmarshal(body, &whole) == nil
	})
	equal(t, "the result", whole.Response.Result, json.RawMessage(`{"body":{"n":120,"rounds":2}}`))
	var starts []string
	for _, part := range whole.Logs {
		starts = append(starts, string(double.await(part).Start))
	}
	equal(t, "how the parts started", starts, []string{"restore", "cold", "hot", "hot", "hot"})

	var created struct{ GwAPIURL string }
	must(0, json.Unmarshal(s.manageAPIs(t, "POST", "createApi.http?responsetype=http", object{"apidoc": object{
		"gatewayBasePath": "/numbers", "gatewayPath": "/{n}", "gatewayMethod": "GET", "pathParameters": []object{{"name": "n", "in": "path"}},
		"action": object{"namespace": "_", "name": "past100", "secureKey": "secret"},
	}}), &created))
	answers := func(url string, status int, part string) {
		t.Helper()
		got, body := fetchPage(http.DefaultClient, url)
		equal(t, "the status of "+url, got, status)
		contains(t, "the answer of "+url, body, part)
	}
	answers(created.GwAPIURL+"/7", http.StatusOK, `{"n":112,"rounds":4}`)
	answers(created.GwAPIURL+"/seven", http.StatusUnprocessableEntity, "not a number")
	answers(s.url+"/api/v1/web/guest/default/past100/7", http.StatusUnauthorized, "Authentication")
	contains(t, "the list", string(s.manageAPIs(t, "GET", "getApi.http", object{})), created.GwAPIURL, `"action":"past100"`)
	s.manageAPIs(t, "DELETE", "deleteApi.http?basepath=/numbers", object{})
	answers(created.GwAPIURL+"/7", http.StatusNotFound, "does not exist")
}
