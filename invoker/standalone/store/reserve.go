package store

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

const (
	reserveBytes = 32 << 20
	// keptForEnds is the part of the reserve that admits no new activation. It is for the records of those that run.
	keptForEnds = 4 << 20
	// leastFree is the room below which a disk counts as full.
	leastFree = 8 << 20
)

// IsFull reports whether an error comes from a full disk.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// A reserve is room on the disk that is held back for records, so that calls go on when something else has filled it.
type reserve struct {
	dir string

	mu   sync.Mutex
	file *os.File
	size int64
}

// refill takes back what has been drawn. It fails if the disk is too full for that.
func (r *reserve) refill() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The first try is made anyway, since root may still have room on a disk that is full for other users.
	full := files.NeedRoom(r.dir, reserveBytes-r.size+leastFree)
	if r.size == reserveBytes || full != nil && r.file != nil {
		return full
	}
	if r.file == nil {
		if r.file, err = files.Unnamed(r.dir); err != nil {
			return err
		}
	}
	// A file system that cannot allocate ahead goes without a reserve.
	if err := unix.Fallocate(int(r.file.Fd()), 0, 0, reserveBytes); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return errors.Join(err, r.file.Truncate(r.size))
	}
	r.size = reserveBytes
	return full
}

// writeFile draws on the reserve if the disk is full.
func (r *reserve) writeFile(path string, text []byte) error {
	err := writeOrRemove(path, text)
	if !IsFull(err) {
		return err
	}
	// The lock keeps the others that found the disk full from taking what this one draws.
	r.mu.Lock()
	defer r.mu.Unlock()
	const overhead = 16 << 10
	for err = writeOrRemove(path, text); IsFull(err); err = writeOrRemove(path, text) {
		left := r.size - int64(len(text)) - overhead
		if left < 0 || r.file.Truncate(left) != nil {
			break
		}
		r.size = left
	}
	return err
}

func writeOrRemove(path string, text []byte) error {
	err := os.WriteFile(path, text, 0o600)
	if err != nil {
		_ = os.Remove(path) // A part that stays takes room, and is never read as a record.
	}
	return err
}

// admits reports whether the record of one more activation would have room.
func (r *reserve) admits() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size > keptForEnds {
		return nil
	}
	return files.NeedRoom(r.dir, keptForEnds-r.size+1)
}

func (r *reserve) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		_ = r.file.Close() // It holds no data.
	}
	r.file, r.size = nil, 0
}
