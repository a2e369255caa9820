package guest

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// Our files in a guest. Only a guest on an OCI image finds the folder in its initramfs.
const (
	KitDir     = "/.fireworks"
	BridgePath = KitDir + "/bridge"
	// CodePath has the action's code as it was deployed.
	CodePath = KitDir + "/code"
	// CgroupDir holds the action's processes.
	CgroupDir = "/sys/fs/cgroup/action"
)

// OnOCI is set if the root is an OCI image, and so holds nothing of ours.
var OnOCI bool

func codeRoomMiB() int {
	room, _ := strconv.Atoi(os.Getenv(wire.CodeRoomVariable))
	return room
}

// diskMiB is the size of the RAM disk. That is /tmp with 512 MiB for files, or on an OCI image all that is written.
func diskMiB() int {
	if OnOCI {
		return 1152 + codeRoomMiB()
	}
	return 576
}

// switchRoot lays RAM over the read-only image, since a container's root is writable too.
func switchRoot() error {
	if err := mount("devtmpfs", "/dev", "devtmpfs", 0, ""); err != nil {
		return err
	}
	fsType, mountChanges, finish := "erofs", changesInMemory, func() error { return errors.Join(os.Mkdir("/new"+ActionDir, 0o755), os.Mkdir("/new"+KitDir, 0o755)) }
	if OnOCI {
		fsType, mountChanges, finish = "ext4", changesOnDisk, func() error { return mount(KitDir, "/new"+KitDir, "", unix.MS_BIND, "") }
	}
	if err := errors.Join(mountChanges(), mountImage(fsType)); err != nil {
		return err
	}
	return errors.Join(
		os.Mkdir("/changes/upper", 0o755),
		os.Mkdir("/changes/work", 0o755),
		mount("overlay", "/new", "overlay", unix.MS_NOATIME, "lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work"),
		finish(),
		mount("/dev", "/new/dev", "", unix.MS_MOVE, ""),
		os.Chdir("/new"),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""),
		unix.Chroot("."))
}

// mountImage uses DAX where it can, so that the image's pages stay in the host's page cache, outside every snapshot. From a
// block device they are read into the guest's RAM.
func mountImage(fsType string) error {
	device, options := "/dev/pmem0", "dax=always"
	if os.Getenv(wire.BlockRootVariable) != "" {
		device, options = "/dev/vda", ""
	}
	// The kernel probes the device in the background. Each try at a damaged image prints a line, so the pauses grow, or the
	// host would end the guest for its console before it could name the cause.
	for began := time.Now(); ; time.Sleep(5*time.Millisecond + time.Since(began)/10) {
		if err := mount(device, "/image", fsType, unix.MS_RDONLY, options); err == nil || time.Since(began) > 30*time.Second {
			return err
		}
	}
}

// changesInMemory suits our own kinds, where it is the agent that writes the action's files, and is charged for them.
func changesInMemory() error {
	return mount("tmpfs", "/changes", "tmpfs", 0, fmt.Sprintf("size=%dm,nr_inodes=400k", 640+codeRoomMiB()))
}

// changesOnDisk is for an image's server, which unpacks and compiles the code itself. The tools are the initramfs's.
func changesOnDisk() error {
	return errors.Join(mountDisk("/changes"), os.RemoveAll("/usr"), os.RemoveAll("/lib"), os.RemoveAll("/lib64"))
}

func makeTmp() error {
	if OnOCI {
		return nil
	}
	return errors.Join(mountDisk("/tmp"), unix.Chmod("/tmp", 0o1777))
}

// mountDisk formats the RAM disk. The pages of a tmpfs would be charged to the action that wrote them; a disk's page cache
// is given up under the memory limit, as in a container.
func mountDisk(target string) error {
	if _, err := Output(time.Minute, "/usr/sbin/mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-N", "131072",
		"-O", "^has_journal,^resize_inode,^metadata_csum,uninit_bg", "-E", "nodiscard,lazy_itable_init=1", "/dev/ram0"); err != nil {
		return err
	}
	return errors.Join(
		mount("/dev/ram0", target, "ext4", unix.MS_NOATIME, "noinit_itable,discard,no_prefetch_block_bitmaps"),
		os.Remove(target+"/lost+found"))
}
