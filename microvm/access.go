package microvm

import (
	"errors"
	"os"
	"path/filepath"

	"fireworks/internal/files"
	netsetup "fireworks/netns-setup"
)

// A hypervisor reaches files only through its own folder, in which it can create none. Each has a user of its own, and a
// snapshot has many clones, so access goes by the group that they share. Only root can enter any other folder that holds
// a snapshot's files.

// The modes of a file that is lent.
const (
	Readable os.FileMode = 0o440
	Writable os.FileMode = 0o660
)

func grant(path string, mode os.FileMode) error {
	return errors.Join(os.Chown(path, 0, netsetup.GID), os.Chmod(path, mode))
}

// OpenFolder lets hypervisors look into a folder.
func OpenFolder(path string) error { return grant(path, 0o750) }

// Lend gives a snapshot's file a name in a hypervisor's folder. Only a link keeps the pages shared.
func Lend(path, name string, mode os.FileMode) error {
	return errors.Join(os.Link(path, name), grant(name, mode))
}

// The names of a kernel's files in a hypervisor's folder.
const (
	KernelFile = "kernel"
	InitrdFile = "initrd"
)

// LinkImage implements Source.
func (b Boot) LinkImage(dir string) error {
	return errors.Join(files.LinkOrCopy(b.Kernel, filepath.Join(dir, KernelFile)),
		files.LinkOrCopy(b.Initrd, filepath.Join(dir, InitrdFile)), files.LinkOrCopy(b.Root, filepath.Join(dir, RootFile)))
}

// LinkImage implements Source.
func (r Restore) LinkImage(dir string) error {
	return os.Link(filepath.Join(r.Snapshot, RootFile), filepath.Join(dir, RootFile))
}

func (Boot) copyMemory(path string) error { return os.WriteFile(path, nil, 0o600) }

func (r Restore) copyMemory(path string) error {
	if r.Patch != nil {
		return errors.New("a patched clone cannot be saved, since its memory file lacks the patch")
	}
	return files.CopySparse(r.Memory, path, 0o600)
}

// LendNewMemory starts the memory file of the snapshot that the guest will take, as a copy of the one that it came from.
func (c Capture) LendNewMemory(name string) error {
	path := filepath.Join(c.Into, MemoryFile)
	if err := c.From.copyMemory(path); err != nil {
		return err
	}
	return Lend(path, name, Writable)
}

// Trim frees the disk that zeros take in a booted guest's new memory file, and so in every copy of it.
func (c Capture) Trim() error {
	if !Boots(c) {
		return nil
	}
	return files.PunchZeros(filepath.Join(c.Into, MemoryFile))
}

// MaxFileBytes is how far a hypervisor may write into any file. One that takes no snapshot still has the jailer write
// its process ID.
func (s Spec) MaxFileBytes() int64 {
	if capture, ok := s.For.(Capture); ok {
		return int64(capture.From.SizeMiB()) << 20
	}
	return 4 << 10
}
