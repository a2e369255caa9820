package openwhisk

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

func FuzzAMessageIsDroppedOrGetsOneRecordAndAnAck(f *testing.F) {
	for _, pairs := range [][]string{
		{}, {`}}`, ``}, {`"id"`, `""`}, {`["t",1]`, `{}`}, {`true`, `"yes"`}, {`{"n":1}`, `null`}, {`"t"`, `"` + healthTransaction + `"`},
		{`"guest"`, `"../_users?x=#\n+"`, `"id"`, `"/%2F\u001b"`}, {`"0"`, `"0 ../x"`}, {`"0"`, `"` + strings.Repeat("0", 250) + `"`},
		{`{"n":1}`, `{"n":"AAAA"},"lockedArgs":{"n":"aes-128"},"initArgs":["n"],"cause":"c"`},
		{`{}`, `{"maxPayloadSize":"3 B","truncationSize":"1 GB","minActionLogs":1}`}, {`{}`, `{"maxActionMemory":1}`},
		{`{}`, `{"maxPayloadSize":"8589934592 GB"}`}, {`{}`, `{"maxPayloadSize":"1 B","truncationSize":"8589934592 GB"}`},
	} {
		f.Add([]byte(changed(usualMessage, pairs...)))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		x := newFixture()
		m, a := x.node.activate(t.Context(), text, time.Now(), func() {})
		x.checkAsked(t, "actions")
		if lines := bytes.Count(x.log.Bytes(), []byte("\n")); lines < 1 || lines > 2 {
			t.Errorf("it logged %s", &x.log)
		}
		if a == nil {
			if len(x.invoked) > 0 {
				t.Error("an activation ran, and has no record")
			}
			return
		}
		if len(x.invoked) > 1 || a.ID != m.ActivationID || a.Namespace != m.User.Namespace.Name || !json.Valid(a.Response.Result) {
			t.Errorf("%d activations gave %+v", len(x.invoked), a)
		}
		if len(x.invoked) == 0 && a.Response.Status == whisk.Success {
			t.Error("nothing ran, and it succeeded")
		}
		const inTopics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
		if controller := m.RootControllerIndex.AsString; strings.Trim(controller, inTopics) != "" || len(controller) > 249 {
			t.Errorf("its ack would go to the topic completed%s", controller)
		}
		var sent struct{ Transid json.RawMessage }
		if err := json.Unmarshal(ack{Transid: m.Transid}.withResult(*a, maxMessage), &sent); err != nil || !bytes.Equal(sent.Transid, encode(m.Transid)) {
			t.Errorf("the ack has the transaction %s, %v", sent.Transid, err)
		}
		if event := x.node.event(m, a); !json.Valid(event) {
			t.Errorf("the event is %s", event)
		}
	})
}

func FuzzADocumentGivesItsOwnCodeOrAnError(f *testing.F) {
	for _, code := range []string{
		`"x()"`, `" UEsDBA==\n"`, `null`, `7`, `{"attachmentName":"mem:Pz8-"}`, `{"attachmentName":"mem:!"}`, `{"attachmentName":"s3:x"}`,
		`{"attachmentName":"couch:a/b?c#d+"}`, `{"attachmentName":".."}`, `{"attachmentName":"couch:"}`, `{"attachmentName":"couch:../../_users"}`,
		`""},"limits":{"memory":-1},"annotations":[{"key":"fireworks-reuse"}],"parameters":[{"key":"k","value":"AA","encryption":"aes-256"}],"x":{"y":0`,
	} {
		f.Add(changed(usualDocument, `"x()"`, code))
	}
	aliases, err := kinds.NewTable(nil, nil, kinds.Stock)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		x := newFixture()
		x.document = text
		action, err := x.node.catalog.fetchOnce(t.Context(), "guest/a")
		x.checkAsked(t, "actions")
		if doc, err := parseDocument([]byte(text)); err == nil && new(Database).judge(t.Context(), doc, aliases, 1, nil).Problem == nil && action == nil && doc.executable() {
			t.Error("the survey passes an action that cannot be fetched")
		}
		if err != nil {
			return
		}
		doc, _ := parseDocument([]byte(text))
		var inline string
		var stored struct{ AttachmentName string }
		switch code := action.Code; {
		case code.Digest != whisk.NewCode(code.Bytes, code.Archive).Digest || action.Kind == "" || action.Kind == "sequence":
			t.Errorf("got %+v", action)
		case doc.Exec.Code == nil || json.Unmarshal(doc.Exec.Code, &inline) == nil:
			if len(x.asked) > 1 || !code.Archive && string(code.Bytes) != inline {
				t.Errorf("%q became %q", inline, code.Bytes)
			}
		case json.Unmarshal(doc.Exec.Code, &stored) != nil || !strings.HasPrefix(stored.AttachmentName, "mem:"):
			name := strings.TrimPrefix(stored.AttachmentName, "couch:")
			if last := x.asked[len(x.asked)-1]; last.Path != "/actions/"+doc.ID+"/"+name || last.Query().Get("rev") != doc.Rev || string(code.Bytes) != text {
				t.Errorf("the attachment %q was sought at %s", name, last)
			}
		}
	})
}
