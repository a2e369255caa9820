package files

import (
	"bytes"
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
