package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"github.com/spf13/pflag"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fireworks/cmd/internal/platform"
	"fireworks/microvm"
	"fireworks/microvm/firecracker"
)

// harmlessFlags hold text that a report may show. So do all flags that hold numbers, times or truth values. Any other
// could hold a secret or the name of a machine.
var harmlessFlags = []string{"hypervisor", "params", "kind-alias", "kafka-sasl"}

// facts describe the machine for a bug report, as pairs of a name and a text. They hold no host name, address or secret.
func facts(ctx context.Context, s *platform.Settings, flags *pflag.FlagSet) [][2]string {
	cpu, _ := microvm.CPU()
	features := slices.DeleteFunc(strings.Fields(cpu["flags"]), func(flag string) bool {
		return !slices.Contains([]string{"vmx", "svm", "ept", "npt", "hypervisor", "constant_tsc"}, flag)
	})
	kvm := "creates VMs"
	if err := firecracker.CheckKVM(); err != nil {
		kvm = err.Error()
	}
	system := "unknown"
	if name := regexp.MustCompile(`(?m)^PRETTY_NAME="?([^"\n]*)`).FindStringSubmatch(setting("/etc/os-release")); name != nil {
		system = name[1]
	}
	iptables, _ := exec.CommandContext(ctx, "iptables", "--version").Output()
	return [][2]string{
		{"fireworks", version},
		{"system", system + ", Linux " + setting("/proc/sys/kernel/osrelease")},
		{"processor", fmt.Sprintf("%d x %s; %s; %s", runtime.NumCPU(), cpu["model name"], cpu["address sizes"], strings.Join(features, " "))},
		{"memory", fmt.Sprint(platform.MachineBytes()>>20, " MiB")},
		{"kvm", kvm + "; nx_huge_pages " + setting("/sys/module/kvm/parameters/nx_huge_pages")},
		{"cgroup mount", describeMount("/sys/fs/cgroup", "favordynmods", "nsdelegate", "ro")},
		{"data folder", describeFolder(s.DataDir())},
		{"cache folder", describeFolder(s.CacheDir())},
		{"network", fmt.Sprintf("%s; ip_forward %s; %s", cmp.Or(strings.TrimSpace(string(iptables)), "no iptables"),
			setting("/proc/sys/net/ipv4/ip_forward"), describeUplink())},
		{"flags", describeFlags(flags)},
	}
}

func setting(path string) string {
	content, _ := os.ReadFile(path)
	return cmp.Or(strings.TrimSpace(string(content)), "unknown")
}

// describeMount gives the type of the file system that holds a path, and those of its options that are named.
func describeMount(path string, options ...string) string {
	mounts, _ := procfs.GetMounts()
	holder := &procfs.MountInfo{FSType: "unknown"}
	for _, mount := range mounts {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(mount.MountPoint, "/")+"/") && len(mount.MountPoint) >= len(holder.MountPoint) {
			holder = mount
		}
	}
	words := []string{holder.FSType}
	for _, option := range options {
		_, ofMount := holder.Options[option]
		if _, ofSystem := holder.SuperOptions[option]; ofMount || ofSystem {
			words = append(words, option)
		}
	}
	return strings.Join(words, " ")
}

// nearestFolder is the real path of a folder, or of the nearest parent of one that has not been made yet.
func nearestFolder(path string) string {
	for path, _ = filepath.Abs(path); ; path = filepath.Dir(path) {
		if real, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
			return real
		}
	}
}

func describeFolder(path string) string {
	path = nearestFolder(path)
	var disk unix.Statfs_t
	_ = unix.Statfs(path, &disk) // It then shows nothing free.
	return fmt.Sprintf("%s, %d MiB free", describeMount(path, "ro", "nodev", "noexec"), int64(disk.Bavail)*disk.Bsize>>20)
}

func describeUplink() string {
	routes, _ := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_DST)
	for _, route := range routes {
		if link, err := netlink.LinkByIndex(route.LinkIndex); err == nil {
			return fmt.Sprintf("default route over a %s with an MTU of %d", link.Type(), cmp.Or(route.MTU, link.Attrs().MTU))
		}
	}
	return "no default route"
}

func describeFlags(flags *pflag.FlagSet) string {
	var given []string
	flags.Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if strings.HasPrefix(flag.Value.Type(), "string") && !slices.Contains(harmlessFlags, flag.Name) {
			value = "(set)"
		}
		given = append(given, "--"+flag.Name+"="+value)
	})
	return strings.Join(given, " ")
}
