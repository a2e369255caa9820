package invoker

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/snapshotter"
)

func FuzzAnyReplyBecomesARecordThatBlamesOnlyTheAction(f *testing.F) {
	f.Add("result", `{"logBytes":4}`, []byte("a\nb\n{}"), int64(1))
	f.Add("result", `{"dropped":2000000}`, []byte(`{"error":"\xff`), int64(-1))
	f.Add("result", `{}`, []byte(" "), int64(1<<62))
	f.Add("result", `{"logBytes":200}`, []byte(strings.Repeat("\n", 200)+"[\"\xff\"]"), int64(0))
	f.Add("hypercall", `{"fault":"timeout","error":"%s"}`, []byte{}, int64(0))
	f.Add("result", `{"refused":true}`, []byte("{\"error\":\"\xff\"}"), int64(0))
	f.Fuzz(func(t *testing.T, kind, header string, body []byte, ns int64) {
		reply := &wire.Message{Type: wire.Type(kind), Body: body, Ns: ns}
		// The channel has checked these.
		if json.Unmarshal([]byte(header), reply) != nil || uint(reply.LogBytes) > uint(len(body)) || uint64(reply.Dropped) >= 1<<32 {
			return
		}
		o := &outcome{job: &job{spec: &snapshotter.Spec{ResultLimit: whisk.MaxPayload}}, report: Report{VM: "any"}}
		o.job.Action, o.job.Received, o.job.spec.Limits.LogsMB = &whisk.Action{}, time.Now(), 1
		o.ran(o.job.Received, rpc.ReplyTo(rpc.Run{}, reply), nil)
		r := record(o.job.Request, o)
		text, err := whisk.Marshal(r)
		if err != nil || !utf8.Valid(text) || r.Response.Status == whisk.InternalError || !strings.ContainsRune("{[", rune(r.Response.Result[0])) {
			t.Errorf("%v: %q", err, text)
		}
		if r.Start < o.job.Received.UnixMilli() || r.Duration < 0 || len(r.Logs) > reply.LogBytes/32+3 || strings.Contains(strings.Join(r.Logs, ""), "\n") {
			t.Errorf("%s", text)
		}
	})
}
