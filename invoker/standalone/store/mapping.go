package store

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

const (
	// mostMapped is by how much the process's pages of files may grow before the database's are dropped.
	mostMapped = 8 << 20
	// sweepEvery is about how long a transaction takes to touch that much.
	sweepEvery = 5 * time.Millisecond
)

// A mapping keeps the database out of the process's resident memory. bbolt maps its file, and each page that it has
// read would count until the machine ran short. A dropped page stays in the kernel's cache, and returns when touched.
// This works beside the transactions, since a single commit can read hundreds of MiB.
type mapping struct {
	db       *bolt.DB
	users    atomic.Int64
	wake     chan struct{}
	stop     context.CancelFunc
	sweeping sync.WaitGroup
}

func watch(db *bolt.DB) *mapping {
	ctx, stop := context.WithCancel(context.Background())
	m := &mapping{db: db, wake: make(chan struct{}, 1), stop: stop}
	m.sweeping.Go(func() { m.sweep(ctx) })
	return m
}

func (m *mapping) close() {
	m.stop()
	m.sweeping.Wait()
}

// use has the mapping watched until done is called. An idle server does not wake for it.
func (m *mapping) use() (done func()) {
	m.users.Add(1)
	signal(m.wake)
	return func() { m.users.Add(-1) }
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (m *mapping) sweep(ctx context.Context) {
	least := residentFileBytes()
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		}
		time.Sleep(sweepEvery)
		if m.users.Load() > 0 {
			signal(m.wake)
		}
		now := residentFileBytes()
		if least = min(least, now); now > least+mostMapped {
			m.drop()
			least = residentFileBytes()
		}
	}
}

// drop ignores errors, after which the pages only stay.
func (m *mapping) drop() {
	// The transaction keeps bbolt from moving the mapping, whose addresses could then be the heap's.
	_ = m.db.View(func(tx *bolt.Tx) error {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.db.Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
		return nil
	})
}

// residentFileBytes is 0 where /proc does not tell.
func residentFileBytes() int {
	text, _ := os.ReadFile("/proc/self/statm")
	var size, resident, ofFiles int
	_, _ = fmt.Sscan(string(text), &size, &resident, &ofFiles)
	return ofFiles * os.Getpagesize()
}
