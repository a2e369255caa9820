package microvm

import (
	"context"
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

	mu  sync.Mutex
	end context.CancelFunc
}

// Set is told of each pause and its end.
func (r *Rest) Set(p *Process, paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.end != nil {
		r.end()
	}
	if paused && r.Merged {
		var pause context.Context
		pause, r.end = context.WithCancel(context.Background())
		go p.rest(time.After(longPause), pause.Done())
	}
}

// rest gives back only the file's pages, since the VM's own would go to swap. The kernel keeps those that another clone maps.
// At the end of the pause it has them read ahead.
func (p *Process) rest(long <-chan time.Time, ended <-chan struct{}) {
	var given []mapping
	for {
		select {
		case <-long:
			given, _ = p.pages(pagePresent | pageOfFile)
			p.advise(given, unix.MADV_PAGEOUT)
		case <-ended:
			p.advise(given, unix.MADV_WILLNEED)
			return
		case <-p.Exited():
			return
		}
	}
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
