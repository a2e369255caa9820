package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
)

func killGuests(t *testing.T) {
	eventually(t, "there is a guest", func() bool { return len(guests()) > 0 })
	killed := guests()
	for _, pid := range killed {
		signal(pid, syscall.SIGKILL)
	}
	eventually(t, "they have gone", func() bool { return len(existing([]string{"/proc/" + killed[0]})) == 0 })
}

func TestAHypervisorThatIsKilledCostsAtMostItsActivation(t *testing.T) {
	t.Run("booting", func(t *testing.T) {
		checkForLeaks(t)
		useDataDir(t, t.TempDir())
		c := newCommand(t, "run", "testdata/eval.py", "-p", "code", "pass", "-a", "fireworks-snapshot", "false", "-t", "300000")
		must(0, c.Start())
		killGuests(t)
		equal(t, "whether it failed", c.Wait() != nil, true)
		contains(t, "the message", c.stderr.String(), "fireworks: ", "the guest did not boot")
		succeeds(t, c.Args[1:]...)
	})

	s := serve(t, "--grace", "0s", "--standby", "1")
	t.Run("loading and making a snapshot", func(t *testing.T) {
		b := newBarrier(t)
		d := s.deploy(t, "loading", action{kind: python, code: fmt.Sprintf("import urllib.request\nurllib.request.urlopen(%q).close()\ndef main(p): return p", b.url())})
		id := d.begin(nil)
		b.await(t, 2)
		killGuests(t)
		contains(t, "the result", string(d.await(id).Response.Result), "did not initialize and exited unexpectedly")
		b.open()
		d.answers(nil, object{})
		equal(t, "its snapshots", len(snapshotsOf("loading")), 0)
	})

	d := s.deploy(t, "victim", action{kind: python, code: testdata("eval.py")}).snapshotted()
	made := d.snapshot().Generation
	restores := func(stage string, r record) {
		result[object](t, r)
		equal(t, "the start after a kill while "+stage, r.Start, invoker.Restore)
	}
	nothing := object{"code": ""}

	eventually(t, "only the spare is left", func() bool { return len(guests()) == 0 && len(hypervisors()) == 1 })
	s.awaitMetric(t, "fireworks_pool_spares 1")
	spare := hypervisors()[0]
	signal(spare, syscall.SIGSTOP)
	id := d.begin(nothing)
	s.awaitMetric(t, "fireworks_pool_spares 0")
	signal(spare, syscall.SIGKILL)
	restores("restoring", d.await(id))

	b := newBarrier(t)
	id = d.begin(object{"code": atBarrier, "url": b.url()})
	b.await(t, 1)
	killGuests(t)
	r := d.await(id)
	equal(t, "the status, and how often it ran", []any{r.Response.Status, b.arrived.Load()}, []any{developerError, 1})
	restores("running", d.invoke(nothing))

	s.awaitMetric(t, `fireworks_pool_vms{state="frozen"} 1`)
	killGuests(t)
	restores("frozen", d.invoke(nothing))
	equal(t, "the snapshot", d.snapshot().Generation, made)

	d = s.deploy(t, "victim", action{kind: python, code: testdata("eval.py"), annotations: fresh}).snapshotted()
	d.invoke(nothing)
	s.awaitMetric(t, `fireworks_pool_vms{state="standby"} 1`)
	awaitFreeze(t)
	killGuests(t)
	restores("standing by", d.invoke(nothing))
}

func TestTheStartAfterAKillClearsItsLeftoversAndNobodyElses(t *testing.T) {
	d := serve(t, "--spares", "0").deploy(t, "neighbour", action{kind: python, code: testdata("eval.py")}).snapshotted()
	outside := testbed.PublicIP + ":" + testbed.WebPort
	ask := func() record {
		return d.answers(object{"code": reach, "hosts": []string{outside}}, object{outside: testbed.HostIP})
	}
	neighbour := hypervisorOf(ask().VM)
	eventually(t, "it has no other VM", func() bool { return len(hypervisors()) == 1 })
	before := hostState()

	// Three at once, so that the next start does not simply take over the only one's place.
	running, saving, booting := newBarrier(t), newBarrier(t), t.TempDir()
	run := []string{"run", "testdata/eval.py", "-t", "300000", "-p", "url", running.url(), "-p", "code"}
	victims := []*command{
		newCommand(t, append(run, atBarrier)...),
		newCommand(t, "run", tempFile(t, "unsaved.py", atSnapshot(saving)), "-t", "300000"),
		newCommand(t, append(run, "pass", "--data-dir", booting)...),
	}
	must(0, victims[0].Start())
	running.await(t, 1)
	must(0, victims[1].Start())
	saving.await(t, 1)
	must(0, victims[2].Start())
	eventually(t, "the third boots", func() bool { return len(guests()) == 4 })
	var trees []string
	for _, pid := range slices.DeleteFunc(guests(), func(pid string) bool { return pid == neighbour }) {
		trees = append(trees, treesOf(pid)...)
	}
	for _, victim := range victims {
		must(0, victim.Process.Kill())
		_ = victim.Wait()
	}
	eventually(t, "their VMs and links have gone with them", func() bool {
		return len(hypervisors()) == 1 && strings.Count(must(testbed.Shell("ip -o link")), ": fwks") == 1
	})
	equal(t, "whether they left something", hostState() != before, true)

	if next := succeeds(t, append(run, "pass")...).stderr.String(); strings.Contains(next, "snapshot") || !strings.Contains(next, "\nrestore: ") {
		t.Errorf("the next start did not just restore:\n%s", next)
	}
	equal(t, "the host", hostState(), before)
	equal(t, "their cgroups", existing(trees), []string{})
	equal(t, "half-made snapshots", len(must(filepath.Glob(booting+"/snapshots/*/*")))+len(snapshotsOf("unsaved")), 0)
	equal(t, "the neighbour's start", ask().Start, invoker.Hot)
}

func TestAKillWhileASnapshotIsSavedTriedOrStoredLeavesItWholeOrAbsent(t *testing.T) {
	written := func(name string) bool { return len(must(filepath.Glob(dataDir+"/run/*/snapshot-*/"+name))) > 0 }
	var saver []string
	saving := func() bool { saver = hypervisors(); return written("state") }
	trying := func() bool { now := hypervisors(); return len(now) == 1 && !slices.Equal(now, saver) }
	storing := func() bool { return written("difference") }
	succeeds(t, "run", "testdata/eval.py", "-p", "code", "pass", "-t", "300000")
	for name, c := range map[string]struct {
		stages     []func() bool
		hypervisor bool
	}{
		"saved": {stages: []func() bool{saving}}, "stored": {stages: []func() bool{storing}},
		"saver": {[]func() bool{saving}, true}, "trial": {[]func() bool{saving, trying}, true},
	} {
		t.Run(name, func(t *testing.T) {
			checkForLeaks(t)
			victim := newCommand(t, "run", tempFile(t, name+".py", counters[python]), "-t", "300000")
			must(0, victim.Start())
			// A busy machine may let a stage slip by unseen, and the kill then comes later.
			for _, reached := range c.stages {
				for began := time.Now(); !reached() && !strings.Contains(victim.stderr.String(), "made a snapshot"); time.Sleep(5 * time.Millisecond) {
					if time.Since(began) > patience {
						t.Fatal(&victim.stderr)
					}
				}
			}
			targets := []string{fmt.Sprint(victim.Process.Pid)}
			if c.hypervisor {
				targets = hypervisors()
			}
			for _, pid := range targets {
				signal(pid, syscall.SIGKILL)
			}
			t.Log(victim.Wait(), "\n", &victim.stderr)
			next := succeeds(t, victim.Args[1:]...)
			equal(t, "the next answer, and the snapshots", []any{next.stdout.String(), len(snapshotsOf(name))}, []any{`{"calls":1}` + "\n", 1})
			if log := next.stderr.String(); !strings.Contains(log, "\nrestore: ") || strings.Contains(log, "discarding") || strings.Contains(log, "booting") {
				t.Errorf("the next start printed:\n%s", log)
			}
		})
	}
}
