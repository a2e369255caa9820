package systems

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

// evict puts a file out of the page cache, and makes sure of it.
func evict(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err := errors.Join(err, file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		return err
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	pages := make([]byte, (len(mapped)+os.Getpagesize()-1)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&pages[0])))
	if err := unix.Munmap(mapped); err != nil || errno != 0 {
		return fmt.Errorf("see what is cached of %s: %w", path, errors.Join(err, errno))
	}
	if slices.ContainsFunc(pages, func(state byte) bool { return state&1 != 0 }) {
		return Unavailable{errors.New("snapshots stay in memory on the file system of --data-dir")}
	}
	return nil
}

// recache reads all that a sparse file holds, and leaves nothing of it to be written back.
func recache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	extents, err := files.Extents(file)
	for _, e := range extents {
		_, readErr := io.Copy(io.Discard, io.NewSectionReader(file, e.Offset, e.Size))
		err = errors.Join(err, readErr)
	}
	return errors.Join(err, file.Sync())
}
