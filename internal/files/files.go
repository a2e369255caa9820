// Package files owns the file operations that images, snapshots and jails share: sparse copies, links and locks.
package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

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
	return AwaitLock(ctx, file, func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_EX) })
}

// AwaitLock returns the file once take has locked it, and closes it otherwise.
func AwaitLock(ctx context.Context, file *os.File, take func(fd uintptr) error) (_ *os.File, err error) {
	locked := make(chan error, 1)
	go func() { locked <- take(file.Fd()) }()
	select {
	case err = <-locked:
	case <-ctx.Done():
		// The system call cannot be interrupted, so its lock is given back when it comes.
		go func() { <-locked; file.Close() }()
		return nil, context.Cause(ctx)
	}
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return file, nil
}

// NeedRoom fails with unix.ENOSPC unless the file system of that folder has so much free.
func NeedRoom(dir string, bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}
	if free := int64(disk.Bavail) * disk.Bsize; free < bytes {
		return fmt.Errorf("%w: %d MiB are free, and %d are needed", unix.ENOSPC, free>>20, bytes>>20)
	}
	return nil
}
