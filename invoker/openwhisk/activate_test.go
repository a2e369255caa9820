package openwhisk

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"fireworks/internal/whisk"
)

func TestNamesAndIDsStayTextInURLsFilesAndTheLog(t *testing.T) {
	const odd = "../a b+c?d=e#f%2F\"\n\x1b"
	quoted := string(encode(odd))
	f := newFixture()
	f.node.records.spool = t.TempDir()
	sent := changed(usualMessage, `"guest"`, quoted, `"a"`, quoted, `"id"`, quoted, `{"n":1}`, `{"n":"a parameter"}`)
	_, a := f.node.activate(t.Context(), []byte(sent), time.Now(), func() {})
	f.checkAsked(t, "actions")
	fetched := f.asked[0]

	f.asked = nil
	f.node.records.keep(a)(t.Context())
	f.checkAsked(t, "activations")
	if fetched.Path != "/actions/"+odd+"/"+odd || f.asked[0].Path != "/activations/"+odd+"/"+odd {
		t.Errorf("it read %s and wrote %s", fetched, f.asked[0])
	}
	// A spool file named by the ID would have failed, in a second line.
	var line struct{ Activation, Namespace string }
	if err := json.Unmarshal(f.log.Bytes(), &line); err != nil || line.Activation != odd || line.Namespace != odd ||
		bytes.Contains(f.log.Bytes(), []byte("a parameter")) || bytes.Contains(f.log.Bytes(), []byte("answer")) {
		t.Errorf("the log is %s", &f.log)
	}
}

func TestAResultPastAControllersLimitsGetsAReadableAckAndTheNextWorks(t *testing.T) {
	const controllersDepth = 1000
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	f := newFixture()
	for _, c := range []struct {
		result string
		status whisk.Status
	}{
		{nested(maxDepth + 1), whisk.DeveloperError}, {nested(10_000), whisk.DeveloperError}, {nested(500_000), whisk.DeveloperError},
		{`[1` + strings.Repeat("0", maxNumber) + `]`, whisk.DeveloperError}, {nested(maxDepth), whisk.Success},
	} {
		f.result = c.result
		m, a := f.node.activate(t.Context(), []byte(usualMessage), time.Now(), func() {})
		if a.Response.Status != c.status {
			t.Errorf("%d bytes gave %v", len(c.result), a.Response.Status)
		}
		for _, text := range [][]byte{ack{Transid: m.Transid}.withResult(*a, maxMessage), encode(recordDoc{Activation: *a}), f.node.event(m, a)} {
			if depth, number := whisk.Extent(text); depth > controllersDepth || number > maxNumber || !json.Valid(text) {
				t.Errorf("a controller could not read %.100s", text)
			}
		}
	}
}

func TestLogsThatAreTooLargeShrinkEvenInOneLine(t *testing.T) {
	line := strings.Repeat("é", leastLogs)
	if got := shortened([]string{line}); len(got) != 2 || got[0] != line[:1364] || !strings.Contains(got[1], "truncated") {
		t.Errorf("got %q", got)
	}
}
