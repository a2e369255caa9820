package e2e

import (
	"archive/zip"
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/rig"
	"fireworks/snapshotter"
)

const (
	exitedUnexpectedly = "exited unexpectedly"
	stopAgent          = "import ctypes; PTRACE_ATTACH = 16; assert ctypes.CDLL(None).ptrace(PTRACE_ATTACH, 1, 0, 0) == 0"
	killAgent          = "import os, signal, time; os.kill(1, signal.SIGABRT); time.sleep(600)"
)

func TestAnActionThatWrecksItsGuestFailsAloneAndTheNextActivationWorks(t *testing.T) {
	s := serve(t)
	d := s.deploy(t, "wrecker", action{kind: python, code: testdata("eval.py"), limits: object{"memory": 128}}).snapshotted()
	for _, c := range []struct{ name, code, status, want string }{
		{"exits", "import os; os._exit(0)", developerError, exitedUnexpectedly},
		{"kills the agent", killAgent, developerError, exitedUnexpectedly},
		{"crashes the kernel", "import os; os.write(os.open('/proc/sysrq-trigger', os.O_WRONLY), b'c')", developerError, exitedUnexpectedly},
		{"floods the console", "import os\nconsole = os.open('/dev/console', os.O_WRONLY)\nfor _ in range(1000): os.write(console, b'x' * 1000)", developerError, exitedUnexpectedly},
		{"fills /tmp", "with open('/tmp/all', 'wb') as file:\n    for _ in range(1000): file.write(bytes(1 << 20))", applicationError, "No space left on device"},
	} {
		t.Log(c.name)
		d.fails(object{"code": c.code}, c.status, c.want)
		equal(t, "the next start", d.answers(object{"code": "import os; result = os.listdir('/tmp')"}, []string{}).Start, invoker.Restore)
	}

	d = s.deploy(t, "stopper", action{kind: python, code: testdata("eval.py"), limits: object{"memory": 128, "timeout": 10_000}}).snapshotted()
	// Which limit a fork bomb meets first depends on the machine's speed.
	d.fails(object{"code": "import os\nfor _ in range(10**9):\n    try: os.fork()\n    except OSError: pass"}, developerError)
	d.answers(object{"code": ""}, object{})
	d.fails(object{"code": stopAgent}, developerError, "exceeded its time limits")
	d.answers(object{"code": ""}, object{})
}

func TestAnActionThatNeverLoadsFailsAndGetsNoSnapshot(t *testing.T) {
	var bomb bytes.Buffer
	w := zip.NewWriter(&bomb)
	must(io.Copy(must(w.Create("__main__.py")), io.LimitReader(zeros{}, 1<<30)))
	must(0, w.Close())

	s := serve(t)
	for name, c := range map[string]struct {
		action
		want string
	}{
		"hangs-in-python": {action{kind: python, code: "import time; time.sleep(3600)", annotations: object{"fireworks-jit": false}}, "during initialization"},
		"hangs-in-node":   {action{kind: node, code: "for (;;);", annotations: object{"fireworks-jit": false}}, "during initialization"},
		"bomb":            {action{kind: python, code: bomb.Bytes()}, "unpacks to more than 400 MiB"},
	} {
		c.limits = object{"timeout": 3000}
		s.deploy(t, name, c.action).fails(nil, developerError, c.want)
		eventually(t, "its snapshot is given up", func() bool { return strings.Contains(s.stderr.String(), `"made no snapshot" action=guest/`+name) })
		equal(t, "its snapshots", len(snapshotsOf(name)), 0)
		s.deploy(t, name, action{kind: c.kind, code: counters[c.kind], annotations: unsnapshotted}).answers(nil, object{"calls": 1})
	}
}

func TestAGuestThatFallsSilentWhileLoadingIsAnsweredBeforeAControllerGivesUp(t *testing.T) {
	if rig.Nested() {
		t.Skip("it only waits, for minutes, and `make test-vms` runs it")
	}
	d := serve(t).deploy(t, "silent", action{kind: python, code: counters[python], annotations: unsnapshotted})
	d.invoke(nil) // The base snapshot's time is not the action's.
	d = d.deploy(t, "silent", action{kind: python, code: stopAgent, annotations: unsnapshotted, limits: object{"timeout": 60_000}})
	began := time.Now()
	if d.fails(nil, developerError, "during initialization"); time.Since(began) > 3*time.Minute {
		t.Errorf("the answer took %v", time.Since(began))
	}
}

func TestParametersThatKafkaCannotCarryAreThePlatformsFault(t *testing.T) {
	if rig.Nested() {
		t.Skip("the emulated hosts share one Kafka, which this would stop")
	}
	s := serve(t, "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID())
	d := s.deploy(t, "unfed", action{kind: python, code: counters[python], annotations: fresh}).snapshotted()
	must(0, kafka.Stop())
	d.fails(nil, "whisk internal error", "Failed to provision")
	must(0, kafka.Start())
	d.answers(nil, object{"calls": 1})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func snapshotsOf(name string) (found []snapshotter.Entry) {
	for _, entry := range snapshotter.List(dataDir) {
		if entry.Action == "guest/"+name {
			found = append(found, entry)
		}
	}
	return found
}

const atBarrier = "import urllib.request; urllib.request.urlopen(params['url']).close()"

func TestOverloadQueuesWithinItsBoundAndThenRefusesClearly(t *testing.T) {
	s, b := serve(t, "--memory", "400", "--queue-length", "2", "--queue-timeout", patience.String()), newBarrier(t)
	d := s.deploy(t, "crowded", action{kind: python, code: testdata("eval.py")}).snapshotted()
	params := object{"code": atBarrier, "url": b.url()}
	admitted := []string{d.begin(params), d.begin(params), d.begin(params)}
	b.await(t, 1)
	s.awaitMetric(t, "fireworks_pool_waiting 2")
	d.fails(params, "whisk internal error", "The action was not run: the invoker is overloaded", "--queue-length of 2")
	s.deploy(t, "large", action{kind: python, code: counters[python], annotations: unsnapshotted, limits: object{"memory": 512}}).
		fails(nil, "whisk internal error", "needs 576 MiB", "--memory is 400")
	equal(t, "VMs", len(guests()), 1)
	b.open()
	for _, id := range admitted {
		result[object](t, d.await(id))
	}
	equal(t, "runs", b.arrived.Load(), 3)
}
