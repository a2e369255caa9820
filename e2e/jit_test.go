package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"github.com/klauspost/compress/s2"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

// untilCompiled keeps the action busy, with no pause long enough for its VM to fall idle, until a new snapshot answers.
func (d deployed) untilCompiled(params, want any, name string) (r record, calls int32) {
	d.t.Helper()
	eventually(d.t, "a snapshot with "+name+" takes over", func() bool {
		time.Sleep(time.Second)
		r, calls = d.answers(params, want), calls+1
		return slices.Contains(r.JIT, name) || d.t.Failed()
	})
	equal(d.t, "the first start with "+name, r.Start, invoker.Restore)
	return r, calls
}

// holdsNone fails if the snapshot's memory holds any of the values.
func holdsNone(t *testing.T, snapshot snapshotter.Entry, present string, values ...string) {
	// The rest of its memory is the base's, which has seen no action.
	changed := must(io.ReadAll(s2.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(snapshot.Dir, "difference")))))))
	for _, value := range append(values, present) {
		equal(t, fmt.Sprintf("the snapshot holds %q", value), bytes.Contains(changed, []byte(value)), value == present)
	}
}

const pythonMain = `
import random, sys, urllib.request
def main(params):
    urllib.request.urlopen(params["counter"]).close()
    kept = b"x" * (params.get("mib", 0) << 20)
    random.seed(1)
    return {"value": repr(numeric.walk(params["x"], params["n"])), "next": random.randrange(1000)}
import numeric  # a marker of the code
`

const pythonNumeric = `
import random
def step(x, i):
    return x + i // random.randrange(1, 9)
def walk(x, n):
    for i in range(n):
        x = step(x, i)
    return x
`

// byCPython is what the action above returns when nothing is compiled.
func byCPython(x string, n int) json.RawMessage {
	script := pythonNumeric + fmt.Sprintf("import json; random.seed(1); print(json.dumps({'value': repr(walk(%s, %d)), 'next': random.randrange(1000)}))", x, n)
	return must(exec.Command("../.tools/python/bin/python", "-c", script).Output())
}

func TestPythonIsCompiledUnaskedAndGivesCPythonsAnswers(t *testing.T) {
	s := serve(t, "--grace", "1m")
	d := s.deploy(t, "unasked", action{kind: python, limits: object{"memory": 128},
		code: zipOf(entry{name: "__main__.py", content: pythonMain}, entry{name: "numeric.py", content: pythonNumeric})})
	equal(t, "compiled before any call", d.snapshot().JIT, []string{})
	counter, secret := newBarrier(t), whisk.NewID()
	counter.open()
	call := func(x string, n int) (object, json.RawMessage) {
		return object{"counter": counter.url(), "secret": secret, "x": json.Number(x), "n": n}, byCPython(x, n)
	}
	const n, number = 3000, 7_216_543_987_123_457
	params, want := call(fmt.Sprint(number), n)
	r, calls := d.untilCompiled(params, want, "numeric.walk")
	equal(t, "runs of main", counter.arrived.Load(), calls)
	first := d.snapshot()
	holdsNone(t, first, "a marker of the code", secret, fmt.Sprint(number), string(binary.LittleEndian.AppendUint64(nil, number)))
	contains(t, "fireworks snapshots", succeeds(t, "snapshots").stdout.String(), "guest/unasked", "numeric.walk")

	for _, x := range []string{"9223372036854775000", "-9223372036854775808", "123456789012345678901234567890"} {
		equal(t, "VM", d.answers(call(x, 100)).VM, r.VM)
	}
	params, want = call("1", 0)
	params["mib"] = 120
	d.answers(params, want)

	d.answers(call("0.5", n))
	d.snapshot(func(e snapshotter.Entry) bool { return e.Profiled > first.Profiled })
	eventually(t, "the extended snapshot takes over", func() bool { return d.answers(call("0.5", n)).VM != r.VM })
}

const pythonLoopInMain = `
import sys
def main(params):
    print("before")
    total = params["start"]
    for i in range(params["n"]):
        total += i * i % 7
    print("after")
    return {"total": str(total), "numba": "numba" in sys.modules}`

func TestALoopInMainIsCompiledUnaskedAndIsDroppedIfItNeverAnswers(t *testing.T) {
	s := serve(t, "--grace", "1m")
	const n, sum, loop = 70_000, 140_000, "main:6"

	d := s.deploy(t, "looping", action{kind: python, code: pythonLoopInMain}).snapshotted()
	var r record
	eventually(t, "a snapshot with the loop takes over", func() bool {
		time.Sleep(time.Second)
		r = d.invoke(object{"start": 0, "n": n})
		return slices.Contains(r.JIT, loop) || t.Failed()
	})
	d.answers(object{"start": 1, "n": n}, object{"total": fmt.Sprint(sum + 1), "numba": true})

	// The warm-up fits in 64 bits, and the real calls overflow near their end.
	d = s.deploy(t, "futile", action{kind: python, code: pythonLoopInMain, annotations: object{"fireworks-warmup": object{"start": 0, "n": 3}}})
	equal(t, "compiled by the warm-up", d.snapshotted().snapshot().JIT, []string{loop})
	params, total := object{"start": json.Number(fmt.Sprint(math.MaxInt64 - sum + 10)), "n": n}, fmt.Sprint(uint64(math.MaxInt64)+10)
	d.answers(params, object{"total": total, "numba": true})
	equal(t, "lines printed by a call that trips late", len(d.answers(params, object{"total": total, "numba": true}).Logs), 2)
	var logs string
	eventually(t, "a snapshot without the loop takes over", func() bool {
		time.Sleep(time.Second)
		r = d.invoke(params)
		logs += r.log()
		return len(r.JIT) == 0 || t.Failed()
	})
	logs += d.answers(params, object{"total": total, "numba": false}).log()
	contains(t, "the logs", logs, loop, "is no longer compiled", "more than 64 bits")
	contains(t, "fireworks snapshots", succeeds(t, "snapshots").stdout.String(), "dropped "+loop, "more than 64 bits")
}

func TestAnActionWithNothingToGainNeverLoadsNumba(t *testing.T) {
	s := serve(t)
	var r record
	// A guest cannot tell when the host has held up its processor, so now and then one short call looks hot.
	for attempt := range 3 {
		r = s.deploy(t, fmt.Sprint("plain", attempt), action{kind: python, annotations: object{"fireworks-warmup": object{}}, code: `
import sys
def describe(words):
    return {word: len(word) for word in words}
def main(params):
    return {"words": describe(["a"]), "loaded": [name for name in ("numba", "llvmlite", "numpy") if name in sys.modules]}`}).snapshotted().invoke(nil)
		if len(r.JIT) == 0 {
			break
		}
	}
	equal(t, "the result", result[object](t, r), object{"words": object{"a": 1}, "loaded": []string{}})
	equal(t, "start and compiled functions", []any{r.Start, r.JIT}, []any{invoker.Restore, []string{}})
}

func TestWarmUpCompilesBeforeTheFirstCallAndShowsItsLogsOnce(t *testing.T) {
	s := serve(t, "--grace", "0s")
	inputs := []object{{"n": 3000}, {"n": "no number"}}
	for _, c := range []struct {
		action
		compiled []string
	}{
		{action{kind: python, limits: object{"memory": 512}, code: zipOf(
			entry{name: "late.py", content: "def total(n):\n    s = 0\n    for i in range(n):\n        s += i * i\n    return s"},
			entry{name: "__main__.py", content: `import numba, sys
@numba.njit
def own(n): return n + 1
def main(p):
    ready = "late" in sys.modules and len(own.signatures) == 1
    import late
    print("called with", p["n"])
    return {"ready": ready, "total": late.total(own(int(p["n"])))}`})}, []string{"late.total", "own"}},
		{action{kind: node, code: zipOf(
			entry{name: "late.js", content: "function total(n) { let s = 0; for (let i = 0; i < n; i++) s += i * i; return s; }\nexports.total = total;"},
			entry{name: "index.js", content: testdata("status.js") + `
				exports.main = (p) => {
					const loaded = require.resolve('./late') in require.cache, {total} = require('./late');
					console.log('called with', p.n);
					if (isNaN(p.n)) throw new Error(p.n);
					return {ready: loaded && optimised(total), total: total(p.n + 1)};
				}`})}, []string{"late.js:total"}},
	} {
		t.Run(c.kind, func(t *testing.T) {
			c.annotations = object{"fireworks-warmup": inputs, "fireworks-reuse": false}
			d := s.deploy(t, "warmed", c.action).snapshotted()
			r := d.answers(object{"n": 1000}, object{"ready": true, "total": 333833500})
			slices.Sort(r.JIT)
			equal(t, "compiled", r.JIT, c.compiled)
			contains(t, "the first log", strings.ToLower(r.log()), "called with 3000", "warm-up 2 of 2 failed", "no number", "called with 1000")
			equal(t, "lines in the second log", len(d.answers(object{"n": 2}, object{"ready": true, "total": 5}).Logs), 1)
		})
	}
	t.Run("that ends the process", func(t *testing.T) {
		d := s.deploy(t, "fatal", action{kind: python, annotations: object{"fireworks-warmup": object{"exit": true}},
			code: "import os\ndef main(p): return os._exit(1) if p else {}"}).snapshotted()
		contains(t, "the log", d.answers(nil, object{}).log(), "the warm-up failed, so the snapshot is made without it")
	})
}

const nodeHot = `
function divisors(n) {
  const found = [];
  for (let i = 1; i <= Math.floor(Math.sqrt(n)); i++) if (n % i === 0) found.push(i);
  return found;
}
function cold(text) { return text.trim(); }
exports.main = ({n}) => {
  const before = optimised(divisors);
  const count = divisors(n).length;
  cold('');  // V8 links a function to its code at the first call, which alone would leave it interpreted.
  if (before && optimised(divisors) && baseline(cold)) console.log('optimised throughout');
  return {count};
}; // a marker of the code`

func TestNodeEntersItsHotFunctionOptimisedAfterARestoreUnasked(t *testing.T) {
	d := serve(t, "--grace", "1m").deploy(t, "unasked", action{kind: node, code: testdata("status.js") + nodeHot}).snapshotted()
	secret := whisk.NewID()
	r, _ := d.untilCompiled(object{"n": 963761198400, "secret": secret}, object{"count": 3360}, "divisors")
	contains(t, "the log of the first call after the restore", r.log(), "optimised throughout")
	holdsNone(t, d.snapshot(), "a marker of the code", secret, "963761198400", string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(963761198400))))
}

func TestTheProfileOutlivesRunsAndSnapshotsUnlessJITIsOff(t *testing.T) {
	checkForLeaks(t)
	args := []string{"run", tempFile(t, "profiled.js", testdata("status.js")+nodeHot), "-p", "n", "963761198400", "-t", "300000"}
	optimised := func(more ...string) bool {
		return strings.Contains(succeeds(t, append(args, more...)...).stderr.String(), "optimised throughout")
	}
	equal(t, "optimised in the first run", optimised(), false)
	for _, entry := range snapshotter.List(dataDir) {
		if entry.Action == "guest/profiled" {
			must(0, os.RemoveAll(entry.Dir))
		}
	}
	equal(t, "optimised in the second", optimised(), true)
	equal(t, "optimised with fireworks-jit false", optimised("-a", "fireworks-jit", "false"), false)
}
