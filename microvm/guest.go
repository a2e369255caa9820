package microvm

import "path/filepath"

// A Purpose is what a hypervisor is spawned for: one Guest, or AnyClone.
type Purpose interface {
	// Processors is how many the guest has.
	Processors() int
}

// AnyClone is a Restore that is not known yet. Here and below, 0 CPUs stand for one.
type AnyClone struct{ CPUs int }

// A Guest is what a VM runs: a Boot, a Restore, or a Capture of either.
type Guest interface {
	Purpose
	Source() Source
}

// A Source is where a guest starts from: a Boot or a Restore.
type Source interface {
	Guest
	// SizeMiB is the guest's RAM.
	SizeMiB() int
	// LinkImage puts the files of the guest's image, which hold no secret, into a hypervisor's folder.
	LinkImage(dir string) error
	// copyMemory makes a file of what the guest's RAM holds at the start.
	copyMemory(path string) error
}

// A Boot starts a kernel.
type Boot struct {
	Kernel, Initrd, Root string
	MemoryMiB, CPUs      int
	// Args are added to the kernel's.
	Args string
}

// A Restore loads the snapshot in a folder. Memory is the file that goes with it.
type Restore struct {
	Snapshot, Memory string
	MemoryMiB, CPUs  int
	// Merged is set if Memory serves only this snapshot's clones.
	Merged bool
	// Patch is set if Memory is the base's. It waits for the rest, which is written before the guest runs. A Capture takes none.
	Patch func() (Patch, error)
}

// A Capture is a guest that is started to have its snapshot taken.
type Capture struct {
	From Source
	// Into is the folder that VM.Snapshot will fill.
	Into string
}

func (a AnyClone) Processors() int { return max(1, a.CPUs) }
func (b Boot) Processors() int     { return max(1, b.CPUs) }
func (r Restore) Processors() int  { return max(1, r.CPUs) }
func (c Capture) Processors() int  { return c.From.Processors() }

func (b Boot) Source() Source    { return b }
func (r Restore) Source() Source { return r }
func (c Capture) Source() Source { return c.From }

func (b Boot) SizeMiB() int    { return b.MemoryMiB }
func (r Restore) SizeMiB() int { return r.MemoryMiB }

// Clone restores the snapshot, once it has been taken.
func (c Capture) Clone() Restore {
	return Restore{Snapshot: c.Into, Memory: filepath.Join(c.Into, MemoryFile), MemoryMiB: c.From.SizeMiB(), CPUs: c.Processors()}
}

// Boots reports whether a VM starts from a kernel.
func Boots(purpose Purpose) bool {
	guest, ok := purpose.(Guest)
	if ok {
		_, ok = guest.Source().(Boot)
	}
	return ok
}
