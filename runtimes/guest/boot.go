package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

const (
	// UUIDPath is the file that actions read the VM's ID from, and IDLen the length of that.
	UUIDPath = "/sys/class/dmi/id/product_uuid"
	IDLen    = len("01234567-89ab-cdef-0123-456789abcdef")
	// ActionDir is where an action's files go.
	ActionDir = "/action"
	// pathMTU is for all that lies beyond the gateway. Tunnels and overlay networks carry less than 1500 bytes, and the ICMP
	// that would say so is often lost. All that carry IPv6 carry this much, and it costs 1% of a link's speed.
	pathMTU = 1280
)

func boot() error {
	_, err := os.Stat(KitDir)
	OnOCI = err == nil
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"load modules", loadModules},
		{"mount the root", switchRoot},
		{"mount the kernel's file systems", mountKernelFS},
		{"stop the fair server", stopFairServer},
		{"make /tmp", makeTmp},
		{"add the DMI folder", addDMI},
		{"set up the network", setUpNetwork},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

func loadModules() error {
	modules, _ := filepath.Glob("/*.ko")
	for _, path := range modules {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		options := ""
		if brd, _ := filepath.Match("/*-brd.ko", path); brd {
			options = fmt.Sprintf("rd_nr=1 rd_size=%d", diskMiB()<<10)
		} else if strings.HasSuffix(path, "-msr.ko") {
			options = "allow_writes=on"
		}
		// A module for a CPU feature that this machine lacks answers ENODEV.
		if err := unix.InitModule(content, options); err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, fsType string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, fsType, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

func mountKernelFS() error {
	return errors.Join(
		mount("proc", "/proc", "proc", 0, ""),
		mount("sysfs", "/sys", "sysfs", 0, ""),
		mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, "favordynmods"),
		mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=0666"),
		mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m"),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"))
}

// stopFairServer ends the scheduler's reserve for ordinary tasks against real-time ones, which a container cannot have.
// Its timers would be overdue in every clone, and set again whenever the processor gets work.
func stopFairServer() error {
	const debug = "/sys/kernel/debug"
	if err := mount("debugfs", debug, "debugfs", 0, ""); err != nil {
		return err
	}
	// This is no stable interface, and only speed depends on it.
	servers, _ := filepath.Glob(debug + "/sched/fair_server/cpu*/runtime")
	for _, path := range servers {
		_ = os.WriteFile(path, []byte("0"), 0)
	}
	return unix.Unmount(debug, 0)
}

// addDMI supplies product_uuid, which actions read to tell machines apart and Firecracker has no SMBIOS for. Nothing
// can be created in sysfs, so /sys/class becomes a folder of links into a second mount.
func addDMI() error {
	if err := mount("sysfs", "/run/sys", "sysfs", 0, ""); err != nil {
		return err
	}
	classes, err := os.ReadDir("/run/sys/class")
	if err != nil {
		return err
	}
	err = mount("tmpfs", "/sys/class", "tmpfs", 0, "size=1m,mode=755")
	for _, class := range classes {
		if name := class.Name(); name != "dmi" {
			err = errors.Join(err, os.Symlink("/run/sys/class/"+name, "/sys/class/"+name))
		}
	}
	return errors.Join(err, os.MkdirAll(filepath.Dir(UUIDPath), 0o755), os.WriteFile(UUIDPath, []byte(strings.Repeat("0", IDLen)+"\n"), 0o444))
}

func setUpNetwork() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	eth, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	gateway := net.ParseIP(wire.GatewayIP)
	gatewayMAC, _ := net.ParseMAC(wire.GatewayMAC)
	address := &net.IPNet{IP: net.ParseIP(wire.GuestIP), Mask: net.CIDRMask(wire.PrefixLen, 32)}
	index := eth.Attrs().Index
	return errors.Join(
		os.WriteFile("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", []byte("1"), 0),
		netlink.LinkSetUp(loopback),
		netlink.AddrAdd(eth, &netlink.Addr{IPNet: address}),
		netlink.LinkSetUp(eth),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, IP: gateway, HardwareAddr: gatewayMAC, State: netlink.NUD_PERMANENT}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: gateway, MTU: pathMTU}),
		os.WriteFile("/etc/resolv.conf", []byte("nameserver "+wire.GatewayIP+"\n"), 0o644))
}
