package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

func flipByte(path string, at int64) {
	file, content := must(os.OpenFile(path, os.O_RDWR, 0)), []byte{0}
	defer file.Close()
	must(file.ReadAt(content, at))
	must(file.WriteAt([]byte{^content[0]}, at))
}

func TestADamagedSnapshotIsNeverRunAndIsMadeAgain(t *testing.T) {
	d := serve(t, "--grace", "0s").deploy(t, "damaged", action{kind: python, code: counters[python], annotations: fresh}).snapshotted()
	for name, damage := range map[string]func(dir string){
		"a byte of its state":         func(dir string) { flipByte(dir+"/state", must(os.Stat(dir+"/state")).Size()/2) },
		"no state":                    func(dir string) { must(0, os.Remove(dir+"/state")) },
		"a byte of its base's memory": func(dir string) { flipByte(dir+"/base", 32<<20) },
	} {
		eventually(t, "no VM is left", func() bool { return len(guests()) == 0 })
		old := d.snapshot()
		damage(old.Dir)
		equal(t, "the start with "+name, d.answers(nil, object{"calls": 1}).Start, invoker.Cold)
		remade := d.snapshot(func(e snapshotter.Entry) bool { return e.Generation > old.Generation })
		equal(t, "whether the base is new", remade.Base != old.Base, strings.Contains(name, "base"))
		equal(t, "the next start", d.answers(nil, object{"calls": 1}).Start, invoker.Restore)
	}
}

func TestASnapshotFromAnotherCPUOrBuildIsNotUsed(t *testing.T) {
	checkForLeaks(t)
	args := []string{"run", tempFile(t, "foreign.py", counters[python]), "-t", "300000"}
	succeeds(t, args...)
	ours := snapshotter.List(dataDir)
	t.Cleanup(func() {
		for _, entry := range snapshotter.List(dataDir) {
			if !slices.ContainsFunc(ours, func(e snapshotter.Entry) bool { return e.Dir == entry.Dir }) {
				must(0, os.RemoveAll(entry.Dir))
			}
		}
	})

	cpu := newCommand(t, args...)
	cpuinfo := tempFile(t, "cpuinfo", strings.Replace(string(must(os.ReadFile("/proc/cpuinfo"))), "\nflags\t\t: ", "\nflags\t\t: another ", 1))
	cpu.Path = must(exec.LookPath("unshare"))
	cpu.Args = append([]string{"unshare", "--mount", "sh", "-ec", `mount --bind "$0" /proc/cpuinfo; exec "$@"`, cpuinfo}, cpu.Args...)

	// QEMU's user has to be able to run this one.
	build, dir := newCommand(t, args...), must(os.MkdirTemp("", "build-"))
	defer os.RemoveAll(dir)
	must(0, os.Chmod(dir, 0o755))
	if binary := os.Getenv("FIREWORKS_FIRECRACKER_BIN"); onFirecracker() {
		must(testbed.Shell(fmt.Sprintf("cp %q %q/*jailer* %q; echo >>%[3]q/%q", binary, filepath.Dir(binary), dir, filepath.Base(binary))))
		build.Args = append(build.Args, "--firecracker-bin", filepath.Join(dir, filepath.Base(binary)))
	} else {
		script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && echo another || exec %s \"$@\"\n", must(exec.LookPath("qemu-system-x86_64")))
		must(0, os.WriteFile(dir+"/qemu-system-x86_64", []byte(script), 0o755))
		build.Env = append(build.Env, "PATH="+dir+":"+os.Getenv("PATH"))
	}
	for _, c := range []*command{cpu, build} {
		equal(t, "the outcome and the answer", []any{c.Run(), c.stdout.String()}, []any{nil, `{"calls":1}` + "\n"})
		contains(t, "the log", c.stderr.String(), "booting a guest", "made a snapshot", "\nrestore: ")
	}
}

func TestAnOldSnapshotServesUntilOneWithOtherAddressesIsMade(t *testing.T) {
	d := serve(t, "--snapshot-max-age", "1ms", "--grace", "0s").deploy(t, "aged", action{kind: python, code: "def main(p): return [id(None), id(main)]"}).snapshotted()
	old, first := d.snapshot(), d.invoke(nil)
	d.snapshot(func(e snapshotter.Entry) bool { return e.Base > old.Base })
	last, next := d.invoke(nil), d.invoke(nil)
	equal(t, "the starts", []invoker.Start{first.Start, last.Start, next.Start}, []invoker.Start{invoker.Restore, invoker.Hot, invoker.Restore})
	if before, after := result[[]uint64](t, first), result[[]uint64](t, next); before[0] == after[0] || before[1] == after[1] {
		t.Errorf("the addresses were %x, and are %x", before, after)
	}
	eventually(t, "the old snapshot has gone", func() bool { return len(existing([]string{old.Dir})) == 0 })
}

func TestCallersWhoVaryInitParametersGetTheirOwnAnswersAndFewSnapshots(t *testing.T) {
	d := serve(t, "--grace", "0s").deploy(t, "varied", action{
		kind: python, code: "import os\nseen = os.environ['V']\ndef main(p): return [seen]", annotations: object{"fireworks-jit": false, "fireworks-reuse": false},
		parameters: []object{{"key": "V", "value": "default", "init": true}},
	}).snapshotted()
	for n := range 10 {
		value := fmt.Sprint("v", n)
		reason := d.answers(object{"V": value}, []string{value}).Reason
		equal(t, "whether "+value+" is told that it gets no snapshot", strings.Contains(reason, "more than 8 sets of values"), n >= 8)
	}
	eventually(t, "8 more are made, and 8 kept", func() bool {
		return strings.Count(d.stderr.String(), `"made a snapshot" action=guest/varied`) == 9 && len(snapshotsOf("varied")) == 8
	})
	equal(t, "the start of one that is kept", d.answers(object{"V": "v7"}, []string{"v7"}).Start, invoker.Restore)
}

func TestAFullDiskPublishesNothingAndLosesNothing(t *testing.T) {
	disk := filepath.Join(t.TempDir(), "disk")
	useDataDir(t, t.TempDir())
	must(testbed.Shell(fmt.Sprintf("mkfs.ext4 -q -m 0 -N 1000 -O ^has_journal %s 2G; mount -o loop,noinit_itable %[1]s %s", disk, dataDir)))
	t.Cleanup(func() { must(testbed.Shell("umount " + dataDir)) })
	filler := filepath.Join(dataDir, "filler")
	leave := func(mib int) {
		must(testbed.Shell(fmt.Sprintf(`touch %s; fallocate -l $(($(stat -c %%s %[1]s) + $(stat -f -c '%%a * %%S' %[1]s))) %[1]s || true; truncate -s -%dM %[1]s`, filler, mib)))
	}
	s, b := serve(t, "--spares", "0", "--grace", "0s"), newBarrier(t)
	kept := []string{"run", tempFile(t, "kept.py", counters[python]+ballast[python]), "-t", "300000"}
	succeeds(t, kept...)
	before := snapshotsOf("kept")[0].Generation

	d := s.deploy(t, "unsaved", action{kind: python, code: atSnapshot(b), annotations: fresh})
	b.await(t, 1)
	leave(0)
	status, _ := s.call("PUT", "actions/refused", object{"exec": object{"kind": python, "code": "#" + strings.Repeat("x", 8<<20)}})
	equal(t, "the status of a deployment", status, http.StatusInternalServerError)
	b.open()
	eventually(t, "the snapshot has failed", func() bool { return strings.Contains(s.stderr.String(), `"made no snapshot" action=guest/unsaved`) })
	equal(t, "what was published, and what is left over", len(snapshotsOf("unsaved"))+len(must(filepath.Glob(dataDir+"/run/*/snapshot-*"))), 0)

	leave(40)
	equal(t, "the start without it", d.answers(object{"n": 1}, object{"n": 1}).Start, invoker.Cold)
	contains(t, "a run that cannot merge", succeeds(t, kept...).stderr.String(), "\ncold: ", "the disk is too full")
	newCommand(t, "run", tempFile(t, "new.py", counters[python])).refuses(t, "no space left on device", "MiB are free")

	must(0, os.Remove(filler))
	contains(t, "a run with room again", succeeds(t, kept...).stderr.String(), "\nrestore: ")
	equal(t, "its snapshot", snapshotsOf("kept")[0].Generation, before)
	saved := s.deploy(t, "saved", action{kind: python, code: counters[python]}).snapshotted()
	equal(t, "a new action's start", saved.invoke(nil).Start, invoker.Restore)

	leave(0)
	status, page := fetchPage(http.DefaultClient, s.url+"/healthz")
	equal(t, "health on a full disk", []any{status, strings.Contains(page, "disk is full")}, []any{http.StatusServiceUnavailable, true})
	status, _ = s.call("POST", "actions/saved?blocking=true", object{})
	equal(t, "a call on a full disk", status, http.StatusOK)
	s.stop()
}
