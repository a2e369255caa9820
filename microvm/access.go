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

// LinkImage puts the files of the guest's image, which hold no secret, into a hypervisor's folder.
func (g Guest) LinkImage(dir string) error {
	if g.Kernel == "" {
		return os.Link(filepath.Join(g.Snapshot, RootFile), filepath.Join(dir, RootFile))
	}
	return errors.Join(files.LinkOrCopy(g.Kernel, filepath.Join(dir, KernelFile)),
		files.LinkOrCopy(g.Initrd, filepath.Join(dir, InitrdFile)), files.LinkOrCopy(g.Root, filepath.Join(dir, RootFile)))
}

// LendNewMemory starts the memory file of the snapshot that the guest will take, as a copy of the one that it came from.
func (g Guest) LendNewMemory(name string) (err error) {
	path := filepath.Join(g.Into, MemoryFile)
	if g.Kernel == "" {
		err = files.CopySparse(g.Memory, path, 0o600)
	} else {
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return Lend(path, name, Writable)
}

// MaxFileBytes is how far a hypervisor may write into any file. One that takes no snapshot still has the jailer write
// its process ID.
func (s Spec) MaxFileBytes() int64 {
	if s.For.Into == "" {
		return 4 << 10
	}
	return int64(s.For.MemoryMiB) << 20
}
