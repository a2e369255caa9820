// Package ship tests what `make install` and `make dist` leave once the source is gone. `make test-ship` runs it.
package ship

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const unitFile = "lib/systemd/system/fireworks.service"

func TestShip(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root: run it with `make test-ship`")
	}
	// t.TempDir is inside a folder that only root can enter.
	folder, err := os.MkdirTemp("", "fireworks-ship-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(folder)) })
	source := newClone(t, folder)
	version := regexp.MustCompile(`(?m)^version: (\d.*)$`).FindStringSubmatch(read(t, source.dir, "helm/fireworks/Chart.yaml"))[1]
	commit := source.run(t, "git", "rev-parse", "--short", "HEAD")

	installed, unpacked := filepath.Join(folder, "installed"), filepath.Join(folder, "unpacked")
	source.run(t, "make", "install", "PREFIX="+installed)
	source.run(t, "make", "dist")
	check(t, os.Rename(filepath.Join(source.dir, "dist"), filepath.Join(folder, "dist")))
	t.Run("DESTDIR", func(t *testing.T) { destdirIsFilledAndEmptied(t, source, filepath.Join(folder, "destdir")) })
	t.Run("bad PREFIX", func(t *testing.T) { badPrefixIsRefused(t, source) })
	t.Run("no git", func(t *testing.T) { buildsWithoutGit(t, source, version) })
	check(t, os.RemoveAll(source.dir))
	unpack(t, filepath.Join(folder, "dist", "fireworks-"+version+"-linux-amd64.tar.gz"), unpacked)

	for _, prefix := range []string{installed, unpacked} {
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			t.Run("version", func(t *testing.T) { hasVersion(t, prefix, version+"+"+commit) })
			t.Run("documents", func(t *testing.T) { hasDocuments(t, prefix) })
			t.Run("unit", func(t *testing.T) { hasSoundUnit(t, prefix) })
			t.Run("completion", func(t *testing.T) { completes(t, prefix) })
			t.Run("bench", func(t *testing.T) { reportsOnABenchmark(t, prefix) })
			t.Run("run", func(t *testing.T) { runsAnAction(t, prefix) })
		})
	}
}

// unpack does what docs/install.md says for a prefix other than /usr/local.
func unpack(t *testing.T, archive, prefix string) {
	run(t, filepath.Dir(archive), "sha256sum", "--check", archive+".sha256")
	check(t, os.Mkdir(prefix, 0o755))
	run(t, prefix, "tar", "-xf", archive, "--strip-components=1", "--no-overwrite-dir")
	startsFrom(t, prefix, "/usr/local")
	run(t, prefix, "sed", "-i", "s|/usr/local|"+prefix+"|", unitFile)
}

func destdirIsFilledAndEmptied(t *testing.T, source clone, destdir string) {
	source.run(t, "make", "install", "DESTDIR="+destdir, "PREFIX=/opt/fw")
	startsFrom(t, filepath.Join(destdir, "opt/fw"), "/opt/fw")
	check(t, os.WriteFile(filepath.Join(destdir, "opt/fw/bin/other"), nil, 0o644))
	source.run(t, "make", "uninstall", "DESTDIR="+destdir, "PREFIX=/opt/fw")
	if left := run(t, destdir, "find", "-type", "f"); left != "./opt/fw/bin/other" {
		t.Errorf("`make uninstall` should leave only the other program, and left:\n%s", left)
	}
}

func badPrefixIsRefused(t *testing.T, source clone) {
	for _, prefix := range []string{"relative", filepath.Join(source.dir, "two words")} {
		output, err := execute(source.dir, append(source.asBuilder, "make", "install", "PREFIX="+prefix)...)
		if err == nil || !strings.Contains(output, "PREFIX must be") {
			t.Errorf("PREFIX=%s was not refused:\n%s", prefix, output)
		}
	}
}

func buildsWithoutGit(t *testing.T, source clone, version string) {
	agent := read(t, source.dir, "runtimes/built/agent")
	source.run(t, "rm", "-rf", ".git")
	source.run(t, "make", "clean", "build")
	hasVersion(t, source.dir, version)
	if read(t, source.dir, "runtimes/built/agent") != agent {
		t.Error("the agent depends on the commit, so each commit would rebuild the guest images")
	}
}
