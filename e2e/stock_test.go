package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
)

func initParameters(variables map[string]string) (parameters []object) {
	for name, value := range variables {
		parameters = append(parameters, object{"key": name, "value": value, "init": true})
	}
	return parameters
}

func TestPythonStartsWithTheActionsVariables(t *testing.T) {
	s := serve(t)
	library := filepath.Join(t.TempDir(), "libdep.so")
	must(testbed.Shell("echo 'int answer(void) { return 42; }' | tcc -shared -nostdlib -o " + library + " -"))
	a := action{
		kind: python, annotations: fresh,
		parameters: initParameters(map[string]string{"LD_LIBRARY_PATH": "lib", "PYTHONHASHSEED": "0"}),
		code: zipOf(entry{name: "lib/libdep.so", content: string(must(os.ReadFile(library)))}, entry{name: "__main__.py", content: `
import ctypes, os, random, sys
dep = ctypes.CDLL("libdep.so")
def main(p):
    return {"seen": [dep.answer(), sys.flags.hash_randomization, os.environ.get("LD_PRELOAD")], "drawn": random.random()}`}),
	}
	drawn := map[float64]bool{}
	check := func(d deployed, start invoker.Start) {
		r := d.invoke(nil)
		got := result[struct {
			Seen  []any
			Drawn float64
		}](t, r)
		equal(t, "what it saw, and its start", []any{got.Seen, r.Start}, []any{[]any{42, 0, nil}, start})
		equal(t, "the number was drawn before", drawn[got.Drawn], false)
		drawn[got.Drawn] = true
	}
	d := s.deploy(t, "restored", a).snapshotted()
	check(d, invoker.Restore)
	check(d, invoker.Restore)
	a.annotations = unsnapshotted
	check(s.deploy(t, "cold", a), invoker.Cold)

	a.parameters = initParameters(map[string]string{"PYTHONHASHSEED": "none"})
	r := s.deploy(t, "refused", a).fails(nil, developerError, "The action did not initialize and exited unexpectedly.")
	contains(t, "the log", r.log(), "PYTHONHASHSEED must be")
	a.parameters = initParameters(map[string]string{"LD_LIBRARY_PATH": "a\x00b"})
	s.deploy(t, "impossible", a).fails(nil, developerError, "cannot be started with the action's variables")
}

func TestGuestsHaveWhatActionsLeanOnInTheStockImages(t *testing.T) {
	d := serve(t).deploy(t, "stock", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	d.answers(object{"code": `
import ctypes, ctypes.util, dbm.gnu, kafka, netifaces, pkg_resources, scrapy
with dbm.gnu.open("/tmp/db", "c") as db:
    db["key"] = "value"
result = [
    dbm.gnu.open("/tmp/db")["key"].decode(), netifaces.ifaddresses("eth0")[netifaces.AF_INET][0]["addr"],
    scrapy.Selector(text="<a>link</a>").css("a::text").get(), pkg_resources.get_distribution("kafka-python").version == kafka.__version__,
    ctypes.CDLL(ctypes.util.find_library("pq")).PQlibVersion() // 10000,
]`}, []any{"value", "198.18.0.2", "link", true, 15})
	// Without a font, every word of five letters is drawn as the same five boxes.
	d.answers(object{"code": `
import subprocess
def run(command): return subprocess.check_output(command, shell=True, cwd="/tmp", text=True).strip()
run("convert -size 160x40 label:Hello hello.png && convert -size 160x40 label:World world.png && gm convert label:Hello gm.png && git init --quiet repository")
result = [len(set(run("identify -format '%# ' hello.png world.png").split())), run("gm identify -format %w hello.png"),
    run("file --brief --mime-type hello.png"), run("fc-match --format %{family} sans-serif")]`}, []any{2, "160", "image/png", "DejaVu Sans"})
}

func TestARetiredKindKeepsItsOldBehaviour(t *testing.T) {
	s := serve(t)
	const (
		stray = "Promise.reject(new Error('stray')); return new Promise((done) => setTimeout(() => done({ok: true}), 300))"
		md4   = "return [require('crypto').createHash('md4').update('abc').digest('hex')]"
		draw  = "return [require('crypto').randomBytes(8).toString('hex'), String(Math.random())]"
	)
	old := s.deploy(t, "old", action{kind: "nodejs:14", code: testdata("eval.js"), annotations: fresh}).snapshotted()
	contains(t, "the log", old.answers(object{"code": stray}, object{"ok": true}).log(), "UnhandledPromiseRejectionWarning: Error: stray")
	old.answers(object{"code": md4}, []string{"a448017aaf21d8525fc10ae87aa6729d"})
	first, second := result[[]string](t, old.invoke(object{"code": draw})), result[[]string](t, old.invoke(object{"code": draw}))
	equal(t, "two clones drew the same", []bool{first[0] == second[0], first[1] == second[1]}, []bool{false, false})

	s.deploy(t, "new", action{kind: "nodejs:18", code: testdata("eval.js"), annotations: unsnapshotted}).
		fails(object{"code": stray}, developerError, "exited unexpectedly")
}
