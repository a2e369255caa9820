package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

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
	// tmpKiB leaves 512 MiB for files once ext4 has taken its share.
	tmpKiB = 576 << 10
	// pathMTU is for all that lies beyond the gateway. Tunnels and overlay networks carry less than 1500 bytes, and the ICMP
	// that would say so is often lost. All that carry IPv6 carry this much, and it costs 1% of a link's speed.
	pathMTU = 1280
)

func boot() error {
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
			options = fmt.Sprintf("rd_nr=1 rd_size=%d", tmpKiB)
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

// switchRoot lays RAM over the read-only image, since a container's root is writable too. With DAX the image's pages
// stay in the host's page cache, outside every snapshot. From a block device they are read into the guest's RAM.
func switchRoot() error {
	device, options := "/dev/pmem0", "dax=always"
	if os.Getenv(wire.BlockRootVariable) != "" {
		device, options = "/dev/vda", ""
	}
	if err := mount("devtmpfs", "/dev", "devtmpfs", 0, ""); err != nil {
		return err
	}
	// The kernel probes the device in the background. Each try at a damaged image prints a line, so the pauses grow, or the
	// host would end the guest for its console before it could name the cause.
	for began := time.Now(); ; time.Sleep(5*time.Millisecond + time.Since(began)/10) {
		err := mount(device, "/image", "erofs", unix.MS_RDONLY, options)
		if err == nil {
			break
		} else if time.Since(began) > 30*time.Second {
			return err
		}
	}
	return errors.Join(
		mount("tmpfs", "/changes", "tmpfs", 0, "size=640m,nr_inodes=400k"),
		os.Mkdir("/changes/upper", 0o755),
		os.Mkdir("/changes/work", 0o755),
		mount("overlay", "/new", "overlay", unix.MS_NOATIME, "lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work"),
		mount("/dev", "/new/dev", "", unix.MS_MOVE, ""),
		os.Chdir("/new"),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""),
		unix.Chroot("."),
		os.Mkdir(ActionDir, 0o755))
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
	_ = os.WriteFile(debug+"/sched/fair_server/cpu0/runtime", []byte("0"), 0)
	return unix.Unmount(debug, 0)
}

// makeTmp puts /tmp on a RAM disk. The pages of a tmpfs would be charged to the action that wrote them; a disk's page
// cache is given up under the memory limit, as in a container.
func makeTmp() error {
	if _, err := Output(time.Minute, "/usr/sbin/mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-N", "131072",
		"-O", "^has_journal,^resize_inode,^metadata_csum,uninit_bg", "-E", "nodiscard,lazy_itable_init=1", "/dev/ram0"); err != nil {
		return err
	}
	return errors.Join(
		mount("/dev/ram0", "/tmp", "ext4", unix.MS_NOATIME, "noinit_itable,discard,no_prefetch_block_bitmaps"),
		os.Remove("/tmp/lost+found"),
		unix.Chmod("/tmp", 0o1777))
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
