package ship

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fireworks/rig"
)

// pathWith has none of the checkout's tools.
func pathWith(prefix string) string { return "PATH=" + prefix + "/bin:/usr/sbin:/usr/bin:/sbin:/bin" }

func hasVersion(t *testing.T, prefix, version string) {
	if got, want := run(t, "/", prefix+"/bin/fireworks", "--version"), "fireworks version "+version; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func hasDocuments(t *testing.T, prefix string) {
	doc := filepath.Join(prefix, "share/doc/fireworks")
	if read(t, doc, "LICENSE") != read(t, "/usr/share/common-licenses/Apache-2.0") {
		t.Error("LICENSE is not the text of Apache-2.0")
	}
	for _, name := range []string{"README.md", "docs/install.md", "examples/primes.py"} {
		if read(t, doc, name) != read(t, "../..", name) {
			t.Errorf("%s differs from the source's", name)
		}
	}
	linked := []string{"go"}
	for _, program := range []string{"fireworks", "fireworks-bench"} {
		build, err := buildinfo.ReadFile(filepath.Join(prefix, "bin", program))
		check(t, err)
		if len(build.Deps) == 0 {
			t.Fatalf("%s lists no modules", program)
		}
		for _, module := range build.Deps {
			linked = append(linked, module.Path)
		}
	}
	for _, name := range linked {
		if found, _ := filepath.Glob(filepath.Join(doc, "licenses", name, "[LC]*")); len(found) == 0 {
			t.Errorf("%s is linked in, and its licence is missing", name)
		}
	}
}

func reportsOnABenchmark(t *testing.T, prefix string) {
	measured := filepath.Join(prefix, "share/doc/fireworks/docs/performance/run.json")
	if report := run(t, "/", prefix+"/bin/fireworks", "bench", "--from", measured); !strings.Contains(report, "python-matrix") {
		t.Errorf("the report lacks a workload:\n%s", report)
	}
}

// startsFrom checks that the unit in a tree runs the binary under prefix.
func startsFrom(t *testing.T, tree, prefix string) {
	t.Helper()
	if unit := read(t, tree, unitFile); !strings.Contains(unit, "\nExecStart="+prefix+"/bin/fireworks standalone\n") {
		t.Errorf("the unit does not start the server under %s:\n%s", prefix, unit)
	}
}

func hasSoundUnit(t *testing.T, prefix string) {
	startsFrom(t, prefix, prefix)
	// A setting that systemd cannot read is only a warning. Warnings about this machine's own units do not count.
	if output := run(t, "/", "systemd-analyze", "verify", filepath.Join(prefix, unitFile)); strings.Contains(output, "fireworks") {
		t.Error(output)
	}
}

// completes leaves bash and fish to find their script under the prefix, as they do under /usr/local.
func completes(t *testing.T, prefix string) {
	home := t.TempDir()
	shell := func(command ...string) string {
		return run(t, home, append([]string{"env", "-i", "HOME=" + home, "XDG_DATA_DIRS=" + prefix + "/share", pathWith(prefix)}, command...)...)
	}
	const bash = `
		. /usr/share/bash-completion/bash_completion
		_completion_loader fireworks
		COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1)
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		# compopt complains outside a terminal's completion.
		[[ $(complete -p fireworks) =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" 2>/dev/null
		echo "${COMPREPLY[@]}"`
	for line, want := range map[string]string{
		"fireworks stand": "standalone", "fireworks run --data-d": "--data-dir", "fireworks bench --workl": "--workloads",
	} {
		if got := shell("bash", "-c", bash, "bash", line); got != want {
			t.Errorf("bash completes %q with %q, want %q", line, got, want)
		}
		if got, _, _ := strings.Cut(shell("fish", "-c", "complete -C $argv[1]", line), "\t"); got != want {
			t.Errorf("fish completes %q with %q, want %q", line, got, want)
		}
	}
	// zsh completes only on a terminal, so this stops at loading the function.
	const zsh = `fpath=($1 $fpath); autoload compinit; compinit -u -D; f=${_comps[fireworks]:?}; autoload +X $f; functions $f`
	if got := shell("zsh", "-fc", zsh, "zsh", prefix+"/share/zsh/site-functions"); !strings.Contains(got, "__complete") {
		t.Errorf("zsh has no function that asks fireworks for completions:\n%s", got)
	}
}

func runsAnAction(t *testing.T, prefix string) {
	// The sockets under t.TempDir would have too long a name.
	dir, err := os.MkdirTemp("", "fireworks-ship-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	const action = `function main({name}) { return {greeting: "Hello, " + name}; }`
	check(t, os.WriteFile(filepath.Join(dir, "hello.js"), []byte(action), 0o644))

	// Left to choose, a machine with KVM would try to download Firecracker.
	cmd := rig.Isolated("timeout", "--kill-after=30", "300", "env", pathWith(prefix),
		"fireworks", "run", "hello.js", "--kind", "nodejs:20", "-p", "name", "Ada",
		"--data-dir", filepath.Join(dir, "data"), "--hypervisor", cmp.Or(os.Getenv("FIREWORKS_HYPERVISOR"), "qemu"))
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("fireworks run: %v\n%s%s", err, &stdout, &stderr)
	}
	var answer struct{ Greeting string }
	if err := json.Unmarshal(stdout.Bytes(), &answer); err != nil || answer.Greeting != "Hello, Ada" {
		t.Errorf("the answer is %s\n%s", &stdout, &stderr)
	}
}
