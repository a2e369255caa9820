package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"fireworks/invoker"
)

func TestLimitsHoldAndTheNextActivationWorks(t *testing.T) {
	s := serve(t)
	for _, c := range []struct{ kind, file, allocate, flood, large, loop string }{
		{node, "eval.js", "state.kept = Buffer.alloc(params.mib << 20, 1)", "for (let i = 0; i < 300; i++) console.log('x'.repeat(5000))",
			"return {text: 'x'.repeat(params.bytes - 11)}", "console.log('before'); for (;;);"},
		{python, "eval.py", "state['kept'] = b'x' * (params['mib'] << 20)", "for _ in range(300): print('x' * 5000)",
			"result = ['x' * (params['bytes'] - 4)]", "print('before')\nwhile True: pass"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			d := s.deploy(t, "limits", action{kind: c.kind, code: testdata(c.file), limits: object{"memory": 128, "logs": 1}}).snapshotted()
			d.answers(object{"code": c.allocate, "mib": 124}, object{})
			d.fails(object{"code": c.allocate, "mib": 150}, developerError, "The action exhausted its memory and was aborted.")

			r := d.answers(object{"code": c.flood}, object{})
			equal(t, "the start after a failure", r.Start, invoker.Restore)
			contains(t, "the last log line", r.Logs[len(r.Logs)-1], "stderr: Logs were truncated because the total bytes size exceeds the limit of 1048576 bytes.")
			if size := len(r.log()); size < 1_000_000 || size > 1<<20+200 {
				t.Errorf("the logs have %d bytes", size)
			}

			r = d.fails(object{"code": c.large, "bytes": 1 << 20}, "success")
			equal(t, "the size of the largest result, and its logs", []any{len(r.Response.Result), r.Logs}, []any{1 << 20, []string{}})
			d.fails(object{"code": c.large, "bytes": 1<<20 + 1}, applicationError,
				"The action produced a response that exceeded the allowed length: 1048577 > 1048576 bytes. The truncated response was: ")

			d = s.deploy(t, "slow", action{kind: c.kind, code: testdata(c.file), limits: object{"timeout": 10_000}}).snapshotted()
			r = d.fails(object{"code": c.loop}, developerError, "The action exceeded its time limits of 10000 milliseconds.")
			equal(t, "the annotation timeout", r.Annotations.Get("timeout"), true)
			contains(t, "the log", r.log(), "stdout: before")
			d.answers(object{"code": ""}, object{})
		})
	}
}

func TestGarbageDoesNotUseUpNodesMemoryLimit(t *testing.T) {
	d := serve(t).deploy(t, "garbage", action{kind: node, code: testdata("eval.js"), annotations: unsnapshotted, limits: object{"memory": 128}})
	d.answers(object{"code": `
		const live = [];
		for (let i = 0; i < 40000; i++) live[i % 8000] = new Array(1000).fill(i);
		return [live.length]`}, []int{8000})
}

func TestTmpHolds512MiBOutsideTheMemoryLimit(t *testing.T) {
	d := serve(t).deploy(t, "tmp", action{kind: python, code: testdata("eval.py"), annotations: unsnapshotted, limits: object{"memory": 128}})
	d.answers(object{"code": `
import os
kept = b"x" * (100 << 20)
with open("/tmp/large", "wb") as file:
    for number in range(512):
        file.write(bytes([number % 251]) * (1 << 20))
with open("/tmp/large", "rb") as file:
    result = [os.path.getsize("/tmp/large") >> 20] + [os.pread(file.fileno(), 1, number << 20)[0] for number in (1, 300, 511)]`},
		[]int{512, 1, 49, 9})
}

func TestNodeRunsActivationsTogetherUpToItsConcurrencyAndKeepsTheirLogsApart(t *testing.T) {
	d := serve(t).deploy(t, "together", action{kind: node, limits: object{"concurrency": 3}, code: `
		exports.main = async ({url, name}) => {
			console.log('in', name);
			await new Promise((resolve) => require('http').get(url, {agent: false}, resolve));
			console.log('out', name);
			return {name};
		}`}).snapshotted()
	b := newBarrier(t)
	var ids []string
	for i := range 4 {
		ids = append(ids, d.begin(object{"url": b.url(), "name": fmt.Sprint("n", i)}))
	}
	b.await(t, 4)
	b.open()
	perVM := map[string]int{}
	for i, id := range ids {
		r, name := d.await(id), fmt.Sprint("n", i)
		equal(t, "the result", result[object](t, r), object{"name": name})
		var texts []string
		for _, line := range r.Logs {
			_, text, _ := strings.Cut(line, "stdout: ")
			texts = append(texts, text)
		}
		equal(t, "the logs", texts, []string{"in " + name, "out " + name})
		perVM[r.VM]++
	}
	equal(t, "activations in each VM", slices.Sorted(maps.Values(perVM)), []int{1, 3})
}
