package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"fireworks/e2e/testbed"
	"fireworks/internal/files"
	"fireworks/invoker"
	"fireworks/microvm"
)

var footprint = flag.Bool("footprint", false, "take the measurements of docs/footprint.md")

func onlyWhenMeasuring(t *testing.T) {
	if !*footprint {
		t.Skip("it is a measurement, which `make test-footprint` takes")
	}
}

var noops = map[string]string{node: "function main(p) { return {}; }", python: "def main(p): return {}"}

func eachLanguage(t *testing.T, measure func(t *testing.T, kind string)) {
	onlyWhenMeasuring(t)
	t.Run("node", func(t *testing.T) { measure(t, node) })
	t.Run("python", func(t *testing.T) { measure(t, python) })
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// restoreUntilMerged calls an action that reuses no VMs, and returns once its merged file is complete.
func restoreUntilMerged(d deployed) {
	eventually(d.t, "it has a merged file", func() bool {
		d.answers(nil, object{})
		return d.metric(`fireworks_snapshots{type="merged"}`) > 0
	})
	eventually(d.t, "the merge is over", func() bool {
		found := mergedFiles()
		return len(found) == 1 && time.Since(must(os.Stat(found[0])).ModTime()) > time.Second
	})
}

func TestFootprintOnDisk(t *testing.T) {
	onlyWhenMeasuring(t)
	for _, fsType := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(fsType, func(t *testing.T) {
			useDataDir(t, t.TempDir())
			must(testbed.Shell(fmt.Sprintf("truncate -s 4G %[1]s; mkfs.%s -q %[1]s; mount -o loop %[1]s %[3]s", filepath.Join(t.TempDir(), "disk"), fsType, dataDir)))
			t.Cleanup(func() { must(testbed.Shell("umount " + dataDir)) })
			used := func() (blocks float64) {
				must(fmt.Sscan(must(testbed.Shell("sync -f "+dataDir+"; sleep 2; sync -f "+dataDir+"; df -B1 --output=used "+dataDir+" | tail -n 1")), &blocks))
				return blocks / (1 << 20)
			}
			s := serve(t, "--grace", "0s")
			// The first brings the base and the image.
			s.deploy(t, "first", action{kind: node, code: noops[node]}).snapshotted()
			before := used()
			d := s.deploy(t, "noop", action{kind: node, code: noops[node], annotations: fresh}).snapshotted()
			equal(t, "the start", d.answers(nil, object{}).Start, invoker.Restore)
			patched, entry := used(), d.snapshot()
			restoreUntilMerged(d)
			t.Logf("MiB: base %.1f, difference %.1f unpacked, action %.1f while patched and %.1f when merged",
				mib(files.DiskBytes(filepath.Join(entry.Dir, "base"))), mib(entry.ChangedBytes), patched-before, used()-before)
		})
	}
}

func TestFootprintOfAPatchOnTheTimeOfARestore(t *testing.T) {
	eachLanguage(t, func(t *testing.T, kind string) {
		d := serve(t, "--grace", "0s").deploy(t, "noop", action{kind: kind, code: noops[kind], annotations: fresh}).snapshotted()
		var patched, merged []float64
		restore := func(times *[]float64) {
			eventually(t, "no VM is left", func() bool { return len(guests()) == 0 })
			d.awaitMetric(t, "fireworks_pool_spares 1")
			r := d.answers(nil, object{})
			equal(t, "the start", r.Start, invoker.Restore)
			*times = append(*times, r.StartMs)
		}
		// The two take turns, so that a busy moment of the machine's slows both.
		for range 7 {
			restoreUntilMerged(d)
			for range 3 {
				restore(&merged)
			}
			must(0, os.Remove(mergedFiles()[0]))
			for range 3 {
				restore(&patched)
			}
		}
		entry := d.snapshot()
		t.Logf("base %.1f MiB, difference %.1f MiB unpacked. A restore takes %.0f ms patched, and %.0f ms merged",
			mib(files.DiskBytes(filepath.Join(entry.Dir, "base"))), mib(entry.ChangedBytes), middleOf(patched), middleOf(merged))
	})
}

// waiters stay in main until a barrier opens, and use as little as they can for that.
var waiters = map[string]string{
	node: `const net = require("net");
function main(p) { return new Promise(done => net.connect(p.port, p.host).on("data", () => done({})).write(p.request)); }`,
	python: `import socket
def main(p):
    s = socket.socket(); s.connect((p["host"], int(p["port"]))); s.send(p["request"].encode()); s.recv(1)
    return {}`,
}

func TestFootprintOfFiftyClones(t *testing.T) {
	eachLanguage(t, func(t *testing.T, kind string) {
		const count = 50
		d, b := serve(t, "--memory", "12000").deploy(t, "waiter", action{
			kind: kind, code: waiters[kind], annotations: object{"fireworks-jit": false}, limits: object{"memory": 128},
		}).snapshotted(), newBarrier(t)
		var ids []string
		for n := range int32(count) {
			ids = append(ids, d.begin(object{"host": testbed.PublicIP, "port": testbed.WebPort, "request": "GET " + b.path + " HTTP/1.0\r\n\r\n"}))
			b.await(t, n+1)
		}
		b.open()
		for _, id := range ids {
			r := d.await(id)
			equal(t, "the start and result", []any{r.Start, result[object](t, r)}, []any{invoker.Restore, object{}})
		}
		pids := guests()
		equal(t, "the VMs", len(pids), count)
		for part, size := range meanParts(pids) {
			t.Logf("%s: %.2f MiB of PSS for each clone", part, size)
		}
	})
}

// meanParts divides up the PSS of hypervisors, and gives the mean of each part in MiB.
func meanParts(pids []string) map[string]float64 {
	parts := map[string]float64{}
	add := func(part string, kib int) { parts[part] += float64(kib) / 1024 / float64(len(pids)) }
	for _, pid := range pids {
		for _, m := range mappingsOf(pid) {
			switch add("all", m.kib["Pss"]); {
			case m.name == microvm.MemoryFile || m.name == microvm.RootFile:
				add("guest, written", m.kib["Anonymous"])
				add("guest, shared", m.kib["Pss"]-m.kib["Anonymous"])
			case m.inode != "0":
				add("hypervisor, program", m.kib["Pss"])
			default:
				add("hypervisor, heap and stacks", m.kib["Pss"])
			}
		}
	}
	return parts
}

func memoryOf(pid string) procfs.ProcSMapsRollup {
	return must(must(procfs.NewProc(must(strconv.Atoi(pid)))).ProcSMapsRollup())
}

func TestFootprintAfterALongPause(t *testing.T) {
	onlyWhenMeasuring(t)
	d := serve(t, "--grace", "0s").deploy(t, "paused", action{
		kind: python, code: fmt.Sprintf(keepsPages, 0) + ballast[python], annotations: object{"fireworks-jit": false},
	}).snapshotted()
	// The kernel keeps a page until it has been written to disk.
	must(testbed.Shell("sync " + mergedFiles()[0]))
	checkKept(d, 0, invoker.Restore)
	pid := guests()[0]
	before := memoryOf(pid).Rss
	eventually(t, "it has given back memory", func() bool { return memoryOf(pid).Rss+4<<20 < before })
	time.Sleep(time.Second)
	t.Logf("resident: %.1f MiB before, and %.1f MiB after", mib(int64(before)), mib(int64(memoryOf(pid).Rss)))
	checkKept(d, 0, invoker.Hot)
}
