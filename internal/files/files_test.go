package files

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestACopyKeepsContentAndHoles(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
	file, _ := os.Create(from)
	defer file.Close()
	_, _ = file.WriteAt([]byte("first"), 1<<20)
	_, _ = file.WriteAt([]byte("second"), 5<<20)
	_ = file.Truncate(16 << 20)
	if err := CopySparse(from, to, 0o600); err != nil {
		t.Fatal(err)
	}
	info, _ := os.Stat(to)
	want, _ := os.ReadFile(from)
	got, _ := os.ReadFile(to)
	if blocks := info.Sys().(*syscall.Stat_t).Blocks; len(got) != 16<<20 || !bytes.Equal(got, want) || blocks*512 > 8<<20 {
		t.Fatalf("the copy has %d bytes in %d blocks", len(got), blocks)
	}
}

func TestANewScratchClearsOnlyWhatTheDeadLeft(t *testing.T) {
	parent := t.TempDir()
	live, _ := NewScratch(t.Context(), parent)
	dead, _ := NewScratch(t.Context(), parent)
	dead.lock.Close()
	if _, err := NewScratch(t.Context(), parent); err != nil {
		t.Fatal(err)
	}
	_, liveErr := os.Stat(live.Path)
	if _, deadErr := os.Stat(dead.Path); liveErr != nil || !os.IsNotExist(deadErr) {
		t.Fatalf("live: %v; dead: %v", liveErr, deadErr)
	}
}

func TestPunchingZerosFreesTheirDiskAndChangesNoByte(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "file"), make([]byte, 4<<20+100)
	want[0], want[1<<20-1], want[len(want)-1] = 1, 2, 3
	if err := errors.Join(os.WriteFile(path, want, 0o600), PunchZeros(path)); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want) || DiskBytes(path) > 1<<20 {
		t.Errorf("it has %d bytes, which take %d", len(got), DiskBytes(path))
	}
}
