package microvm

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// longPause is when a VM is unlikely to be called soon, so that its next call may as well wait for the disk.
const longPause = 5 * time.Minute

// A Rest has a clone that is paused for long give back the pages of its merged file. The base's are left alone, since other
// actions start from them. It is only advice to the kernel, which takes CAP_SYS_NICE, so it reports nothing.
type Rest struct {
	// Merged is copied from the Restore. Without it nothing is done.
	Merged bool

	mu    sync.Mutex
	timer *time.Timer
	given []mapping
}

// Set is told of each pause and its end. At the end, what was given back is read ahead.
func (r *Rest) Set(p *Process, paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	if paused && r.Merged {
		r.timer = time.AfterFunc(longPause, func() { r.giveBack(p) })
	} else if r.given != nil {
		go p.advise(r.given, unix.MADV_WILLNEED)
		r.given = nil
	}
}

// giveBack names only the file's pages, since the VM's own would go to swap. The kernel keeps those that another clone maps.
func (r *Rest) giveBack(p *Process) {
	clean, _ := p.pages(pagePresent | pageOfFile)
	p.advise(clean, unix.MADV_PAGEOUT)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.given = clean
}

func (p *Process) advise(parts []mapping, advice int) {
	// It fails once the process has ended, and so never reaches another with the same ID.
	_ = p.process.WithHandle(func(pidfd uintptr) {
		for parts := range slices.Chunk(parts, mostVectors) {
			vectors := make([]unix.RemoteIovec, len(parts))
			for n, part := range parts {
				vectors[n] = unix.RemoteIovec{Base: uintptr(part.address), Len: int(part.Size)}
			}
			_, _, _ = unix.Syscall6(unix.SYS_PROCESS_MADVISE, pidfd, uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(vectors)), uintptr(advice), 0, 0)
		}
	})
}
