package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Scratch is a folder that belongs to one live process.
type Scratch struct {
	Path   string
	lock   *os.File
	remove func(path string) error
}

// NewScratch makes a folder in parent, and removes those there whose processes have died.
func NewScratch(ctx context.Context, parent string) (*Scratch, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	return Claim(ctx, parent, "", os.RemoveAll)
}

// Claim is NewScratch in a parent that others use too, where only the names with that prefix are ours.
func Claim(ctx context.Context, parent, prefix string, remove func(path string) error) (*Scratch, error) {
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
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if lock, err := TryLock(path, unix.LOCK_EX); err == nil {
			if err := (&Scratch{path, lock, remove}).Close(); err != nil {
				return nil, err
			}
		}
	}
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, err
	}
	lock, err := TryLock(path, unix.LOCK_EX)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &Scratch{path, lock, remove}, nil
}

// Close removes the folder.
func (s *Scratch) Close() error {
	return errors.Join(s.remove(s.Path), s.lock.Close())
}
