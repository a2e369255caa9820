package openwhisk

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestTheHighestLimitsAreTheControllers(t *testing.T) {
	for answer, want := range map[string][2]int{
		`{"limits":{"max_action_duration":3600000,"max_action_memory":2147483648}}`: {3_600_000, 2048},
		`{"limits":{}}`: {300_000, 512}, `<html>`: {300_000, 512},
	} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }))
		got, err := ReadHighestLimits(t.Context(), api.Client(), api.URL)
		if api.Close(); [2]int{got.TimeoutMs, got.MemoryMB} != want || (err != nil) != (answer == "<html>") {
			t.Errorf("%s gave %+v and %v", answer, got, err)
		}
	}
}
