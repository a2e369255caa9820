package snapshotter

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

func TestPrefetchingReadsTheWorkingSetAndNothingElse(t *testing.T) {
	memory, workingSet := filepath.Join(t.TempDir(), "memory"), filepath.Join(t.TempDir(), workingSetFile)
	extents, _ := binary.Append(nil, binary.BigEndian, []files.Extent{{Offset: 1 << 20, Size: 2 << 20}, {Offset: 6 << 20, Size: pageBytes}})
	check(t, errors.Join(os.WriteFile(memory, make([]byte, guestBytes), 0o600), os.WriteFile(workingSet, append(extents, "cut"...), 0o600)))
	file, err := os.Open(memory)
	check(t, err)
	defer file.Close()
	check(t, errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)))
	mapped, err := unix.Mmap(int(file.Fd()), 0, guestBytes, unix.PROT_READ, unix.MAP_SHARED)
	check(t, err)
	defer func() { check(t, unix.Munmap(mapped)) }()
	cached := func() (pages int) {
		var states [guestBytes / pageBytes]byte
		_, _, _ = unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), guestBytes, uintptr(unsafe.Pointer(&states)))
		for _, state := range states {
			pages += int(state & 1)
		}
		return pages
	}
	if cached() > 0 {
		t.Skip("files stay in memory on the file system of the temporary folder")
	}
	prefetch(memory, workingSet)
	const want = 2<<20/pageBytes + 1
	for deadline := time.Now().Add(time.Minute); cached() < want && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if got := cached(); got != want {
		t.Errorf("%d pages are cached, not %d", got, want)
	}
}
