// Package files owns the file operations that images, snapshots and jails share: sparse copies, links and locks.
package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// LinkOrCopy hard-links a read-only file, or copies it when the two paths are on different file systems.
func LinkOrCopy(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, unix.EXDEV) {
		return CopySparse(from, to, 0o555)
	}
	return err
}

// ErrLocked is TryLock's answer when somebody else holds the lock.
var ErrLocked = errors.New("in use")

// TryLock takes an flock (unix.LOCK_SH or unix.LOCK_EX) on a file or folder. Closing the result releases it, and so
// does the end of the process.
func TryLock(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// Lock waits for an exclusive flock.
func Lock(ctx context.Context, path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	locked := make(chan error, 1)
	go func() { locked <- unix.Flock(int(file.Fd()), unix.LOCK_EX) }()
	select {
	case err = <-locked:
	case <-ctx.Done():
		// The system call cannot be interrupted, so its lock is given back when it comes.
		go func() { <-locked; file.Close() }()
		return nil, context.Cause(ctx)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// Scratch is a folder that belongs to one live process.
type Scratch struct {
	Path string
	lock *os.File
}

// NewScratch makes a folder in parent, and removes those there whose processes have died.
func NewScratch(ctx context.Context, parent string) (*Scratch, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// Without this lock, a folder that is made and not yet locked would look abandoned.
	guard, err := Lock(ctx, parent)
	if err != nil {
		return nil, err
	}
	defer guard.Close()
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		if lock, err := TryLock(path, unix.LOCK_EX); err == nil {
			if err := (&Scratch{path, lock}).Close(); err != nil {
				return nil, err
			}
		}
	}
	path, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	lock, err := TryLock(path, unix.LOCK_EX)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &Scratch{path, lock}, nil
}

// Close removes the folder.
func (s *Scratch) Close() error {
	return errors.Join(os.RemoveAll(s.Path), s.lock.Close())
}
