package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"fireworks/invoker"
)

func (s *server) awaitMetric(t *testing.T, line string) {
	t.Helper()
	eventually(t, line, func() bool {
		response := must(http.Get(s.url + "/metrics"))
		defer response.Body.Close()
		return strings.Contains(string(must(io.ReadAll(response.Body))), "\n"+line+"\n")
	})
}

func TestARestoreTakesAWaitingHypervisorInASlotThatNoVMHasUsed(t *testing.T) {
	d := serve(t, "--grace", "0s").deploy(t, "spare", action{kind: python, code: testdata("eval.py"), annotations: fresh}).snapshotted()
	var spare string
	awaitSpare := func() {
		last := spare
		eventually(t, "one new hypervisor waits", func() bool {
			waiting := hypervisors()
			spare = strings.Join(waiting, "")
			return len(waiting) == 1 && spare != last && len(guests()) == 0
		})
		d.awaitMetric(t, "fireworks_pool_spares 1")
	}
	addresses := map[string]bool{}
	for range 2 {
		awaitSpare()
		b := newBarrier(t)
		id := d.begin(object{"url": b.url(), "code": "import urllib.request; urllib.request.urlopen(params['url']).close()"})
		b.await(t, 1)
		equal(t, "the hypervisors with a guest", guests(), []string{spare})
		addresses[string(must(os.ReadFile("/proc/"+spare+"/net/route")))] = true
		b.open()
		equal(t, "start", d.await(id).Start, invoker.Restore)
	}
	equal(t, "different networks", len(addresses), 2)

	awaitSpare()
	equal(t, "killing a spare", syscall.Kill(must(strconv.Atoi(spare)), syscall.SIGKILL), nil)
	eventually(t, "it has gone", func() bool { _, err := os.Stat("/proc/" + spare); return err != nil })
	equal(t, "the start after that", d.answers(object{"code": ""}, object{}).Start, invoker.Restore)
}

func TestAStandbyHasRunNoUserCodeAndIsAsFreshAsARestore(t *testing.T) {
	s := serve(t, "--standby", "2", "--grace", "0s")
	for kind, code := range map[string]string{
		node: `let woke; exports.afterRestore = () => { woke = Date.now() / 1000; };
			exports.main = () => ({woke, drawn: [Math.random(), require('crypto').randomUUID()].map(String)});`,
		python: "import os, random, time\ndef afterRestore():\n    global woke\n    woke = time.time()\n" +
			"def main(p): return {'woke': woke, 'drawn': [str(random.random()), os.urandom(8).hex()]}",
	} {
		d := s.deploy(t, "standby", action{kind: kind, code: code, annotations: fresh}).snapshotted()
		var drawn []string
		for _, start := range []invoker.Start{invoker.Restore, invoker.Standby, invoker.Standby} {
			asked := seconds(time.Now())
			r := d.invoke(nil)
			got := result[struct {
				Woke  float64
				Drawn []string
			}](t, r)
			if equal(t, kind+"'s start", r.Start, start); got.Woke < asked-0.01 || got.Woke > seconds(time.Now()) {
				t.Errorf("%s was asked at %f, and its hook ran at %f", kind, asked, got.Woke)
			}
			drawn = append(append(drawn, r.VM), got.Drawn...)
			s.awaitMetric(t, `fireworks_pool_vms{state="standby"} 1`)
			awaitFreeze(t)
		}
		slices.Sort(drawn)
		equal(t, "different IDs and numbers", len(slices.Compact(drawn)), 9)
		s.call("DELETE", "actions/standby", nil)
		eventually(t, "the standby has gone with its action", func() bool { return len(guests()) == 0 })
	}
}

func mergedFiles() []string { return must(filepath.Glob(dataDir + "/run/*/memory-*")) }

func TestActionsRestAsDifferencesAndTakeTurnsInASmallMergedCache(t *testing.T) {
	// Half of this is for merged files, and holds one. The store is shared, so this test gets another.
	useDataDir(t, t.TempDir())
	s := serve(t, "--grace", "0s", "--snapshot-disk", "440")
	names := []string{"first", "second"}
	actions := map[string]deployed{}
	for _, name := range names {
		actions[name] = s.deploy(t, name, action{kind: python, annotations: fresh, code: "def main(p): return ['the secret of the " + name + "']" + ballast[python]}).snapshotted()
		if entry := actions[name].snapshot(); entry.DiskBytes > 16<<20 {
			t.Errorf("%s takes %d bytes at rest", name, entry.DiskBytes)
		}
	}
	ask := func(name string) record {
		r := actions[name].answers(nil, []string{"the secret of the " + name})
		eventually(t, "its VM has gone", func() bool { return len(must(filepath.Glob(dataDir+"/run/*/"+r.VM))) == 0 && len(mergedFiles()) == 1 })
		// The file is given back straight after that.
		time.Sleep(time.Second)
		return r
	}
	ask("first")
	recycled := mergedFiles()
	for _, name := range []string{"second", "first"} {
		r := ask(name)
		equal(t, "start, and whether it merged", []any{r.Start, r.Merged}, []any{invoker.Restore, true})
		equal(t, "whether the next merged", ask(name).Merged, false)
		equal(t, "the merged files", mergedFiles(), recycled)
		found := map[string]bool{}
		eachPage(mergedFiles()[0], func(_ int64, page []byte) {
			for _, owner := range names {
				if bytes.Contains(page, []byte("the secret of the "+owner)) {
					found[owner] = true
				}
			}
		})
		equal(t, "whose secrets the merged file holds", found, object{name: true})
		if workingSet := must(os.Stat(filepath.Join(actions[name].snapshot().Dir, "working-set"))); workingSet.Size() == 0 {
			t.Error("the working set is empty")
		}
	}

	// Frozen VMs would each keep a file, so the one that was used first has to go.
	var vms []string
	for _, name := range []string{"third", "fourth"} {
		vms = append(vms, s.deploy(t, name, action{kind: python, code: counters[python] + ballast[python]}).snapshotted().answers(nil, object{"calls": 1}).VM)
		s.awaitMetric(t, `fireworks_pool_vms{state="idle"} 0`)
	}
	eventually(t, "only the later VM and its file are left", func() bool { return slices.Equal(guests(), []string{hypervisorOf(vms[1])}) && len(mergedFiles()) == 1 })

	large := s.deploy(t, "large", action{kind: python, code: "import os\nkept = os.urandom(60 << 20)\ndef main(p): return [len(kept) >> 20]", annotations: fresh})
	equal(t, "what a snapshot past its share takes", large.snapshot().DiskBytes, 0)
	contains(t, "the reason", large.answers(nil, []int{60}).Reason, "more than an eighth of --snapshot-disk")

	damaged := actions["second"].snapshot()
	equal(t, "cutting a difference", os.Truncate(filepath.Join(damaged.Dir, "difference"), 1000), nil)
	equal(t, "the start after that", actions["second"].answers(nil, []string{"the secret of the second"}).Start, invoker.Cold)
	eventually(t, "it is made again", func() bool { return actions["second"].snapshot().Generation > damaged.Generation })
}

func niced() (count int) {
	for _, pid := range guests() {
		if weight := cgroupValue(pid, "cpu", "cpu.shares", "cpu.weight"); weight == "102" || weight == "10" {
			count++
		}
	}
	return count
}

func TestABurstForANewActionMakesOneSnapshotAndYieldsToOtherActions(t *testing.T) {
	const burst = 4
	s, loading := serve(t), newBarrier(t)
	steady := s.deploy(t, "steady", action{kind: python, code: counters[python]}).snapshotted()
	d := s.deploy(t, "burst", action{kind: python, code: fmt.Sprintf("import urllib.request\nurllib.request.urlopen(%q).close()\ndef main(p): return p", loading.url())})
	var ids []string
	for n := range burst {
		ids = append(ids, d.begin(object{"n": n}))
	}
	loading.await(t, burst+1)
	equal(t, "VMs that yield while they load", niced(), burst-1)
	steady.answers(nil, object{"calls": 1})
	loading.open()
	for n, id := range ids {
		equal(t, "the answer", result[object](t, d.await(id)), object{"n": n})
	}
	d.snapshotted()
	equal(t, "VMs that yield afterwards", niced(), 0)
	equal(t, "snapshots begun", strings.Count(s.stderr.String(), `"making a snapshot" action=guest/burst`), 1)
}
