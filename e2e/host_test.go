package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"fireworks/e2e/testbed"
)

// hypervisors lists the PIDs of all VMs and spares. The tests have a PID namespace, or an emulated host, to themselves.
func hypervisors() (pids []string) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/stat")) {
		stat, _ := os.ReadFile(path)
		// One that is only asked for its version runs no guest.
		if words, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline")); len(words) == 0 || bytes.Contains(words, []byte("--version")) {
			continue
		}
		if text := string(stat); (strings.Contains(text, "(qemu-system") || strings.Contains(text, "(firecracker")) && !strings.Contains(text, ") Z ") {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}

// guests leaves out the spares, which have not mapped an image.
func guests() []string {
	return slices.DeleteFunc(hypervisors(), func(pid string) bool {
		maps, _ := os.ReadFile("/proc/" + pid + "/maps")
		return !bytes.Contains(maps, []byte("/root\n")) && !bytes.Contains(maps, []byte("/root (deleted)\n"))
	})
}

// hostState is all that fireworks must leave as it found it.
func hostState() string {
	state := must(testbed.Shell(`iptables -S; iptables -t nat -S; ip -4 route; ip -o link | cut -d: -f2; grep -r . /proc/sys/net/ipv4/conf/*/forwarding
		ls /run/netns 2>/dev/null || true; grep -c . /proc/self/mounts`))
	return fmt.Sprint(state, namespaces("/proc/[0-9]*/ns/net"), hypervisors(), must(filepath.Glob(dataDir+"/run/*")))
}

// namespaces names the network namespaces that the matching links lead to.
func namespaces(patterns ...string) []string {
	found := map[string]bool{}
	for _, pattern := range patterns {
		for _, path := range must(filepath.Glob(pattern)) {
			if name, _ := os.Readlink(path); strings.HasPrefix(name, "net:") {
				found[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// checkForLeaks makes the test fail if the host is not as it is now when the test ends.
func checkForLeaks(t *testing.T) {
	before := hostState()
	t.Cleanup(func() {
		if after := hostState(); after != before {
			t.Errorf("something leaked. Before:\n%s\nAfter:\n%s", before, after)
		}
	})
}

func procFile(pid, name string) string {
	content, _ := os.ReadFile("/proc/" + pid + "/" + name)
	return string(content)
}

// A mapping is an entry of a process's smaps. Its name is that of its file, without the folder.
type mapping struct {
	mode, inode, name string
	kib               map[string]int
}

func mappingsOf(pid string) (all []mapping) {
	for line := range strings.Lines(procFile(pid, "smaps")) {
		if fields := append(strings.Fields(line), ""); !strings.HasSuffix(fields[0], ":") {
			all = append(all, mapping{fields[1], fields[4], filepath.Base(fields[5]), map[string]int{}})
		} else if len(fields) > 2 && fields[2] == "kB" {
			all[len(all)-1].kib[strings.TrimSuffix(fields[0], ":")] = must(strconv.Atoi(fields[1]))
		}
	}
	return all
}

func signal(pid string, s syscall.Signal) { _ = syscall.Kill(must(strconv.Atoi(pid)), s) }

// hypervisorOf finds a VM by the name of its cgroup.
func hypervisorOf(vm string) string {
	return strings.Join(slices.DeleteFunc(hypervisors(), func(pid string) bool { return !strings.Contains(procFile(pid, "cgroup"), vm) }), "")
}

// cgroupOf returns a process's folder under one controller, and whether that is of version 2.
func cgroupOf(pid, controller string) (dir string, v2 bool) {
	for _, c := range must(must(procfs.NewProc(must(strconv.Atoi(pid)))).Cgroups()) {
		if slices.Contains(c.Controllers, controller) {
			return filepath.Join("/sys/fs/cgroup", controller, c.Path), false
		} else if c.HierarchyID == 0 {
			dir = filepath.Join("/sys/fs/cgroup", c.Path)
		}
	}
	return dir, true
}

func cgroupFile(pid, controller, v1File, v2File string) string {
	dir, v2 := cgroupOf(pid, controller)
	return filepath.Join(dir, map[bool]string{false: v1File, true: v2File}[v2])
}

func cgroupValue(pid, controller, v1File, v2File string) string {
	return strings.Fields(string(must(os.ReadFile(cgroupFile(pid, controller, v1File, v2File)))))[0]
}

// treesOf returns the cgroups of the instance that a hypervisor belongs to.
func treesOf(pid string) (trees []string) {
	for _, controller := range []string{"cpu", "memory", "pids"} {
		dir, _ := cgroupOf(pid, controller)
		trees = append(trees, filepath.Dir(dir))
	}
	return trees
}

func existing(paths []string) []string {
	return slices.DeleteFunc(append([]string{}, paths...), func(path string) bool { _, err := os.Stat(path); return err != nil })
}
