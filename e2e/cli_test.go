package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/kinds"
	"fireworks/rig"
	"fireworks/runtimes"
	"fireworks/snapshotter"
)

func succeeds(t *testing.T, args ...string) *command {
	t.Helper()
	c := newCommand(t, args...)
	if err := c.Run(); err != nil {
		t.Fatalf("fireworks %v: %v\n%s%s", args, err, &c.stdout, &c.stderr)
	}
	return c
}

// refuses runs a command that must fail with one message, which holds the parts.
func (c *command) refuses(t *testing.T, parts ...string) {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](c.Run()); !ok || exit.ExitCode() != 1 {
		t.Errorf("%v ended with %v", c.Args, exit)
	}
	stderr := "\n" + c.stderr.String()
	if strings.Count(stderr, "\nfireworks: ") != 1 {
		t.Errorf("not exactly one message:%s", stderr)
	}
	_, message, _ := strings.Cut(stderr, "\nfireworks: ")
	contains(t, "the message", message, parts...)
}

func tempFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRunAnswersFromARestoreAndKeepsTheSnapshot(t *testing.T) {
	checkForLeaks(t)
	file := tempFile(t, "greet.js", "function hello(p) { console.log('a log line'); return p; }")
	params := tempFile(t, "params.json", "\ufeff{\"a\": 1,\r\n \"b\": \"file\"}\r\n")
	args := []string{"run", file, "--main", "hello", "-P", params, "-p", "b", "Zoë", "-p", "c", "-5"}

	first := succeeds(t, append(args, "--compare-boot")...)
	equal(t, "standard output", first.stdout.String(), `{"a":1,"b":"Zoë","c":-5}`+"\n")
	contains(t, "standard error", first.stderr.String(), "\nmaking a snapshot of greet", "\nmade a snapshot in ", "stdout: a log line", "\nrestore: ", "\nboot: ")
	equal(t, "says that it emulates", strings.Contains(first.stderr.String(), "emulating"), !onFirecracker())

	second := succeeds(t, args...)
	equal(t, "standard output", second.stdout.String(), first.stdout.String())
	if log := second.stderr.String(); strings.Contains(log, "snapshot") || !strings.Contains(log, "\nrestore: ") {
		t.Errorf("the second run did not just restore:\n%s", log)
	}

	// A snapshot is only a cache.
	for _, entry := range snapshotter.List(dataDir) {
		if entry.Action == "guest/greet" {
			if err := os.Truncate(filepath.Join(entry.Dir, "state"), 100); err != nil {
				t.Fatal(err)
			}
		}
	}
	third := succeeds(t, args...)
	equal(t, "standard output", third.stdout.String(), first.stdout.String())
	contains(t, "standard error", third.stderr.String(), "discarding a snapshot")
}

func TestBothExamplesAnswerFromARestore(t *testing.T) {
	checkForLeaks(t)
	if *addressBits != 0 {
		contains(t, "the processor", shell("cat /proc/cpuinfo"), fmt.Sprint(*addressBits, " bits physical"))
	}
	for file, want := range map[string]string{"collatz.js": `"start":871,`, "primes.py": `"primes":168,`} {
		c := succeeds(t, "run", "../examples/"+file, "-p", "n", "1000", "-a", "fireworks-warmup", `{"n": 3000}`, "-t", "300000")
		contains(t, "the answer of "+file, c.stdout.String(), want)
		contains(t, "standard error", c.stderr.String(), "\nrestore: ", "; compiled: ")
		if rig.Nested() {
			equal(t, "whether the root is a block device", strings.Contains(c.stderr.String(), "roots on block devices"), cmp.Or(*addressBits, 40) < 40)
		}
	}
}

func TestAnnotatePrintsTheThreeStepsAndEachVerdict(t *testing.T) {
	checkForLeaks(t)
	for file, want := range map[string][2][]string{
		"../examples/primes.py":  {{"def count_primes", "jit()", "snapshot()", "call(main"}, {`primes.py:7 +count_primes +candidate`, `main +not a candidate: line \d+`}},
		"../examples/collatz.js": {{"function longest", "jit()", "hypercall()", "onParameters("}, {`collatz.js:13 +longest +candidate`, `main +not a candidate: line \d+`}},
	} {
		c := succeeds(t, "annotate", file)
		contains(t, "the rewritten "+file, c.stdout.String(), want[0]...)
		contains(t, "standard error", c.stderr.String(), "\nstarting a VM to annotate "+file)
		for _, pattern := range want[1] {
			if !regexp.MustCompile(pattern).MatchString(c.stderr.String()) {
				t.Errorf("no verdict matches %q:\n%s", pattern, &c.stderr)
			}
		}
	}
}

func TestBadInputGetsOneClearMessageAndLeavesNothing(t *testing.T) {
	good := tempFile(t, "good.js", "function main() { return {}; }")
	for name, c := range map[string]struct{ args, want []string }{
		"JavaScript syntax": {[]string{tempFile(t, "a.js", "function main() {\n  return {;\n}")}, []string{"SyntaxError", "/a.js:2"}},
		"Python syntax":     {[]string{tempFile(t, "a.py", "def main(p):\n    return {]\n")}, []string{"SyntaxError", "/a.py, line 2"}},
		"import in a zipped folder": {
			[]string{tempFile(t, "a.zip", string(zipOf(entry{name: "a/package.json"}, entry{name: "a/__main__.py", content: "\nimport absent"}, entry{name: "__MACOSX/._a"})))},
			[]string{"No module named 'absent' (/action/__main__.py, line 2)"},
		},
		"no JavaScript main": {[]string{good, "--main", "absent"}, []string{"'absent' is not a function"}},
		"no Python main":     {[]string{tempFile(t, "b.py", "x = 1")}, []string{"entry point", "main"}},
		"unknown kind":       {[]string{good, "--kind", "cobol:1"}, []string{"'cobol:1' is not supported", "'nodejs:20'", "'python:3.11'"}},
		"no such file":       {[]string{"absent.js"}, []string{"absent.js: no such file"}},
		"bad annotation":     {[]string{good, "-a", "fireworks-warmup", "7"}, []string{"fireworks-warmup must be a parameter object"}},
		"too much memory":    {[]string{good, "-m", "1025", "--max-action-memory", "1024"}, []string{"1025 MB exceeds allowed threshold of 1024 MB"}},
		"too low a ceiling":  {[]string{good, "--max-action-time", "5s"}, []string{"--max-action-time must be from 1m to 24h"}},
		"no broker":          {[]string{good, "--params", "kafka", "--kafka-brokers", "127.0.0.1:9"}, []string{"--kafka-brokers", "refused"}},
		"failing action":     {[]string{tempFile(t, "c.py", "def main(p): return {'error': 'no'}"), "-a", "fireworks-snapshot", "false"}, []string{"application error"}},
	} {
		t.Run(name, func(t *testing.T) {
			checkForLeaks(t)
			newCommand(t, append([]string{"run"}, c.args...)...).refuses(t, c.want...)
			for _, entry := range snapshotter.List(dataDir) {
				if slices.Contains([]string{"guest/a", "guest/b", "guest/c", "guest/good"}, entry.Action) {
					t.Errorf("a snapshot of %s was kept", entry.Action)
				}
			}
		})
	}
}

func TestAnUnfitMachineGetsOneClearMessageAndKeepsNothing(t *testing.T) {
	good := tempFile(t, "good.js", "function main() { return {}; }")
	t.Run("no root", func(t *testing.T) {
		// The binary and the action are passed as descriptors, since that user may not enter their folders.
		c := newCommand(t, "run", "--kind", node, "/proc/self/fd/4")
		c.Path, c.Dir = "/proc/self/fd/3", "/"
		c.ExtraFiles = []*os.File{must(os.Open(program)), must(os.Open(good))}
		c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		c.refuses(t, "needs root", "sudo")
	})
	without := func(t *testing.T, missing string) string {
		dir := t.TempDir()
		for _, tool := range []string{"iptables", "iptables-restore", "qemu-system-x86_64", "prlimit", "ldd", "mmdebstrap", "python3"} {
			if tool != missing {
				must(0, os.Symlink(must(exec.LookPath(tool)), filepath.Join(dir, tool)))
			}
		}
		return "PATH=" + dir
	}
	for missing, args := range map[string][]string{
		"iptables": nil, "qemu-system-x86_64": {"--hypervisor", "qemu"}, "mmdebstrap": {"--cache-dir", t.TempDir(), "--data-dir", t.TempDir()},
	} {
		t.Run("no "+missing, func(t *testing.T) {
			checkForLeaks(t)
			c := newCommand(t, append([]string{"run", good}, args...)...)
			c.Env = append(c.Env, without(t, missing))
			c.refuses(t, missing+" is missing", "apt-get install")

			doctor := newCommand(t, append([]string{"doctor"}, args...)...)
			doctor.Env = c.Env
			equal(t, "doctor fails", doctor.Run() != nil, true)
			contains(t, "doctor's report", doctor.stdout.String(), "FAIL", missing+" is missing")
		})
	}

	// A cache whose image was built with a root file system of zeros.
	cache := t.TempDir()
	layer := filepath.Join("layers", runtimes.ID(must(kinds.Own(node))))
	must(testbed.Shell("mkdir -p " + cache + "/" + layer + "; cd " + cache + "/" + layer + "; truncate -s 16M root; cp " + cacheDir() + "/" + layer + "/[iv]* ."))
	check(t, runtimes.Seal(filepath.Join(cache, layer)))
	for name, c := range map[string]struct{ timeout, want string }{
		"guest dies while booting": {"8m", "mount the root"}, "guest does not boot in time": {"300ms", "timed out after 300ms, and a slow or busy machine may need a higher --boot-timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			checkForLeaks(t)
			data := t.TempDir()
			newCommand(t, "run", good, "--cache-dir", cache, "--data-dir", data, "--boot-timeout", c.timeout).refuses(t, "the guest did not boot", c.want)
			equal(t, "folders left", must(filepath.Glob(data+"/*/*")), []string{data + "/images/images", data + "/images/names", data + "/images/scratch"})
			equal(t, "files left in them", must(filepath.Glob(data+"/*/*/*")), nil)
		})
	}
}

func TestABootThatTimesOutTellsTheCallerWhichFlagToRaise(t *testing.T) {
	useDataDir(t, t.TempDir())
	serve(t, "--boot-timeout", "300ms").deploy(t, "slow", action{kind: node, code: "function main() {}"}).
		fails(nil, "whisk internal error", "timed out after 300ms", "--boot-timeout")
}

func TestCtrlCLeavesNothing(t *testing.T) {
	for _, stage := range []string{"booting", "loading", "running"} {
		t.Run(stage, func(t *testing.T) {
			checkForLeaks(t)
			b := newBarrier(t)
			wait := "urllib.request.urlopen(" + string(must(json.Marshal(b.url()))) + ")"
			source := "import urllib.request\ndef main(p): " + wait
			if stage == "loading" {
				source += "\n" + wait
			}
			data := dataDir
			if stage == "booting" {
				data = t.TempDir()
			}
			c := newCommand(t, "run", tempFile(t, "interrupted.py", source), "--data-dir", data, "-t", "300000")
			// A terminal signals the whole process group.
			c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			must(0, c.Start())
			eventually(t, "it is "+stage, func() bool { return b.arrived.Load() > 0 || stage == "booting" && len(hypervisors()) > 0 })
			must(0, syscall.Kill(-c.Process.Pid, syscall.SIGINT))
			_ = c.Wait()
			equal(t, "exit status", c.ProcessState.ExitCode(), 130)
			if !strings.HasSuffix(c.stderr.String(), "\nfireworks: interrupted\n") || c.stdout.String() != "" {
				t.Errorf("it printed:\n%s%s", &c.stdout, &c.stderr)
			}
			equal(t, "files left", must(filepath.Glob(data+"/run/*")), nil)
		})
	}
}

func TestOfficialClientCreatesAndInvokesBothExamples(t *testing.T) {
	s := serve(t)
	client := exec.CommandContext(t.Context(), "node", "testdata/client.js")
	client.Env = append(os.Environ(), "__OW_API_HOST="+s.url, "__OW_API_KEY="+s.key)
	client.Stderr = os.Stderr
	output, err := client.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	equal(t, "what the client saw", json.RawMessage(output), object{
		"collatz": object{"kind": node, "answer": 871, "stored": 871, "path": "guest/collatz"},
		"primes":  object{"kind": python, "answer": 168, "stored": 168, "path": "guest/primes"},
		"listed":  []string{"collatz", "primes"}, "afterDelete": 404,
	})
}
