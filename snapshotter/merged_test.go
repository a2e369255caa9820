package snapshotter

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"fireworks/internal/files"
)

const guestBytes = 8 << 20

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scribble writes random pages and pages of zeros, into holes too.
func scribble(t *testing.T, path string, seed byte, count int) []byte {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	check(t, err)
	source := rand.NewChaCha8([32]byte{seed})
	for n := range count {
		content := make([]byte, 1+rand.New(source).IntN(3*pageBytes))
		if n%4 > 0 {
			_, _ = source.Read(content)
		}
		_, err := file.WriteAt(content, rand.New(source).Int64N(guestBytes-int64(len(content))))
		check(t, err)
	}
	check(t, errors.Join(file.Truncate(guestBytes), file.Close()))
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

// atRest makes that many snapshots of one base, and returns their folders with the memory of each.
func atRest(t *testing.T, count int) (dirs []string, memories [][]byte) {
	base := filepath.Join(t.TempDir(), "base")
	scribble(t, base, 0, 400)
	for n := range count {
		dir, memory := t.TempDir(), filepath.Join(t.TempDir(), "memory")
		check(t, errors.Join(files.CopySparse(base, memory, 0o600), os.Link(base, filepath.Join(dir, baseFile))))
		dirs, memories = append(dirs, dir), append(memories, scribble(t, memory, byte(n+1), 20))
		_, err := writeDifference(filepath.Join(dir, differenceFile), memory, base)
		check(t, err)
	}
	return dirs, memories
}

func holds(t *testing.T, f *mergedFile, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(f.path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the merged file of %s is not its memory: %v", f.snapshot, err)
	}
}

func TestARecycledFileHoldsNothingOfItsLastSnapshotAndALeasedOneStays(t *testing.T) {
	dirs, memories := atRest(t, 3)
	if size := files.DiskBytes(filepath.Join(dirs[0], differenceFile)); size > 20*4*pageBytes {
		t.Errorf("a difference of 20 small writes takes %d bytes", size)
	}
	cache := newMergedCache(t.TempDir(), files.DiskBytes(filepath.Join(dirs[0], baseFile))*29/10)
	acquire := func(n int, wantMerged bool) *mergedFile {
		f, merged, err := cache.acquire(t.Context(), dirs[n], Info{Base: 1})
		if check(t, err); merged != wantMerged {
			t.Errorf("snapshot %d was merged: %v", n, merged)
		}
		holds(t, f, memories[n])
		return f
	}
	leased, first := acquire(0, true), acquire(1, true)
	cache.release(first)
	for _, n := range []int{2, 1, 2} {
		f := acquire(n, true)
		if cache.release(f); f.path != first.path {
			t.Errorf("snapshot %d got a new file", n)
		}
	}
	cache.release(acquire(2, false))
	cache.drop(dirs[0])
	holds(t, leased, memories[0])
	cache.release(leased)
	cache.close()
	if left, _ := os.ReadDir(cache.dir); len(left) > 0 || cache.bytes != 0 {
		t.Errorf("%v are left, and count for %d bytes", left, cache.bytes)
	}
}

func TestClonesOfManySnapshotsGetTheirOwnMemoryFromACacheThatIsTooSmall(t *testing.T) {
	dirs, memories := atRest(t, 4)
	cache := newMergedCache(t.TempDir(), files.DiskBytes(filepath.Join(dirs[0], baseFile))*3/2)
	var clones sync.WaitGroup
	for range 4 {
		clones.Go(func() {
			for range 10 {
				n := rand.IntN(len(dirs))
				f, _, err := cache.acquire(t.Context(), dirs[n], Info{Base: 1})
				if err != nil {
					t.Error(err)
					return
				}
				holds(t, f, memories[n])
				cache.release(f)
			}
		})
	}
	clones.Wait()
	cache.removing.Wait()
	if left, _ := os.ReadDir(cache.dir); len(left) != 1 || cache.bytes > cache.limitBytes {
		t.Errorf("%d files take %d bytes of %d", len(left), cache.bytes, cache.limitBytes)
	}
}

func TestADamagedDifferenceIsRefusedAndLeavesNoFile(t *testing.T) {
	dirs, _ := atRest(t, 1)
	path := filepath.Join(dirs[0], differenceFile)
	whole, err := os.ReadFile(path)
	check(t, err)
	flipped := bytes.Clone(whole)
	flipped[len(whole)/2] ^= 1
	cache := newMergedCache(t.TempDir(), 1<<30)
	for name, content := range map[string][]byte{"empty": nil, "cut": whole[:len(whole)-1], "flipped": flipped} {
		check(t, os.WriteFile(path, content, 0o600))
		if _, _, err := cache.acquire(t.Context(), dirs[0], Info{Base: 1}); err == nil {
			t.Errorf("the %s one was merged", name)
		}
	}
	cache.removing.Wait()
	if left, _ := os.ReadDir(cache.dir); len(left) > 0 || cache.bytes != 0 {
		t.Errorf("%v are left, and count for %d bytes", left, cache.bytes)
	}
}
