package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fireworks/invoker"
)

var counters = map[string]string{
	node:   "let calls = 0; exports.main = () => ({calls: ++calls})",
	python: "calls = []\ndef main(p):\n    calls.append(1)\n    return {'calls': len(calls)}",
}

func TestVMsAreReusedWithinOneRevisionUnlessTheActionOptsOut(t *testing.T) {
	s := serve(t, "--grace", "0s")
	for kind, code := range counters {
		t.Run(kind, func(t *testing.T) {
			var starts []invoker.Start
			vms := map[string]bool{}
			count := func(d deployed, want int) {
				r := d.answers(nil, object{"calls": want})
				starts, vms[r.VM] = append(starts, r.Start), true
			}
			d := s.deploy(t, "counter", action{kind: kind, code: code}).snapshotted()
			count(d, 1)
			count(d, 2)
			d = s.deploy(t, "counter", action{kind: kind, code: code, annotations: fresh}).snapshotted()
			count(d, 1)
			count(d, 1)
			equal(t, "starts", starts, []string{"restore", "hot", "restore", "restore"})
			equal(t, "VMs", len(vms), 3)
			eventually(t, "the VMs have ended", func() bool { return len(guests()) == 0 })
		})
	}
}

func TestANewActionAnswersColdWithoutWaitingForItsSnapshot(t *testing.T) {
	b := newBarrier(t)
	d := serve(t).deploy(t, "new", action{kind: python, annotations: fresh, code: fmt.Sprintf(
		"import urllib.request\ndef beforeSnapshot(): urllib.request.urlopen(%q).close()\nprint('loading')\ndef main(p): return p", b.url())})
	b.await(t, 1)
	r := d.answers(object{"n": 1}, object{"n": 1})
	equal(t, "start, and whether it has an initTime", []any{r.Start, r.Annotations.Get("initTime") != nil}, []any{invoker.Cold, true})
	contains(t, "the log", r.log(), "stdout: loading")
	b.open()
	equal(t, "start", d.snapshotted().invoke(nil).Start, invoker.Restore)
}

// cpuTicks is the processor time that all VMs have used.
func cpuTicks() (total int) {
	for _, pid := range hypervisors() {
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		if fields := strings.Fields(string(stat)); len(fields) > 14 {
			var user, system int
			must(fmt.Sscan(fields[13]+" "+fields[14], &user, &system))
			total += user + system
		}
	}
	return total
}

func awaitFreeze(t *testing.T) {
	eventually(t, "the VMs use no processor time", func() bool {
		before := cpuTicks()
		time.Sleep(time.Second)
		return cpuTicks() == before
	})
}

func TestWorkLeftRunningGetsItsGraceAndThenTheVMIsFrozen(t *testing.T) {
	s := serve(t, "--grace", "8s")
	for _, c := range []struct{ kind, file, leave, ask string }{
		{node, "eval.js", `const http = require('http');
			setTimeout(() => http.get(params.url), 500);
			state.times = [];
			const spin = () => { state.times.push(Date.now()); setTimeout(spin, 5); };
			spin();`,
			"return new Promise((done) => setTimeout(() => done(state.times.map((ms) => ms / 1000)), 500))"},
		{python, "eval.py", `
import threading, time, urllib.request
threading.Timer(0.5, urllib.request.urlopen, [params["url"]]).start()
def spin(times):
    for _ in range(20000):
        times.append(time.time())
        time.sleep(0.005)
threading.Thread(target=spin, args=[state.setdefault("times", [])]).start()`,
			"import time; time.sleep(0.5); result = state['times'][:]"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			d := s.deploy(t, "background", action{kind: c.kind, code: testdata(c.file)}).snapshotted()
			b := newBarrier(t)
			b.open()
			d.answers(object{"code": c.leave, "url": b.url()}, object{})
			b.await(t, 1)
			awaitFreeze(t)
			frozen := time.Now()
			time.Sleep(3 * time.Second)
			thawed := time.Now()
			r := d.invoke(object{"code": c.ask})
			equal(t, "start", r.Start, invoker.Hot)

			// The work would have seen a time in between if it had gone on, or if it had run before the clock was set.
			times := result[[]float64](t, r)
			for _, seconds := range times {
				if at := time.UnixMilli(int64(seconds * 1000)); at.After(frozen) && at.Before(thawed) {
					t.Fatalf("the action saw the time %v, while it was frozen from %v to %v", at, frozen, thawed)
				}
			}
			if last := time.UnixMilli(int64(times[len(times)-1] * 1000)); last.Before(thawed) || last.After(time.Now()) {
				t.Errorf("after the thaw at %v, the action's clock read %v", thawed, last)
			}
		})
	}
}

func TestIdleVMsAreEvictedByAge(t *testing.T) {
	s := serve(t, "--grace", "0s", "--idle-timeout", "2s", "--spares", "0")
	d := s.deploy(t, "aging", action{kind: python, code: counters[python]}).snapshotted()
	d.answers(nil, object{"calls": 1})
	eventually(t, "the server holds nothing of the VM", func() bool {
		for _, fd := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.Process.Pid))) {
			if target, _ := os.Readlink(fd); strings.HasPrefix(target, "net:") {
				return false
			}
		}
		return len(hypervisors()) == 0
	})
	equal(t, "start", d.answers(nil, object{"calls": 1}).Start, invoker.Restore)
}

func TestIdleVMsAreEvictedWhenMemoryIsNeeded(t *testing.T) {
	// There is room for one VM that runs beside a small one that is frozen, and not beside a large one.
	s := serve(t, "--grace", "0s", "--memory", "420")
	small := s.deploy(t, "small", action{kind: python, code: counters[python]}).snapshotted()
	large := s.deploy(t, "large", action{kind: python, code: testdata("eval.py")}).snapshotted()
	small.answers(nil, object{"calls": 1})
	large.answers(object{"code": ""}, object{})
	equal(t, "the start of a VM that was not in the way", small.answers(nil, object{"calls": 2}).Start, invoker.Hot)
	large.answers(object{"code": "state['kept'] = b'x' * (150 << 20)"}, object{})
	small.invoke(nil)
	equal(t, "the start of a VM that was", large.answers(object{"code": "result = list(state)"}, []any{}).Start, invoker.Restore)
}

func TestNestedBlockingInvocationsGoDeeperThanThereAreProcessors(t *testing.T) {
	d := serve(t).deploy(t, "nested", action{kind: node, annotations: object{"provide-api-key": true}, code: `
		const openwhisk = require('openwhisk');
		exports.main = async ({depth}) => {
			if (depth === 0) return {path: []};
			const inner = await openwhisk().actions.invoke({name: 'nested', params: {depth: depth - 1}, blocking: true, result: true});
			return {path: [depth, ...inner.path]};
		}`}).snapshotted()
	d.answers(object{"depth": 3}, object{"path": []int{3, 2, 1}})
}
