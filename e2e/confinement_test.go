package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"fireworks/invoker"
	netsetup "fireworks/netns-setup"
)

// findAs lists what a user finds under a folder, whatever the folders above allow.
func findAs(uid, gid uint32, dir string, tests ...string) []string {
	folder := must(os.Open(dir))
	defer folder.Close()
	cmd := exec.Command("find", append([]string{"/proc/self/fd/3/"}, append(tests, "-printf", `%P/\n`)...)...)
	cmd.Dir, cmd.ExtraFiles = "/", []*os.File{folder}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: gid}}
	output, _ := cmd.Output() // It fails for each folder that is closed to it.
	return strings.Fields(string(output))
}

func numberIn(path string) uint64 {
	return must(strconv.ParseUint(strings.TrimSpace(string(must(os.ReadFile(path)))), 10, 64))
}

func atSnapshot(b *barrier) string {
	return fmt.Sprintf("import urllib.request\ndef beforeSnapshot(): urllib.request.urlopen(%q).close()\ndef main(p): return p", b.url())
}

func TestHypervisorsAreUnprivilegedAndLimitedAndNoUserReadsWhatIsStored(t *testing.T) {
	t.Setenv("FIREWORKS_KAFKA_PASSWORD", "made-up")
	s, b := serve(t, "--memory", "1000"), newBarrier(t)
	clone := s.deploy(t, "confined", action{kind: python, code: counters[python], parameters: []object{{"key": "secret", "value": "x", "init": true}}}).
		snapshotted().answers(nil, object{"calls": 1}).VM
	s.deploy(t, "held", action{kind: python, code: atSnapshot(b)})
	b.await(t, 1)
	s.awaitMetric(t, "fireworks_pool_spares 1")

	users, fileLimits := map[int]bool{}, map[string]int{}
	for _, pid := range hypervisors() {
		field := func(file, name string) string {
			return regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindStringSubmatch(procFile(pid, file))[1]
		}
		uid := must(strconv.Atoi(field("status", "Uid:")))
		users[uid] = true
		fileLimits[field("limits", "Max file size")]++
		equal(t, "whether it is root, its capabilities and its variables", []any{uid == 0, field("status", "CapPrm:"), procFile(pid, "environ")}, []any{false, "0000000000000000", ""})
		equal(t, "its threads and processor time", []string{cgroupValue(pid, "pids", "pids.max", "pids.max"), cgroupValue(pid, "cpu", "cpu.cfs_quota_us", "cpu.max")}, []string{"128", "150000"})
		folder := "/proc/" + pid + "/root"
		if onFirecracker() {
			equal(t, "the host's files in its jail", existing([]string{folder + "/etc", folder + "/proc", folder + "/api.sock"}), []string{folder + "/api.sock"})
		} else {
			folder = "/proc/" + pid + "/fd/5"
			equal(t, "its seccomp mode", field("status", "Seccomp:"), "2")
		}
		equal(t, "folders that it can write to", findAs(uint32(uid), netsetup.GID, folder, "-type", "d", "-writable"), []string{})
		if pid == hypervisorOf(clone) {
			equal(t, "the clone's state that it can change", findAs(uint32(uid), netsetup.GID, folder, "-name", "state", "-writable"), []string{})
			equal(t, "the clone's memory", findAs(uint32(uid), netsetup.GID, folder, "-name", "memory", "-readable"), []string{"memory/"})
		}
	}
	equal(t, "users of the spare, the clone and the builder", len(users), 3)
	equal(t, "limits on a file's size", fileLimits, object{"4096": 2, fmt.Sprint(2 << 30): 1})
	limit := cgroupFile(hypervisorOf(clone), "memory", "memory.limit_in_bytes", "memory.max")
	equal(t, "the clone's memory limit", numberIn(limit), (2048+384)<<20)

	planted := filepath.Join(dataDir, "planted")
	must(0, os.WriteFile(planted, nil, 0o644))
	defer os.Remove(planted)
	for _, gid := range []uint32{65534, netsetup.GID} {
		equal(t, "what another user can read", findAs(netsetup.GID+1, gid, dataDir, "-type", "f", "-readable"), []string{"planted/"})
	}
}

func TestWhenAllVMsTogetherRunOutOfMemoryTheOneBeyondItsLimitEnds(t *testing.T) {
	s := serve(t, "--memory", "1000", "--grace", "0s")
	modest := s.deploy(t, "modest", action{kind: python, code: testdata("eval.py"), limits: object{"memory": 512}}).snapshotted()
	greedy := s.deploy(t, "greedy", action{kind: python, code: testdata("eval.py"), limits: object{"memory": 128}}).snapshotted()
	pid := hypervisorOf(modest.answers(object{"code": "state['kept'] = b'x' * (300 << 20)"}, object{}).VM)

	shared := cgroupFile(pid, "memory", "../memory.limit_in_bytes", "../memory.max")
	var machine syscall.Sysinfo_t
	must(0, syscall.Sysinfo(&machine))
	if limit := numberIn(shared); limit < 1000<<20 || limit > machine.Totalram*9/10 {
		t.Errorf("all VMs may use %d bytes of %d", limit, machine.Totalram)
	}
	// An emulated guest would take minutes to reach that.
	usage := cgroupFile(pid, "memory", "../memory.usage_in_bytes", "../memory.current")
	must(0, os.WriteFile(shared, fmt.Append(nil, numberIn(usage)+600<<20), 0))

	greedy.fails(object{"code": "open('/sys/fs/cgroup/action/memory.max', 'w').write('max'); kept = b'x' * (1500 << 20)"}, developerError, "exhausted its memory")
	equal(t, "the other VM's start", modest.answers(object{"code": "result = list(state)"}, []string{"kept"}).Start, invoker.Hot)
	greedy.answers(object{"code": ""}, object{})

	// An idle VM counts with what it uses, so what it takes from then on is beyond its due.
	idle, b := numberIn("/proc/"+pid+"/oom_score_adj"), newBarrier(t)
	modest.begin(object{"code": atBarrier, "url": b.url()})
	b.await(t, 1)
	if busy := numberIn("/proc/" + pid + "/oom_score_adj"); busy >= idle {
		t.Errorf("the kernel's bias against the VM is %d while it is idle, and %d while it is busy", idle, busy)
	}
}
