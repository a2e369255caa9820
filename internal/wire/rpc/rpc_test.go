package rpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	"fireworks/internal/wire"
)

func TestEachCommandHasTheFrameThatAgentsRead(t *testing.T) {
	body, profile := []byte("body"), []wire.ProfileEntry{{Function: "f", Signature: "i"}}
	wake := Wake{Entropy: body, Now: time.Unix(0, 7)}
	load := Load{Code: io.NewSectionReader(bytes.NewReader(body), 0, 4), Archive: true, Main: "m", Env: map[string]string{"a": "b"}, MemoryBytes: 1, Concurrency: 2, Timeout: time.Second, LogLimit: 3}
	const program, limits = `{"archive":true,"main":"m","env":{"a":"b"},"memoryBytes":1,"concurrency":2,`, `"timeoutMs":1000,"logLimit":3}`
	for _, c := range []struct {
		command      Command
		kind         wire.Type
		ns           int64
		header, body string
	}{
		{wake, "wake", 7, "", "body"},
		{Probe(wake), "wake", 7, `{"probe":true}`, "body"},
		{load, "load", 0, program + limits, "body"},
		{Prepare{Action: load, Profile: profile}, "load", 0, program + `"snapshot":true,` + limits, "body"},
		{Prepare{Action: load, Warmup: []json.RawMessage{[]byte("{}")}, AcceptsSharing: true, JIT: true, Profile: profile}, "load", 0,
			program + `"snapshot":true,"warmup":[{}],"acceptsSharing":true,"jit":true,"profile":[{"function":"f","signature":"i"}],` + limits, "body"},
		{Annotate{Action: load}, "annotate", 0, program + `"jit":false,` + limits, "body"},
		{Run{Inline(body), 7}, "run", 7, "", "body"},
		{Run{KafkaKey(body), 7}, "run-kafka", 7, "", "body"},
		{Run{KcatKey(body), 7}, "run-kcat", 7, "", "body"},
		{Freeze{}, "freeze", 0, "", ""},
		{Detach{}, "detach", 0, "", ""},
	} {
		want := append(wire.AppendPrefix(nil, c.kind, 0, c.ns, len(c.header), len(c.body)), c.header+c.body...)
		var got bytes.Buffer
		if err := wire.Write(&got, c.command.Message()); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%T gave %q and %v, want %q", c.command, &got, err, want)
		}
	}
}

func TestAReplyOfTheWrongTypeIsAFailureInTheGuestsWords(t *testing.T) {
	requests := map[wire.Type]Request{
		wire.Alive: Probe{}, wire.Loaded: Load{}, wire.Hypercall: Prepare{}, wire.Annotated: Annotate{}, wire.Result: Run{}, wire.Frozen: Freeze{},
	}
	for wanted, request := range requests {
		for sent := range requests {
			for _, text := range []string{"", "thrown"} {
				reply := ReplyTo(request, &wire.Message{Type: sent, Error: text, Fault: wire.FaultMemory, LogBytes: 2, Body: []byte("a\nb")})
				failed, isFailed := reply.(Failed)
				if isFailed != (sent != wanted || sent == wire.Result && text != "") || isFailed && failed.Error != text ||
					fmt.Sprintf("%s%s", reply.Common().Logs, reply.Common().Fault) != "a\nmemory" {
					t.Errorf("%s with error %q answered %T as %#v", sent, text, request, reply)
				}
			}
		}
	}
}
