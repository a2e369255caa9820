package firecracker

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// WhySlow says which of the host's settings can delay each new VM, and how to change it. It returns nothing for a host
// that has none. host is the root of the file system.
//
// KVM starts a thread for each VM, to recover huge pages, and moves it into the hypervisor's cgroups. That move is slow
// under cgroup v1, and since Linux 6.0 under v2 too unless it is mounted with favordynmods. From 6.12.2 on the thread is
// made in place. It all happens while a snapshot loads, so a spare cannot do it ahead.
func WhySlow(host fs.FS) string {
	read := func(path string) string {
		content, _ := fs.ReadFile(host, path)
		return strings.TrimSpace(string(content))
	}
	if read("sys/module/kvm/parameters/nx_huge_pages") == "never" {
		return ""
	}
	var v1, favoured bool
	for line := range strings.Lines(read("proc/self/mounts")) {
		if fields := strings.Fields(line); len(fields) > 3 {
			options := strings.Split(fields[3], ",")
			v1 = v1 || fields[2] == "cgroup" && slices.Contains(options, "memory")
			favoured = favoured || fields[2] == "cgroup2" && slices.Contains(options, "favordynmods")
		}
	}
	version := make([]int, 3)
	_, _ = fmt.Sscanf(read("proc/sys/kernel/osrelease"), "%d.%d.%d", &version[0], &version[1], &version[2]) // A part that is missing stays 0.
	var cause, remedy string
	switch {
	case v1:
		cause, remedy = "cgroup v1", "Boot with systemd.unified_cgroup_hierarchy=1"
	case !favoured && version[0] == 6 && slices.Compare(version, []int{6, 12, 2}) < 0:
		cause = fmt.Sprintf("Linux 6.%d, without favordynmods on the cgroup mount", version[1])
		remedy = "Run `sudo mount -o remount,favordynmods /sys/fs/cgroup` on the host after each boot"
	default:
		return ""
	}
	// The thread is part of a defence that other processors need.
	if read("sys/devices/system/cpu/vulnerabilities/itlb_multihit") == "Not affected" {
		remedy += ", or boot with kvm.nx_huge_pages=never"
	}
	return fmt.Sprintf("each new VM can take 30 to 70 ms longer under %s. %s", cause, remedy)
}
