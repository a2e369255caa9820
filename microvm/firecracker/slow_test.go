package firecracker

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestAHostThatCreatesVMsSlowlyIsToldTheCauseAndTheRemedy(t *testing.T) {
	const (
		v2       = "cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid,nodev,noexec,relatime,nsdelegate,memory_recursiveprot 0 0\n"
		favoured = "cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid,nodev,noexec,relatime,favordynmods 0 0\n"
		hybrid   = "cgroup /sys/fs/cgroup/memory cgroup rw,relatime,memory 0 0\ncgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0\n"
		named    = v2 + "none /sys/fs/cgroup/systemd cgroup rw,name=systemd 0 0\n"
		exposed  = "KVM: Mitigation: Split huge pages"
		remount  = " on the cgroup mount. Run `sudo mount -o remount,favordynmods /sys/fs/cgroup` on the host after each boot"
	)
	for _, c := range []struct{ kernel, mounts, nx, multihit, want string }{
		{"6.1.0-40-amd64", v2, "Y", exposed, "Linux 6.1, without favordynmods" + remount},
		{"6.8.0-85-generic", v2, "N", "Not affected", "Linux 6.8, without favordynmods" + remount + ", or boot with kvm.nx_huge_pages=never"},
		{"5.15.0-157-generic", hybrid, "Y", exposed, "cgroup v1. Boot with systemd.unified_cgroup_hierarchy=1"},
		{"6.1.0-40-amd64", favoured, "Y", exposed, ""},
		{"6.1.0-40-amd64", hybrid, "never", "Not affected", ""},
		{"5.15.0-157-generic", named, "Y", exposed, ""},
		{"6.12.48+deb13-amd64", v2, "Y", exposed, ""},
		{"7.0.0", v2, "Y", exposed, ""},
	} {
		host := fstest.MapFS{}
		for path, content := range map[string]string{
			"proc/sys/kernel/osrelease": c.kernel, "proc/self/mounts": c.mounts, "sys/module/kvm/parameters/nx_huge_pages": c.nx,
			"sys/devices/system/cpu/vulnerabilities/itlb_multihit": c.multihit,
		} {
			host[path] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		if got := strings.TrimPrefix(WhySlow(host), "each new VM can take 30 to 70 ms longer under "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
