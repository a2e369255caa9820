package snapshotter

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

// restored returns a lease on the snapshot, once it has checked that a clone would get that memory.
func restored(t *testing.T, s *store, dir string, changedBytes int64, want []byte) *Snapshot {
	t.Helper()
	snapshot := &Snapshot{Info: Info{Action: "a", Base: 1, ChangedBytes: changedBytes}, Dir: dir, store: s}
	unpack, err := snapshot.mergeOrPatch(t.Context())
	check(t, err)
	memory, err := os.ReadFile(snapshot.memory())
	if check(t, err); unpack != nil {
		patch, err := unpack()
		check(t, err)
		for _, piece := range patch {
			copy(memory[piece.Offset:], piece.Bytes)
		}
	}
	if !bytes.Equal(memory, want) {
		t.Error("a clone would get other memory than was saved")
	}
	s.merged.merging.Wait()
	return snapshot
}

func patchingStore(t *testing.T, diskBytes int64) *store {
	s := openStore(t.TempDir(), t.TempDir(), diskBytes)
	s.patches, s.shareBases, s.merged.reflinks = true, true, false
	t.Cleanup(s.merged.removing.Wait)
	return s
}

func TestUnlessBasesAreSharedOnlyACloneThatWouldWaitForAMergeIsPatched(t *testing.T) {
	dirs, memories := atRest(t, 1)
	s := patchingStore(t, 1<<30)
	s.shareBases = false
	first, second := restored(t, s, dirs[0], 1<<20, memories[0]), restored(t, s, dirs[0], 1<<20, memories[0])
	if first.HoldsMergedFile() || !second.HoldsMergedFile() || first.WasMerged || second.WasMerged {
		t.Errorf("the first is %+v, and the second %+v", first, second)
	}
}

func TestWithSharedBasesASmallDifferenceIsMergedOnlyWhenItIsRestoredOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dirs, memories := atRest(t, 1)
		s := patchingStore(t, 1<<30)
		restore := func() *Snapshot { return restored(t, s, dirs[0], 1<<20, memories[0]) }
		for range 2 * patchesBeforeMerge {
			restore()
			time.Sleep(demandPeriod + time.Second)
		}
		for range patchesBeforeMerge {
			if count, _ := s.merged.usage(); restore().merged != nil || count > 0 {
				t.Fatal("it was merged too soon")
			}
		}
		first := restore()
		if first.merged == nil || first.WasMerged {
			t.Fatal("no merged file was ready")
		}
		check(t, os.Truncate(first.merged.path, 100))
		if restore().merged != nil {
			t.Error("a file that was cut short was used")
		}
	})
}

func TestASmallDifferenceNeverTakesTheCacheOverItsBudgetAndALargeOneIsMergedAtOnce(t *testing.T) {
	dirs, memories := atRest(t, 2)
	s := patchingStore(t, 3*files.DiskBytes(filepath.Join(dirs[0], baseFile)))
	large := restored(t, s, dirs[0], maxPatchBytes+1, memories[0])
	for range 2 * patchesBeforeMerge {
		restored(t, s, dirs[1], maxPatchBytes, memories[1])
	}
	if count, _ := s.merged.usage(); !large.WasMerged || count != 1 {
		t.Errorf("the large one was merged: %v, and there are %d files", large.WasMerged, count)
	}
	s.merged.release(large.merged)
	for range patchesBeforeMerge {
		restored(t, s, dirs[1], maxPatchBytes, memories[1])
	}
	if restored(t, s, dirs[1], maxPatchBytes, memories[1]).merged == nil {
		t.Error("it did not get the room of a file that is no longer used")
	}
}

func TestADamagedDifferenceGivesNoPatch(t *testing.T) {
	dirs, _ := atRest(t, 1)
	path := filepath.Join(dirs[0], differenceFile)
	whole, err := os.ReadFile(path)
	check(t, err)
	flipped := bytes.Clone(whole)
	flipped[len(whole)/2]++
	for name, content := range map[string][]byte{"empty": {}, "a byte short": whole[:len(whole)-1], "a byte changed": flipped, "missing": nil} {
		if check(t, os.WriteFile(path, content, 0o600)); content == nil {
			check(t, os.Remove(path))
		}
		if _, err := unpackDifference(path, 1<<20); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: it gave %v", name, err)
		}
	}
}

// mountNew returns the root of an empty file system, and a function that reads how much of it is in use.
func mountNew(t *testing.T, fsType string) (dir string, used func() int64) {
	if _, err := exec.LookPath("mkfs." + fsType); err != nil || os.Geteuid() != 0 {
		t.Skip("it takes root and mkfs." + fsType)
	}
	dir, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	check(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 1<<30), exec.Command("mkfs."+fsType, image).Run()))
	if output, err := exec.Command("mount", "-o", "loop", image, dir).CombinedOutput(); err != nil {
		t.Skipf("this machine mounts no image of %s: %s", fsType, output)
	}
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir, func() int64 {
		var disk unix.Statfs_t
		root, err := os.Open(dir)
		check(t, err)
		check(t, errors.Join(unix.Syncfs(int(root.Fd())), root.Close(), unix.Statfs(dir, &disk)))
		return int64(disk.Blocks-disk.Bfree) * disk.Bsize
	}
}

func TestAMergedFileCountsForTheDiskThatItTakes(t *testing.T) {
	for fsType, reflinks := range map[string]bool{"ext4": false, "xfs": true, "btrfs": true} {
		t.Run(fsType, func(t *testing.T) {
			dir, used := mountNew(t, fsType)
			base, made := filepath.Join(dir, baseFile), filepath.Join(dir, "made")
			check(t, os.WriteFile(base, bytes.Repeat([]byte("base"), guestBytes/4), 0o600))
			cache := newMergedCache(dir, 1<<30)
			counts := func(what string, since int64) {
				taken := used() - since
				if cache.reflinks != reflinks || reflinks == (taken > guestBytes/4) || max(taken-cache.bytes, cache.bytes-taken) > 128<<10 {
					t.Errorf("%s takes %d bytes and counts for %d; reflinks: %v", what, taken, cache.bytes, cache.reflinks)
				}
			}
			before := used()
			check(t, files.CopySparse(base, made, 0o600))
			memory := scribble(t, made, 1, 60)
			changed, err := writeDifference(filepath.Join(dir, differenceFile), made, base)
			check(t, err)
			info := Info{Base: 1, ChangedBytes: files.SizeOf(changed)}
			cache.adopt(dir, info, made, changed)
			counts("an adopted file", before+files.DiskBytes(filepath.Join(dir, differenceFile)))

			// It stays, since a file system frees blocks some time after a removal.
			cache, before = newMergedCache(dir, 1<<30), used()
			f, _, err := cache.acquire(t.Context(), dir, info)
			check(t, err)
			holds(t, f, memory)
			counts("a merged file", before)
		})
	}
}
