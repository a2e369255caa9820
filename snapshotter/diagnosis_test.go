package snapshotter

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

func failedLoad(message string, printed ...string) *LoadError {
	reply := rpc.Failed{Error: "Initialization has failed due to: " + message}
	for _, line := range printed {
		reply.Logs = append(reply.Logs, wire.LogPrefix("stderr")+line+"\n"...)
	}
	return &LoadError{reply}
}

func TestADiagnosisNamesTheErrorAndTheActionsOwnLine(t *testing.T) {
	for want, failure := range map[string]error{
		"KeyError: 'x' at lib/a.py:7, 4 lines": failedLoad("KeyError: 'x'", "Traceback (most recent call last):",
			`  File "/action/__main__.py", line 2, in <module>`, `  File "/action/lib/a.py", line 7, in <module>`,
			`  File "/action/virtualenv/lib/python3.11/site-packages/b.py", line 90, in get`),
		"SyntaxError: invalid syntax at __main__.py:3, 0 lines": failedLoad("SyntaxError: invalid syntax (/action/__main__.py, line 3)"),
		"TypeError: no at my file.js:4, 2 lines": failedLoad("TypeError: no\n    at f (/action/node_modules/p/i.js:1:2)\n    at /action/my file.js:4:9\n" +
			"    at Module._compile (node:internal/modules/cjs/loader:1:1)\n    at load (/opt/fireworks/runtimes/node/loader.js:1:1)"),
		"SyntaxError: Unexpected token at index.js:2, 4 lines": failedLoad("/action/index.js:2\nlet = ;\n      ^\n\nSyntaxError: Unexpected token"),
		"no main at :0, 0 lines":                               failedLoad("no main", "Error during initialization: no main"),
		"it ran out of time at :0, 0 lines":                    &LoadError{rpc.Faulted(wire.FaultTimeout)},
	} {
		d := diagnose(&Spec{}, failure)
		if got := fmt.Sprintf("%s at %s:%d, %d lines", d.Error, d.File, d.Line, len(d.Detail)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnErrorThatTheActionHandledIsNotTakenForTheCause(t *testing.T) {
	printed := []string{"Traceback (most recent call last):", `  File "/action/__main__.py", line 2, in <module>`, "KeyError: 'optional'"}
	lacksEntry, timedOut := failedLoad("the entry point 'main' is not defined in __main__.py", printed...), rpc.Faulted(wire.FaultTimeout)
	timedOut.Logs = lacksEntry.Reply.Logs
	for _, failure := range []error{lacksEntry, &LoadError{timedOut}} {
		if d := diagnose(&Spec{}, failure); d.File != "" || d.Line != 0 || len(d.Detail) != len(printed) {
			t.Errorf("%+v", d)
		}
	}
}

func TestADiagnosisQuotesNoParameter(t *testing.T) {
	spec := &Spec{
		Env: map[string]string{
			"URL": "postgres://me:s3cret%21one@db/x", "PEM": "s3cret line\ns3cret \"too\"", "CONFIG": `{"a":["s3cret three"]}`, "N": "1",
			"__OW_API_KEY": "id:s3cretkey", "__OW_NAMESPACE": "guest",
		},
		Warmup: []json.RawMessage{[]byte(`{"token":{"is":"s3cret/five"}}`)},
	}
	// The last is cut off at the limit on a line's length.
	d := diagnose(spec, failedLoad("1 of guest: postgres://me:s3cret%21one@db/x", "s3cret!one", "s3cret line", `s3cret "too"`, `s3cret line\ns3cret \"too\"`,
		"s3cret three", "s3cretkey", "?t=s3cret%2Ffive", strings.Repeat(".", maxText-7)+"s3cret/five"))
	if text := fmt.Sprint(d); strings.Contains(text, "s3c") || d.Error != "1 of guest: <URL>" || len(d.Detail) != 7 {
		t.Error(text)
	}
}
