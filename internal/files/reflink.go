package files

import (
	"errors"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HasReflinks reports whether files in that folder can share blocks, so that a copy takes no room until it is written to.
func HasReflinks(dir string) bool {
	var pair [2]int
	for n := range pair {
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		pair[n] = fd
	}
	return unix.IoctlFileClone(pair[0], pair[1]) == nil
}

// The ioctl FS_IOC_FIEMAP, which lists where a file's blocks are.
const (
	fiemapIoctl  = 0xC020660B
	fiemapSync   = 1
	extentShared = 0x2000
)

type fiemap struct {
	start, length           uint64
	flags, mapped, count, _ uint32
	extents                 [256]struct {
		logical, _, length uint64
		_                  [2]uint64
		flags              uint32
		_                  [3]uint32
	}
}

// UnsharedBytes is what removing a file would free. It writes the file to disk, since only that settles which blocks are its own.
func UnsharedBytes(path string) (bytes int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for m := (fiemap{}); ; {
		m.length, m.flags, m.count = math.MaxInt64-m.start, fiemapSync, uint32(len(m.extents))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), fiemapIoctl, uintptr(unsafe.Pointer(&m))); errno != 0 {
			return 0, errno
		} else if m.mapped == 0 {
			return bytes, nil
		}
		for _, e := range m.extents[:m.mapped] {
			if m.start = e.logical + e.length; e.flags&extentShared == 0 {
				bytes += int64(e.length)
			}
		}
	}
}

// unshareByBlock keeps XFS from setting aside 128 KiB around each block that is written over a shared one. Other file
// systems refuse the hint, and need none.
func unshareByBlock(file *os.File) {
	const getIoctl, setIoctl, hasCOWSize = 0x801C581F, 0x401C5820, 0x10000
	var attributes struct{ flags, _, _, _, cowBytes, _, _ uint32 }
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), getIoctl, uintptr(unsafe.Pointer(&attributes))); errno == 0 {
		attributes.flags, attributes.cowBytes = attributes.flags|hasCOWSize, 4096
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, file.Fd(), setIoctl, uintptr(unsafe.Pointer(&attributes)))
	}
}
