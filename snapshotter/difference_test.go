package snapshotter

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"fireworks/internal/files"
)

// cleared returns the files of a guest that has cleared its memory, apart from the last page.
func cleared(t *testing.T) (difference, memory, base string) {
	dir := t.TempDir()
	difference, memory, base = filepath.Join(dir, differenceFile), filepath.Join(dir, "memory"), filepath.Join(dir, baseFile)
	check(t, os.WriteFile(base, bytes.Repeat([]byte{1}, 4*chunkBytes), 0o600))
	check(t, os.WriteFile(memory, append(make([]byte, 4*chunkBytes-pageBytes), bytes.Repeat([]byte{2}, pageBytes)...), 0o600))
	return difference, memory, base
}

func TestPagesThatHaveBecomeHolesAreInTheDifference(t *testing.T) {
	difference, memory, base := cleared(t)
	check(t, files.PunchZeros(memory))
	if files.DiskBytes(memory) > chunkBytes {
		t.Skip("this file system makes no holes")
	}
	_, err := writeDifference(difference, memory, base)
	check(t, err)
	merged, err := os.OpenFile(base, os.O_WRONLY, 0)
	check(t, err)
	_, err = applyDifference(difference, merged)
	check(t, errors.Join(err, merged.Close()))
	got, _ := os.ReadFile(base)
	if want, _ := os.ReadFile(memory); len(want) == 0 || !bytes.Equal(got, want) {
		t.Error("the clone would see the base's bytes where the action has zeros")
	}
}

func TestADifferenceWithASkippedBlockIsDamaged(t *testing.T) {
	difference, memory, base := cleared(t)
	_, err := writeDifference(difference, memory, base)
	check(t, err)
	whole, err := os.ReadFile(difference)
	check(t, err)
	blocks := 0
	// A block begins with its type and three bytes of length. The first only names the format.
	for at := 10; at < len(whole); at += 4 + int(whole[at+1]) + int(whole[at+2])<<8 + int(whole[at+3])<<16 {
		flipped := bytes.Clone(whole)
		flipped[at] |= 0x80
		check(t, os.WriteFile(difference, flipped, 0o600))
		if _, err := unpackDifference(difference, 0); !errors.Is(err, ErrDamaged) {
			t.Errorf("without the block at %d it gave %v", at, err)
		}
		blocks++
	}
	if blocks < 4 {
		t.Errorf("there were only %d blocks", blocks)
	}
}
