package snapshotter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"fireworks/internal/files"
	"fireworks/microvm"
)

// A Snapshot is an entry that is leased: no process removes it before Release.
type Snapshot struct {
	Info
	Dir string
	// WasMerged is set if Guest had to wait for the snapshot to be merged with its base.
	WasMerged bool

	lease  *os.File
	store  *store
	merged *mergedFile
	// memoryStamp is from when Guest found the memory to be right.
	memoryStamp files.Stamp
}

// Guest is what a clone starts from. It must have ended before Release.
func (s *Snapshot) Guest(ctx context.Context) (guest microvm.Restore, err error) {
	baseMemory := microvm.MemoryFile
	if !s.IsBase() {
		baseMemory = baseFile
	}
	sums, err := s.store.sumsOf(s.Dir, filepath.Join(s.Dir, baseMemory))
	if errors.Is(err, os.ErrNotExist) || err == nil && sums != s.Sums {
		return guest, errors.Join(ErrDamaged, err)
	} else if err != nil {
		return guest, err
	}
	if !s.IsBase() && s.merged == nil {
		if guest.Patch, err = s.mergeOrPatch(ctx); err != nil {
			return guest, fmt.Errorf("merge the snapshot with its base: %w", err)
		}
	}
	if s.memoryStamp, err = files.StampOf(s.memory()); err != nil {
		return guest, err
	}
	if !s.WasMerged {
		go prefetch(s.memory(), filepath.Join(s.Dir, workingSetFile))
	}
	return microvm.Restore{Snapshot: s.Dir, Memory: s.memory(), MemoryMiB: s.GuestMiB, CPUs: s.CPUs, Merged: s.HoldsMergedFile(), Patch: guest.Patch}, nil
}

// HoldsMergedFile reports whether Guest has given out a merged file, which then stays until Release.
func (s *Snapshot) HoldsMergedFile() bool { return s.merged != nil }

func (s *Snapshot) memory() string {
	if s.merged != nil {
		return s.merged.path
	} else if !s.IsBase() {
		return filepath.Join(s.Dir, baseFile)
	}
	return filepath.Join(s.Dir, microvm.MemoryFile)
}

// Release ends the lease. The last one takes a retired snapshot with it.
func (s *Snapshot) Release() {
	if s.merged != nil {
		s.store.merged.release(s.merged)
	}
	s.lease.Close()
	if _, err := os.Stat(filepath.Join(s.Dir, infoFile)); errors.Is(err, os.ErrNotExist) {
		_ = s.store.remove(s.Dir) // The next sweep tries again, and reports why not.
	}
}

// TakeLogs returns what loading and warming up printed, to the first caller only.
func (s *Snapshot) TakeLogs() []byte {
	path := filepath.Join(s.Dir, logsFile)
	lines, err := os.ReadFile(path)
	if err != nil || os.Remove(path) != nil {
		return nil
	}
	s.store.index.reread(keyOf(s.Dir))
	return lines
}
