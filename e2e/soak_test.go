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
	// code runs in the guest. want is in the error that it causes, and note in the log.
	code, want, note string
	// byAlarm has an alarm make the call.
	byAlarm bool
	// before runs on the host, and must cost no activation.
	before func(*soak)
}

const reachUnlisted = "import contextlib, fireworks_http\nwith contextlib.suppress(fireworks_http.Error): fireworks_http.get('https://unlisted.test')"

var soakFaults = []call{
	{action: "python", fault: "exit", code: "import os; os._exit(1)", want: exitedUnexpectedly},
	{action: "python", fault: "memory", code: "kept = b'x' * (200 << 20)", want: "exhausted its memory"},
	{action: "python", fault: "killed agent", code: killAgent, want: exitedUnexpectedly},
	{action: "python", fault: "killed hypervisor", want: exitedUnexpectedly},
	{action: "impatient", fault: "loop", code: "while True: pass", want: "exceeded its time limits"},
	{action: "python", fault: "log flood", code: "for _ in range(300): print('x' * 5000)"},
	{action: "fresh-python", fault: "unlisted host", code: reachUnlisted, note: "fireworks-egress does not list it"},
	{action: "fresh-node", fault: "killed spare", before: (*soak).killSpare},
	{action: "fresh-python", fault: "damaged snapshot", before: (*soak).damageSnapshot},
}

// soakMix repeats. It has hot, concurrent, restored and cold starts in both languages, and a container image.
var soakMix = slices.Concat(slices.Repeat([]string{
	"node", "python", "together", "fresh-node", "node", "python", "together", "node", "python", "together", "fresh-python", "node", "python", "together",
}, 7), []string{"cold", "image", "image"})

const (
	// alarmPeriod shares no factor with the length of soakMix, so alarms call different actions.
	alarmPeriod = 70
	// trained has fireworks-warmup traffic. Which snapshots it has depends on timing, so it is deleted before each count of holdings.
	trained = "node"
)

// throughHost are the actions that report over HTTPS, through the host. The others use plain HTTP and NAT.
var throughHost = []string{"together", "fresh-node", "fresh-python", "image"}

type soak struct {
	*server
	t       *testing.T
	url     string
	site    *testbed.Site
	actions map[string]action

	mu sync.Mutex
	// runs counts the times that each token has been reported, and doomed has those whose hypervisor is then killed.
	runs map[string]int
	// ids has the activation that each token was reported by.
	ids            map[string]string
	doomed         map[string]bool
	answered       map[string]bool
	starts, faults map[string]int
	// warmed counts the clones of a snapshot that traffic has warmed.
	alarms, warmed int
}

func TestSoak(t *testing.T) {
	if rig.Nested() && *soakActivations == shortSoak {
		t.Skip("it takes ten minutes in an emulated host, where only -soak.activations asks for it")
	}
	image := pushed("static")
	useDataDir(t, t.TempDir())
	// The server has to outlast a long soak.
	usual := commandTime
	commandTime += time.Duration(*soakActivations) * 3 * time.Second
	t.Cleanup(func() { commandTime = usual })
	js, py, limits := testdata("soak.js"), testdata("soak.py"), object{"memory": 128, "logs": 1}
	path := "/" + whisk.NewID()
	s := &soak{
		t: t, url: "http://" + testbed.PublicIP + ":" + testbed.WebPort + path,
		actions: map[string]action{
			trained: {kind: node, code: js, limits: limits, annotations: traffic}, "python": {kind: python, code: py, limits: limits},
			"fresh-node":   {kind: node, code: js, annotations: fresh},
			"fresh-python": {kind: python, code: py, annotations: object{"fireworks-reuse": false, "fireworks-egress": testbed.PublicName}},
			"image":        {kind: blackbox, image: image, annotations: object{"fireworks-egress": testbed.PublicName}},
			"together":     {kind: node, code: js, limits: object{"concurrency": 4}},
			"impatient":    {kind: python, code: py, limits: object{"timeout": 10_000}},
			"cold":         {kind: python, code: py, annotations: unsnapshotted},
		},
		runs: map[string]int{}, ids: map[string]string{}, doomed: map[string]bool{}, answered: map[string]bool{},
		starts: map[string]int{}, faults: map[string]int{},
	}
	world.Web.HandleFunc(path, s.report)
	var certificate string
	s.site, certificate = serveSite(t, s.report)
	t.Setenv("SSL_CERT_FILE", certificate)
	s.server = serveImages(t, "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID(),
		"--spares", "2", "--standby", "1", "--grace", "200ms", "--idle-timeout", "5s", "--activation-disk", "4")
	s.exchange(t, http.StatusOK, "PUT", "packages/clock", object{"binding": object{"namespace": "whisk.system", "name": "alarms"}})
	for name, a := range s.actions {
		if name != trained {
			s.deploy(t, name, a)
		}
	}
	s.rest()
	count := *soakActivations
	s.run(max(count/10, len(soakFaults)))
	before := s.rest()

	clear(s.starts)
	clear(s.faults)
	s.alarms, s.warmed = 0, 0
	began := time.Now()
	s.run(count)
	took, injected := time.Since(began).Round(time.Second), 0
	for _, n := range s.faults {
		injected += n
	}
	s.cloneWarmed()
	t.Logf("%d activations in %v; starts %v; %d alarms; %d warmed clones; %d faults %v", count, took, s.starts, s.alarms, s.warmed, injected, s.faults)
	// The machine's pace decides how many of them were restored ahead of their calls.
	clones := s.starts[string(invoker.Restore)] + s.starts[string(invoker.Standby)]
	if clones < count/10 || s.alarms < count/100 || injected < count/100 || len(s.faults) < len(soakFaults) {
		t.Error("too few clones, alarms or faults")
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
	s.ids[r.FormValue("token")] = r.FormValue("id")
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
	s.deploy(s.t, trained, s.actions[trained])
	period := min(80, count/len(soakFaults))
	for n := 0; n < count && !s.t.Failed(); n++ {
		if n%500 == 100 {
			name := []string{"together", "python", trained}[n/500%3]
			s.deploy(s.t, name, s.actions[name])
		}
		if name := soakMix[n%len(soakMix)]; n%period == 0 {
			calls <- soakFaults[n/period%len(soakFaults)]
		} else {
			// The image does not report its activation's ID, which an alarm's caller has no other way to learn.
			calls <- call{action: name, byAlarm: n%alarmPeriod == 1 && name != "image"}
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
	invoke := s.block
	if c.byAlarm {
		invoke = s.ring
	}
	r, ok := invoke(c, token)
	if !ok {
		return
	}
	what := fmt.Sprintf("%s %s on a %s start", c.action, c.fault, r.Start)
	contains(s.t, "the log of "+what, r.log(), c.note)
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
	if c.action == "image" {
		run := result[surroundings](s.t, r).Run
		equal(s.t, "the result of "+what, []any{at(run, "value", "token"), run["activation_id"]}, []string{token, r.ActivationID})
	} else if c.want == "" {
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
	} else if c.byAlarm {
		s.alarms++
	}
	if r.Start != invoker.Hot && r.WarmedBy > 0 {
		s.warmed++
	}
}

func (s *soak) params(c call, token string) object {
	url := s.url
	if slices.Contains(throughHost, c.action) {
		url = "https://" + testbed.PublicName + ":" + s.site.Port + "/"
	}
	if c.action == "image" {
		return object{"token": token, "get": viaHost + url + "?token=" + token, "stdout": "in " + token + "\n", "stderr": "out " + token + "\n"}
	}
	return object{"token": token, "url": url, "code": c.code}
}

// block makes a blocking call.
func (s *soak) block(c call, token string) (r record, ok bool) {
	var answer record
	status, body := s.call("POST", "actions/"+c.action+"?blocking=true", s.params(c, token))
	if json.Unmarshal(body, &answer) != nil || answer.ActivationID == "" {
		s.t.Errorf("%+v got %d %s", c, status, body)
		return r, false
	}
	r = deployed{s.server, s.t, c.action}.await(answer.ActivationID)
	if status != http.StatusAccepted {
		equal(s.t, fmt.Sprintf("the reply and the record of %+v", c), answer.Response, r.Response)
	}
	return r, true
}

// ring has an alarm make the call, with a trigger and a rule that are made for it and then deleted.
func (s *soak) ring(c call, token string) (r record, ok bool) {
	const feed = "actions/clock/alarm?blocking=true"
	trigger, rule := "trigger-"+token, "rule-"+token
	s.exchange(s.t, http.StatusOK, "PUT", "triggers/"+trigger, object{})
	s.exchange(s.t, http.StatusOK, "PUT", "rules/"+rule, object{"trigger": "/_/" + trigger, "action": "/_/" + c.action})
	s.exchange(s.t, http.StatusOK, "POST", feed, object{
		"lifecycleEvent": "CREATE", "triggerName": trigger, "cron": "* * * * * *", "maxTriggers": 1, "trigger_payload": s.params(c, token),
	})
	var id string
	eventually(s.t, "an alarm has called "+c.action, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		id = s.ids[token]
		return id != ""
	})
	r = deployed{s.server, s.t, c.action}.await(id)
	s.exchange(s.t, http.StatusOK, "POST", feed, object{"lifecycleEvent": "DELETE", "triggerName": trigger})
	s.exchange(s.t, http.StatusOK, "DELETE", "rules/"+rule, nil)
	s.exchange(s.t, http.StatusOK, "DELETE", "triggers/"+trigger, nil)
	return r, true
}

// cloneWarmed sees to it that a warmed snapshot has been used, which a short run may not have had the time for.
func (s *soak) cloneWarmed() {
	eventually(s.t, "a clone of a warmed snapshot has answered", func() bool {
		if s.warmed == 0 {
			// Until then the calls are for its trainee.
			if slices.ContainsFunc(snapshotsOf(trained), isWarmed) {
				s.awaitNoVMs()
			}
			s.make(call{action: trained})
		}
		return s.warmed > 0 || s.t.Failed()
	})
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
	s.call("DELETE", "actions/"+trained, nil)
	for name := range s.actions {
		if name != "cold" && name != trained {
			s.make(call{action: name})
			eventually(s.t, name+" has its snapshot", func() bool { return len(snapshotsOf(name)) > 0 })
			s.make(call{action: name})
		}
	}
	s.awaitNoVMs()
	eventually(s.t, trained+" has left no snapshot", func() bool { return len(snapshotsOf(trained)) == 0 })
	// The host would keep as many of these as it has happened to need at once.
	s.site.CloseClientConnections()
	return s.holdings(s.t)
}

func (s *soak) awaitNoVMs() {
	eventually(s.t, "no VM is left but the spares", func() bool {
		return s.metric("fireworks_pool_vms") == 0 && s.metric("fireworks_pool_spares") == 2 && len(guests()) == 0
	})
}
