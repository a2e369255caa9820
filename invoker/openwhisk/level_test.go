package openwhisk

import (
	"testing"
	"time"

	"fireworks/internal/whisk"
)

func TestARecordIsStoredByItsLevelUnlessTheCallerOrItsNamespaceSaysOtherwise(t *testing.T) {
	for _, c := range []struct {
		level   string
		changes []string
		// want has a letter for each status, from success on.
		want string
	}{
		{"STORE_ALWAYS", nil, "yyyy"},
		{" store_failures ", nil, "-yyy"},
		{"STORE_FAILURES_NOT_APPLICATION_ERRORS", nil, "--yy"},
		{"STORE_FAILURES", []string{`"blocking":true`, `"blocking":false`}, "yyyy"},
		{"STORE_FAILURES", []string{`["t",1]`, `["t",1,true]`}, "yyyy"},
		{"STORE_FAILURES", []string{`["t",1]`, `["t",1,false,["p",1]]`}, "-yyy"},
		{"STORE_ALWAYS", []string{`["t",1]`, `["t",1,true]`, `"limits":{}`, `"limits":{"storeActivations":false}`}, "----"},
		{"STORE_ALWAYS", []string{`{"name":"guest"}`, `{"name":"stopped"}`}, "----"},
	} {
		f := newFixture()
		f.node.blocked.names.Store(&map[string]bool{"stopped": true})
		if err := f.node.config.BlockingLevel.Set(c.level); err != nil {
			t.Fatal(err)
		}
		m, _ := f.node.activate(t.Context(), []byte(changed(usualMessage, c.changes...)), time.Now(), func() {})
		for status, letter := range c.want {
			if got := f.node.config.stores(m, whisk.Status(status)); got != (letter == 'y') {
				t.Errorf("%s with %q: status %d is stored: %v", c.level, c.changes, status, got)
			}
		}
	}
	if new(StoreLevel).Set("never") == nil {
		t.Error("an unknown level was taken")
	}
}
