package systems

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/workloads"
)

func TestAStockClusterGetsItsOwnKindAndAWaitForItsLimitIsNotTimed(t *testing.T) {
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Exec struct{ Kind string } }
		_ = json.NewDecoder(r.Body).Decode(&body)
		if seen = append(seen, r.Method+body.Exec.Kind); len(seen) == 2 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{"response": {"success": true, "result": {}}, "annotations": [{"key": "initTime", "value": 30}]}`)
	}))
	defer server.Close()
	client, err := api.New(server.URL, "user:key", false)
	if err != nil {
		t.Fatal(err)
	}
	client.Kinds = []string{"nodejs:14", "python:3"}
	trial, _ := (&OpenWhisk{Client: client}).justCreated(t.Context(), workloads.PythonNoop())
	began := time.Now()
	answers, end, err := trial(t.Context(), 0)
	if err != nil || end() != nil {
		t.Fatal(err)
	}
	if untimed := time.Since(began) - answers[0].Total; untimed < throttlePause || answers[0].Start != "cold" {
		t.Errorf("got %+v, with %v not timed", answers[0], untimed)
	}
	if want := []string{"PUTpython:3", "POST", "POST", "DELETE"}; !slices.Equal(seen, want) {
		t.Errorf("the requests were %v", seen)
	}
}
