package snapshotter

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

const (
	// workingSetFile lists the extents of memory that a snapshot's first clone touched in its first activation.
	workingSetFile = "working-set"
	// readAheadBytes is the most that every disk reads ahead for one request.
	readAheadBytes = 128 << 10
)

// NoteWorkingSet records what a clone has touched so far, unless that has been done for this snapshot.
func (s *Snapshot) NoteWorkingSet(listTouched func() ([]files.Extent, error)) error {
	path := filepath.Join(s.Dir, workingSetFile)
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	touched, err := listTouched()
	if err != nil || len(touched) == 0 {
		return err
	}
	content, err := binary.Append(nil, binary.BigEndian, touched)
	if err != nil {
		return err
	}
	// Whoever reads it half written prefetches less.
	return os.WriteFile(path, content, 0o600)
}

// prefetch has the disk read the working set in bulk while the hypervisor starts, where the clone would wait for one
// page after another. Pages that are cached cost a lookup. It is only advice, so it reports nothing.
func prefetch(memory, workingSet string) {
	content, _ := os.ReadFile(workingSet)
	extents := make([]files.Extent, len(content)/binary.Size(files.Extent{}))
	file, err := os.Open(memory)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = binary.Decode(content, binary.BigEndian, extents)
	end, _ := file.Seek(0, unix.SEEK_END)
	for chunk := range files.Chunks(extents, readAheadBytes) {
		if chunk.Offset >= end || unix.Fadvise(int(file.Fd()), chunk.Offset, chunk.Size, unix.FADV_WILLNEED) != nil {
			return
		}
	}
}
