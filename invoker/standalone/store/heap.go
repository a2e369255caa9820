package store

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// collector is held while the garbage collector's pace, which is the process's, is not the usual one.
var collector sync.Mutex

// makeRoom readies the heap for a commit that allocates that many bytes, and done gives them back. Garbage goes before,
// so that it does not add to the peak, and after, or the heap could grow to twice the commit.
//
// In between, the collector is put off. It cannot interrupt bbolt's long copies, and while it tries to, it keeps the
// mapping from being swept.
func makeRoom(bytes int) (done func()) {
	collector.Lock()
	// Nor can the scheduler interrupt them, so on a single core the sweep needs a thread of its own.
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2)
	}
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	// A collection can begin at 70% of the growth that is allowed.
	usual := debug.SetGCPercent(max(100, 150*bytes/int(heap.HeapAlloc)))
	return func() {
		defer collector.Unlock()
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
	}
}
