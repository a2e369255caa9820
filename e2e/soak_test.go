package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/rig"
)

const shortSoak = 200

var soakActivations = flag.Int("soak.activations", shortSoak, "how many activations the soak measures, after a warm-up of a tenth")

// A call is one activation of the soak, which a fault may be injected into.
type call struct {
	action, fault string
	// code runs in the guest, and want is in the error that it causes.
	code, want string
	// before runs on the host, and must cost no activation.
	before func(*soak)
}

var soakFaults = []call{
	{action: "python", fault: "exit", code: "import os; os._exit(1)", want: exitedUnexpectedly},
	{action: "python", fault: "memory", code: "kept = b'x' * (200 << 20)", want: "exhausted its memory"},
	{action: "python", fault: "killed agent", code: killAgent, want: exitedUnexpectedly},
	{action: "python", fault: "killed hypervisor", want: exitedUnexpectedly},
	{action: "impatient", fault: "loop", code: "while True: pass", want: "exceeded its time limits"},
	{action: "python", fault: "log flood", code: "for _ in range(300): print('x' * 5000)"},
	{action: "fresh-node", fault: "killed spare", before: (*soak).killSpare},
	{action: "fresh-python", fault: "damaged snapshot", before: (*soak).damageSnapshot},
}

// soakMix repeats. It has hot, concurrent, restored and cold starts in both languages.
var soakMix = slices.Concat(slices.Repeat([]string{
	"node", "python", "together", "fresh-node", "node", "python", "together", "node", "python", "together", "fresh-python", "node", "python", "together",
}, 7), []string{"cold"})

type soak struct {
	*server
	t       *testing.T
	url     string
	actions map[string]action

	mu sync.Mutex
	// runs counts the times that each token has been reported, and doomed has those whose hypervisor is then killed.
	runs           map[string]int
	doomed         map[string]bool
	answered       map[string]bool
	starts, faults map[string]int
}

func TestSoak(t *testing.T) {
	if rig.Nested() && *soakActivations == shortSoak {
		t.Skip("it takes ten minutes in an emulated host, where only -soak.activations asks for it")
	}
	useDataDir(t, t.TempDir())
	js, py, limits := testdata("soak.js"), testdata("soak.py"), object{"memory": 128, "logs": 1}
	path := "/" + whisk.NewID()
	s := &soak{
		t: t, url: "http://" + testbed.PublicIP + ":" + testbed.WebPort + path,
		server: serve(t, "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID(),
			"--spares", "2", "--standby", "1", "--grace", "200ms", "--idle-timeout", "5s", "--activation-disk", "4"),
		actions: map[string]action{
			"node": {kind: node, code: js, limits: limits}, "python": {kind: python, code: py, limits: limits},
			"fresh-node": {kind: node, code: js, annotations: fresh}, "fresh-python": {kind: python, code: py, annotations: fresh},
			"together":  {kind: node, code: js, limits: object{"concurrency": 4}},
			"impatient": {kind: python, code: py, limits: object{"timeout": 10_000}},
			"cold":      {kind: python, code: py, annotations: unsnapshotted},
		},
		runs: map[string]int{}, doomed: map[string]bool{}, answered: map[string]bool{}, starts: map[string]int{}, faults: map[string]int{},
	}
	world.Web.HandleFunc(path, s.report)
	for name, a := range s.actions {
		s.deploy(t, name, a)
	}
	s.rest()
	count := *soakActivations
	s.run(max(count/10, len(soakFaults)))
	before := s.rest()

	clear(s.starts)
	clear(s.faults)
	began := time.Now()
	s.run(count)
	took, injected := time.Since(began).Round(time.Second), 0
	for _, n := range s.faults {
		injected += n
	}
	t.Logf("%d activations in %v; starts %v; %d faults %v", count, took, s.starts, injected, s.faults)
	if s.starts[string(invoker.Restore)] < count/10 || injected < count/100 || len(s.faults) < len(soakFaults) {
		t.Error("too few restores or faults")
	}
	s.rest().compare(t, before)

	for token, runs := range s.runs {
		if runs != 1 {
			t.Errorf("%s ran %d times", token, runs)
		}
	}
	equal(t, "activations that the server counted, and that ran", []any{s.metric("fireworks_activations_total"), len(s.runs)}, []int{len(s.answered), len(s.answered)})
}

func (s *soak) report(_ http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.runs[r.FormValue("token")]++
	doomed := s.doomed[r.FormValue("token")]
	s.mu.Unlock()
	if doomed {
		signal(hypervisorOf(r.FormValue("vm")), syscall.SIGKILL)
	}
}

// run makes that many calls from four clients. Each fault comes at least once, and now and then an action is updated.
func (s *soak) run(count int) {
	calls := make(chan call)
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for c := range calls {
				s.make(c)
			}
		})
	}
	defer clients.Wait()
	defer close(calls)
	period := min(80, count/len(soakFaults))
	for n := 0; n < count && !s.t.Failed(); n++ {
		if n%500 == 100 {
			name := []string{"node", "python"}[n/500%2]
			s.deploy(s.t, name, s.actions[name])
		}
		if n%period == 0 {
			calls <- soakFaults[n/period%len(soakFaults)]
		} else {
			calls <- call{action: soakMix[n%len(soakMix)]}
		}
	}
}

func (s *soak) make(c call) {
	token := whisk.NewID()
	s.mu.Lock()
	s.doomed[token] = c.fault == "killed hypervisor"
	s.mu.Unlock()
	if c.before != nil {
		c.before(s)
	}
	var answer record
	status, body := s.call("POST", "actions/"+c.action+"?blocking=true", object{"token": token, "url": s.url, "code": c.code})
	if json.Unmarshal(body, &answer) != nil || answer.ActivationID == "" {
		s.t.Errorf("%+v got %d %s", c, status, body)
		return
	}
	r := deployed{s.server, s.t, c.action}.await(answer.ActivationID)
	what := fmt.Sprintf("%s %s on a %s start", c.action, c.fault, r.Start)
	if status != http.StatusAccepted {
		equal(s.t, "the reply and the record of "+what, answer.Response, r.Response)
	}
	var logged []string
	for _, line := range r.Logs {
		if words := strings.Fields(line); len(words) == 4 {
			logged = append(logged, words[2]+" "+words[3])
		}
	}
	slices.Sort(logged)
	want := []string{"in " + token, "out " + token}
	if c.fault == "log flood" || c.want != "" {
		want = want[:min(1, len(logged))]
	}
	equal(s.t, "the log of "+what, strings.Join(logged, ","), strings.Join(want, ","))
	if c.want == "" {
		equal(s.t, "the result of "+what, r.Response.Result, object{"token": token, "id": r.ActivationID})
	} else {
		contains(s.t, "the result of "+what, r.Response.Status+string(r.Response.Result), developerError, c.want)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answered[r.ActivationID] {
		s.t.Errorf("%s was answered twice", r.ActivationID)
	}
	s.answered[r.ActivationID] = true
	if s.starts[string(r.Start)]++; c.fault != "" {
		s.faults[c.fault]++
	}
}

// killSpare stops each hypervisor while it looks, so that none can get a guest in between.
func (s *soak) killSpare() {
	eventually(s.t, "a spare is killed", func() bool {
		return slices.ContainsFunc(hypervisors(), func(pid string) bool {
			signal(pid, syscall.SIGSTOP)
			defer signal(pid, syscall.SIGCONT)
			spare := strings.Contains(procFile(pid, "cgroup"), "fireworks-vms-") && !slices.Contains(guests(), pid)
			if spare {
				signal(pid, syscall.SIGKILL)
			}
			return spare
		})
	})
}

func (s *soak) damageSnapshot() {
	eventually(s.t, "a snapshot is cut short", func() bool {
		found := snapshotsOf("fresh-python")
		return len(found) > 0 && os.Truncate(found[len(found)-1].Dir+"/state", 100) == nil
	})
}

// rest returns what the server holds once every action has a snapshot, and no VM is left but the spares.
func (s *soak) rest() holdings {
	for name := range s.actions {
		if name != "cold" {
			s.make(call{action: name})
			eventually(s.t, name+" has its snapshot", func() bool { return len(snapshotsOf(name)) > 0 })
			s.make(call{action: name})
		}
	}
	eventually(s.t, "the server is at rest", func() bool {
		return s.metric("fireworks_pool_vms") == 0 && s.metric("fireworks_pool_spares") == 2 && len(guests()) == 0
	})
	return s.holdings(s.t)
}
