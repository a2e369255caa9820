package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

const (
	applicationError = "application error"
	developerError   = "action developer error"
)

func tarGzOf(name, content string) []byte {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressed)
	must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
	must(w.Write([]byte(content)))
	must(0, w.Close())
	must(0, compressed.Close())
	return archive.Bytes()
}

// wheel is an installed native package, laid out as in a virtualenv.
func wheel() (entries []entry) {
	site := os.DirFS("../.tools/python")
	for _, name := range must(fs.Glob(site, "lib/python3.11/site-packages/simplejson/*.*")) {
		entries = append(entries, entry{name: "virtualenv/" + name, content: string(must(fs.ReadFile(site, name)))})
	}
	return entries
}

func TestActionsRunAsTheyWereWritten(t *testing.T) {
	s := serve(t, "--grace", "0s")
	addon := filepath.Join(t.TempDir(), "addon.node")
	must(testbed.Shell("tcc -shared -nostdlib -o " + addon + " testdata/addon.c"))
	odd := []entry{
		{name: `données\naïve.txt`, content: "from Windows"}, {name: "__MACOSX/._index.js", content: "\x00\x05"},
		{name: "link", content: "données/naïve.txt", mode: fs.ModeSymlink | 0o777}, {name: "../infra/up.txt", content: "dropped"},
		{name: "bin/tool", content: "#!/bin/sh\necho ran", mode: 0o755},
	}
	ok := object{"ok": true}
	for name, c := range map[string]struct {
		action
		want any
	}{
		"bare-sloppy-function": {action{kind: node, code: "function main() { undeclared = 010; with ({a: 1}) return {ok: undeclared + a === 9} }"}, ok},
		"exports":              {action{kind: node, code: "exports.main = async () => ({ok: true})"}, ok},
		"bundle": {action{kind: node, main: "handler",
			code: "module.exports = (() => { const m = {}; Object.defineProperty(m, 'handler', {get: () => () => Promise.resolve({ok: true})}); return m })()"}, ok},
		"es-module":       {action{kind: node, code: "import os from 'os'; const ok = await Promise.resolve(os.type() === 'Linux'); export const main = () => ({ok})"}, ok},
		"saved-js":        {action{kind: node, main: "größe", code: "\ufeff#!/usr/bin/env node\r\nfunction größe() {\r\n  return {text: `☃\r\n`}\r\n} // end"}, object{"text": "☃\n"}},
		"tar-file-obj-fn": {action{kind: node, main: "lib.obj.fn", code: tarGzOf("./lib.js", "exports.obj = {fn: () => ({ok: true})}")}, ok},
		"zip-js": {action{kind: node, code: zipOf(append(odd,
			entry{name: "package.json", content: `{"main": "src/app.js", "type": "module"}`},
			entry{name: "addon.node", content: string(must(os.ReadFile(addon)))},
			entry{name: "src/app.js", content: `import fs from 'fs'; import {execSync} from 'child_process'; import {createRequire} from 'module';
				const addon = createRequire(import.meta.url)('../addon.node');
				export const main = () => [addon, fs.readFileSync('link', 'utf8'), fs.readFileSync('infra/up.txt', 'utf8'), execSync('bin/tool').toString()]`})...)},
			[]any{42, "from Windows", "dropped", "ran\n"}},
		"saved-py": {action{kind: python, main: "größe", code: "\ufeff#!/usr/bin/python\r\n# -*- coding: utf-8 -*-\r\ndef größe(p):\r\n\treturn {'text': '☃', 'name': __name__}"},
			object{"text": "☃", "name": "main__"}},
		"zip-py": {action{kind: python, code: zipOf(append(append(odd, wheel()...),
			entry{name: "café.py", content: "# coding: latin-1\nword = 'd\xe9j\xe0'"},
			entry{name: "__main__.py", content: `import subprocess, café
from simplejson import _speedups
def main(p):
    return [_speedups.__file__.split("/")[2], café.word, open("link").read(), open("infra/up.txt").read(), subprocess.getoutput("bin/tool")]`})...)},
			[]any{"virtualenv", "déjà", "from Windows", "dropped", "ran"}},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "start", s.deploy(t, name, c.action).snapshotted().answers(nil, c.want).Start, invoker.Restore)
		})
	}

	t.Run("zip-of-48-MB", func(t *testing.T) {
		filler := make([]byte, whisk.MaxCode-1000)
		must(rand.Read(filler))
		code := zipOf(entry{name: "filler", content: string(filler)},
			entry{name: "__main__.py", content: "import os\ndef main(p): return {'size': os.path.getsize('filler')}"})
		s.deploy(t, "large", action{kind: python, code: code, annotations: unsnapshotted}).answers(nil, object{"size": len(filler)})
	})
}

func TestLoadFailuresAreDeveloperErrorsWithTheUsersLines(t *testing.T) {
	s := serve(t)
	for name, c := range map[string]struct {
		action
		want []string
	}{
		"throws-js": {action{kind: node, code: zipOf(entry{name: "index.js", content: "require('./lib/x')"}, entry{name: "lib/x.js", content: "\n\nnull.x"})},
			[]string{"Initialization has failed due to: TypeError", "/action/lib/x.js:3"}},
		"no-index":  {action{kind: node, code: zipOf(entry{name: "other.js"})}, []string{"Zipped actions must contain either package.json or index.js at the root."}},
		"throws-py": {action{kind: python, code: "\n\nraise KeyError('at load')"}, []string{"Initialization has failed due to: ", "at load"}},
		"not-a-zip": {action{kind: python, code: []byte("PK\x03\x04 cut short")}, []string{"There was an error uncompressing the action archive"}},
		"exits":     {action{kind: python, code: "import os; os._exit(3)"}, []string{"The action did not initialize and exited unexpectedly."}},
		"hangs": {action{kind: node, code: "for (;;);", limits: object{"timeout": 1000}},
			[]string{"The action exceeded its time limits of 1000 milliseconds during initialization."}},
	} {
		t.Run(name, func(t *testing.T) {
			c.annotations = unsnapshotted
			r := s.deploy(t, name, c.action).fails(nil, developerError, c.want...)
			contains(t, "the log", r.log(), "stderr: The action did not initialize or run as expected. Log data might be missing.")
		})
	}
}

func TestStatusesAndLogsAreOpenWhisks(t *testing.T) {
	s := serve(t)
	line := regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*Z +(stdout|stderr): (.*)$`)
	type ending struct{ code, status, text string }
	for _, c := range []struct {
		kind, file, echo, logs, trace string
		endings                       []ending
	}{
		{node, "eval.js", "return params.value", `console.log('é\none'); console.error('two'); process.stdout.write('unended')`, "/action/index.js:4", []ending{
			{"return", "success", "{}"},
			{"return {error: {why: 1}, other: 2}", applicationError, `{"error":{"why":1}}`},
			{"return Promise.reject(new Error('rejected'))", applicationError, `"message":"rejected"`},
			{"return 7", developerError, "The action did not return a dictionary."},
			{"process.exit(0)", developerError, "The action did not produce a valid response and exited unexpectedly."},
			{"throw new Error('thrown')", developerError, "An error has occurred: Error: thrown"},
		}},
		{python, "eval.py", "result = params['value']", `import sys; print('é\none'); print('two', file=sys.stderr); print('unended', end='')`, `"/action/__main__.py", line 8`, []ending{
			{"result = {'error': 'mine', 'other': 2}", applicationError, `{"error":"mine"}`},
			{"result = 7", developerError, "The action did not return a dictionary or array."},
			{"import os; os._exit(0)", developerError, "The action did not produce a valid response and exited unexpectedly."},
			{"raise ValueError('raised')", applicationError, `{"error":"raised"}`},
		}},
	} {
		t.Run(c.kind, func(t *testing.T) {
			d := s.deploy(t, "statuses", action{kind: c.kind, code: testdata(c.file)}).snapshotted()
			for _, value := range []any{[]any{1, "two", nil}, object{"text": "❄ ☃ 😀 \u2028 <&>"}, object{"big": strings.Repeat("a", 1_000_000)}} {
				d.answers(object{"code": c.echo, "value": value}, value)
			}
			streams := map[string][]string{}
			for _, text := range d.answers(object{"code": c.logs}, object{}).Logs {
				parts := line.FindStringSubmatch(text)
				if parts == nil || text[30] != ' ' || text[31] != 's' {
					t.Fatalf("the log line %q has the wrong form", text)
				}
				streams[parts[1]] = append(streams[parts[1]], parts[2])
			}
			equal(t, "the logs", streams, object{"stdout": []string{"é", "one", "unended"}, "stderr": []string{"two"}})
			var last record
			for _, e := range c.endings {
				last = d.fails(object{"code": e.code}, e.status, e.text)
			}
			contains(t, "the stack trace", last.log(), c.trace)
		})
	}
}

func TestInitVariablesAreSetBeforeLoadAndActivationVariablesForEachRun(t *testing.T) {
	s := serve(t)
	for kind, code := range map[string]string{
		node:   "const atLoad = {...process.env}; exports.main = (params) => ({atLoad, atRun: {...process.env}, params})",
		python: "import os\nat_load = dict(os.environ)\ndef main(params): return {'atLoad': at_load, 'atRun': dict(os.environ), 'params': params}",
	} {
		t.Run(kind, func(t *testing.T) {
			withKey := kind == python
			d := s.deploy(t, "variables", action{kind: kind, code: code, annotations: object{"provide-api-key": withKey}, parameters: []object{
				{"key": "TEXT", "value": "é", "init": true}, {"key": "LIST", "value": []int{1, 2}, "init": true},
				{"key": "NOTHING", "value": nil, "init": true}, {"key": "plain", "value": 1}, {"key": "replaced", "value": 1},
			}}).snapshotted()
			stable := map[string]string{
				"TEXT": "é", "LIST": "[1,2]", "NOTHING": "", "__OW_NAMESPACE": "guest", "__OW_ACTION_NAME": "/guest/variables",
				"__OW_ACTION_VERSION": "0.0.1", "__OW_API_HOST": "http://198.18.0.1:3233",
			}
			if withKey {
				stable["__OW_API_KEY"] = s.key
			}
			for _, start := range []invoker.Start{invoker.Restore, invoker.Hot} {
				before := time.Now()
				r := d.invoke(object{"replaced": 2})
				got := result[struct {
					AtLoad, AtRun map[string]string
					Params        json.RawMessage
				}](t, r)
				equal(t, "start", r.Start, start)
				equal(t, "parameters", got.Params, object{"plain": 1, "replaced": 2})
				equal(t, "activation ID", got.AtRun["__OW_ACTIVATION_ID"], r.ActivationID)
				equal(t, "length of the transaction ID", len(got.AtRun["__OW_TRANSACTION_ID"]), 32)
				var deadline int64
				must(fmt.Sscan(got.AtRun["__OW_DEADLINE"], &deadline))
				if began := deadline - 300_000; began < before.UnixMilli() || began > time.Now().UnixMilli() {
					t.Errorf("the deadline %d is not the time limit after the call at %d", deadline, before.UnixMilli())
				}
				for _, name := range []string{"__OW_ACTIVATION_ID", "__OW_TRANSACTION_ID", "__OW_DEADLINE"} {
					delete(got.AtRun, name)
				}
				for _, env := range []map[string]string{got.AtLoad, got.AtRun} {
					maps.DeleteFunc(env, func(name, _ string) bool { _, ours := stable[name]; return !ours && !strings.HasPrefix(name, "__OW_") })
					equal(t, "variables", env, stable)
				}
			}
		})
	}
}

func TestTheGuestIsTheLinuxThatActionsExpect(t *testing.T) {
	s := serve(t)
	t.Run(python, func(t *testing.T) {
		d := s.deploy(t, "linux", action{kind: python, code: testdata("eval.py")}).snapshotted()
		r := d.invoke(object{"code": `
import concurrent.futures, multiprocessing, os, socket, ssl, subprocess
import bs4, dateutil.parser, httplib2, lxml.etree, requests, simplejson
for path in "here", os.path.expanduser("~/there"), "/dev/shm/x":
    open(path, "w").close()
with multiprocessing.Pool(1) as processes, concurrent.futures.ThreadPoolExecutor(2) as threads:
    work = [processes.apply(abs, [-1]), threads.submit(abs, -2).result(), subprocess.getoutput("echo 3")]
result = {
    "uuid": open("/sys/class/dmi/id/product_uuid").read(),
    "proc": all(open("/proc/" + name).read() for name in ("self/cgroup", "cpuinfo", "meminfo", "uptime")),
    "sys": open("/sys/class/net/eth0/mtu").read(),
    "authorities": ssl.create_default_context().cert_store_stats()["x509_ca"] > 100,
    "addresses": [socket.gethostbyname(name) for name in (socket.gethostname(), "localhost", "public.test")],
    "work": work,
}`})
		equal(t, "the guest", result[object](t, r), object{
			"uuid": r.VM + "\n", "proc": true, "sys": "1500\n", "authorities": true,
			"addresses": []string{"198.18.0.2", "127.0.0.1", testbed.PublicIP}, "work": []any{1, 2, "3"},
		})
	})
	t.Run(node, func(t *testing.T) {
		d := s.deploy(t, "linux", action{kind: node, code: testdata("eval.js")}).snapshotted()
		r := d.invoke(object{"code": `return (async () => {
			const fs = require('fs'), dns = require('dns').promises, {Worker} = require('worker_threads');
			const worker = new Worker('require("worker_threads").parentPort.postMessage(6 * 7)', {eval: true});
			fs.writeFileSync('here', '');
			return {
				uuid: fs.readFileSync('/sys/class/dmi/id/product_uuid', 'utf8'),
				authorities: require('tls').rootCertificates.length > 100 && fs.statSync('/etc/ssl/certs/ca-certificates.crt').size > 1e5,
				addresses: [(await dns.lookup(require('os').hostname())).address, ...await dns.resolve4('public.test')],
				work: [(await require('events').once(worker, 'message'))[0], String(require('child_process').execSync('node --version'))],
				packages: [require('openwhisk'), require('uuid').v4, require('redis').createClient, require('body-parser'), require('debug'), require('express')].every((f) => typeof f === 'function'),
			};
		})()`})
		equal(t, "the guest", result[object](t, r), object{
			"uuid": r.VM + "\n", "authorities": true, "addresses": []string{"198.18.0.2", testbed.PublicIP},
			"work": []any{42, "v" + must(kinds.Own(node)).Version + "\n"}, "packages": true,
		})
	})
}

func TestEveryKindRunsItsOwnVersionAndAliasesSayWhatRan(t *testing.T) {
	s := serve(t, "--kind-alias", "nodejs:16=nodejs:22")
	code := map[kinds.Language]string{
		kinds.Node: `const c = require('crypto'), draw = () => [String(Math.random()), c.randomUUID(), c.randomBytes(8).toString('hex')]; draw();
			exports.main = () => ({version: process.versions.node, drawn: draw()})`,
		kinds.Python: "import platform, random\nrandom.random()\ndef main(p): return {'version': platform.python_version(), 'drawn': [str(random.random())]}",
	}
	for asked, ran := range map[string]string{
		"nodejs:10": "nodejs:18", "nodejs:default": "nodejs:20", "nodejs:16": "nodejs:22", "nodejs:24": "nodejs:24",
		"python:3.7": "python:3.10", "python:default": "python:3.11", "python:3.12": "python:3.12", "python:3.13": "python:3.13",
	} {
		t.Run(asked, func(t *testing.T) {
			kind := must(kinds.Own(ran))
			d := s.deploy(t, "version", action{kind: asked, code: code[kind.Language], annotations: fresh}).snapshotted()
			drawn := map[string]bool{}
			for range 2 {
				r := d.invoke(nil)
				got := result[struct {
					Version string
					Drawn   []string
				}](t, r)
				equal(t, "version, kind and start", []any{got.Version, r.Annotations.Get("kind"), r.Kind, r.Start}, []any{kind.Version, ran, ran, invoker.Restore})
				for _, value := range got.Drawn {
					equal(t, value+" was drawn before", drawn[value], false)
					drawn[value] = true
				}
			}
		})
	}
}
