package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/inspect"
)

// explained runs explain --json, and wants that exit status.
func explained(t *testing.T, status int, args ...string) (e inspect.Explanation) {
	t.Helper()
	c := newCommand(t, append([]string{"explain", "--json"}, args...)...)
	if _ = c.Run(); c.ProcessState.ExitCode() != status || json.Unmarshal([]byte(c.stdout.String()), &e) != nil {
		t.Fatalf("explain %v ended with %v, and printed:\n%s%s", args, c.ProcessState, &c.stdout, &c.stderr)
	}
	return e
}

func activityIn(t *testing.T, dir string) (activity invoker.Activity) {
	t.Helper()
	check(t, json.Unmarshal([]byte(succeeds(t, "ps", "--json", "--data-dir", dir).stdout.String()), &activity))
	return activity
}

// watching starts a command that goes on until the test ends, and that Ctrl-C must then end without a complaint.
func watching(t *testing.T, args ...string) *command {
	c := newCommand(t, args...)
	check(t, c.Start())
	eventually(t, args[0]+" has begun", func() bool { return c.stdout.String()+c.stderr.String() != "" })
	t.Cleanup(func() {
		_ = c.Process.Signal(syscall.SIGINT)
		if err := c.Wait(); err != nil {
			t.Errorf("%s ended with %v: %s", args[0], err, &c.stderr)
		}
	})
	return c
}

func (c *command) awaitOutput(t *testing.T, text string) {
	t.Helper()
	eventually(t, "it has printed "+text, func() bool { return strings.Contains(c.stdout.String(), text) })
}

// newGate returns a URL that answers once open has been called.
func newGate(t *testing.T) (url string, open func()) {
	path, opened := "/"+whisk.NewID(), make(chan struct{})
	open = sync.OnceFunc(func() { close(opened) })
	t.Cleanup(open)
	world.Web.HandleFunc(path, func(http.ResponseWriter, *http.Request) { <-opened })
	return "http://" + testbed.PublicIP + ":" + testbed.WebPort + path, open
}

const talker = `function total(n) { let sum = 0; for (let i = 0; i < n; i++) sum += i % 7; return sum }
console.log('loading')
async function main({gate}) {
	console.log('before \x1b[2J')
	await new Promise((resolve) => require('http').get(gate, {agent: false}, resolve))
	process.stderr.write('after, with no newline')
	return {total: total(3)}
}`

func TestExplainShowsAFailedImportBeforeAnyCallAndAfterARestart(t *testing.T) {
	s := serve(t)
	secret := []object{{"key": "PASSWORD", "value": "hunter2-of-the-owner", "init": true}}
	s.deploy(t, "brokenPy", action{kind: python, parameters: secret, code: "import os\nprint(os.environ['PASSWORD'])\nimport absent\n"})
	s.deploy(t, "brokenJs", action{kind: node, code: "const one = 1\nconst absent = require('absent')\n"})
	status, _ := s.call("PUT", "actions/brokenSteps", object{"exec": object{"kind": "sequence", "components": []string{"/_/brokenJs", "/_/brokenPy"}}})
	equal(t, "the status of storing the sequence", status, http.StatusOK)
	want := []any{
		"index.js", 2, "Error: Cannot find module 'absent'",
		"__main__.py", 3, "ModuleNotFoundError: No module named 'absent'",
	}
	failures := func(e inspect.Explanation) (got []any) {
		for _, step := range e.Steps {
			if d := step.Diagnosis; d != nil {
				got = append(got, d.File, d.Line, d.Error)
			}
		}
		return got
	}
	eventually(t, "both have failed", func() bool { return len(failures(explained(t, 0, "brokenSteps"))) == len(want) })
	equal(t, "the failures", failures(explained(t, 0, "brokenSteps")), want)
	equal(t, "the state after another try", explained(t, 2, "/guest/brokenJs", "--wait").State, "failed")

	s.stop()
	newCommand(t, "explain", "brokenPy").refuses(t, "no fireworks standalone or fireworks invoker is running")
	contains(t, "the snapshots", succeeds(t, "snapshots").stdout.String(), "failed", "No module named 'absent'")
	equal(t, "whether the plain JSON has one without a folder", strings.Contains(succeeds(t, "snapshots", "--json").stdout.String(), "broken"), false)
	s = startServer(t)
	for _, name := range []string{"brokenSteps", "brokenPy", "brokenJs"} {
		defer s.call("DELETE", "actions/"+name, nil)
	}
	equal(t, "the failures after a restart", failures(explained(t, 0, "brokenSteps")), want)
	text := succeeds(t, "explain", "brokenPy").stdout.String()
	contains(t, "the explanation", text, "__main__.py, line 3", "import absent", "<PASSWORD>", "virtualenv/")
	equal(t, "whether it has the secret", strings.Contains(text, "hunter2"), false)
	newCommand(t, "explain", "nowhere").refuses(t, "there is no action /guest/nowhere")
}

func TestPsAndLogsShowAnActivationWhileItRuns(t *testing.T) {
	// That is room for one VM.
	s := serve(t, "--memory", "400")
	d := s.deploy(t, "talker", action{kind: node, code: talker, annotations: object{"fireworks-resue": false}})
	e := explained(t, 0, "talker", "--wait")
	equal(t, "the state, and what is not compiled", []any{e.State, e.Snapshot.NotCompiled[0]},
		[]any{"ready", object{"name": "total", "reason": "no call has spent enough time in it yet"}})

	gate, open := newGate(t)
	ps, first := watching(t, "ps", "--watch"), d.begin(object{"gate": gate})
	ps.awaitOutput(t, " busy ")
	// It comes to an activation that is running already.
	logs := watching(t, "logs", "talker")
	logs.awaitOutput(t, "guest/talker "+first+` stdout: before \x1b[2J`)
	second := d.begin(object{"gate": gate})
	ps.awaitOutput(t, second)
	activity := activityIn(t, dataDir)
	vm := activity.VMs[slices.IndexFunc(activity.VMs, func(vm invoker.VMStatus) bool { return vm.State == "busy" })]
	equal(t, "what runs, and what waits", []any{vm.Action, vm.Activations[0].ID, vm.MemoryBytes > 0, activity.Waiting[0].ID, activity.Waiting[0].For},
		[]any{"guest/talker", first, true, second, "memory"})
	open()

	records := []record{d.await(first), d.await(second)}
	logs.awaitOutput(t, second+" stderr: after, with no newline")
	equal(t, "the lines that were followed", strings.Count(logs.stdout.String(), "\n"), 4)
	equal(t, "the lines in the records", []int{len(records[0].Logs), len(records[1].Logs)}, []int{3, 2})
	equal(t, "the VM", records[0].VM, vm.ID)
	e = explained(t, 0, "guest/talker")
	equal(t, "the calls", fmt.Sprint(e.Calls[0].Start, e.Calls[1].Start, e.Calls[1].QueuedMs > 0), fmt.Sprint(invoker.Restore, invoker.Hot, true))
	contains(t, "the warning in the record", strings.Join(records[0].Warnings, ""), "'fireworks-resue'", "fireworks-reuse")
	equal(t, "the warnings in explain", e.Warnings, records[0].Warnings)
}

// seesInside checks explain and ps on an invoker that has just run the action.
func (m *member) seesInside(t *testing.T, name string) {
	t.Helper()
	e := explained(t, 0, name, "--wait", "--data-dir", m.dir)
	equal(t, "the state, and whether it has calls", []any{e.State, len(e.Calls) > 0}, []any{"ready", true})
	equal(t, "whether ps has its VM", slices.ContainsFunc(activityIn(t, m.dir).VMs, func(vm invoker.VMStatus) bool { return vm.Action == e.Action }), true)
}
