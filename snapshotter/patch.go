package snapshotter

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"fireworks/microvm"
)

// A clone gets its memory in one of two ways. It maps a merged file, which it shares with the action's other clones. Or it
// is patched: it maps the base's memory, which it shares with all actions, and gets a copy of the difference to itself. That
// takes no disk, but time and memory for each clone. It is slower than a merged file that is there, and faster than making one.
const (
	maxPatchBytes = 16 << 20
	// With shareBases, a snapshot is merged when it has had that many patched clones in one period.
	patchesBeforeMerge = 4
	demandPeriod       = time.Minute
)

func (s *store) isPatchable(info Info) bool {
	return s.patches && info.ChangedBytes > 0 && info.ChangedBytes <= maxPatchBytes
}

// mergeOrPatch leases the snapshot's merged file, or returns the patch that takes its place.
func (s *Snapshot) mergeOrPatch(ctx context.Context) (patch func() (microvm.Patch, error), err error) {
	cache := s.store.merged
	if !s.store.isPatchable(s.Info) {
		s.merged, s.WasMerged, err = cache.acquire(ctx, s.Dir, s.Info)
		return nil, err
	}
	if s.merged = cache.acquireIfReady(s.Dir); s.merged != nil {
		return nil, nil
	}
	if !s.store.shareBases || s.store.demand.isHighWithOneMore(s.Dir) {
		cache.mergeAhead(s.Dir, s.Info)
	}
	patch = sync.OnceValues(func() (microvm.Patch, error) {
		return unpackDifference(filepath.Join(s.Dir, differenceFile), s.ChangedBytes)
	})
	// It is unpacked while the hypervisor gets ready, and whoever waits for it gets the error.
	go func() { _, _ = patch() }()
	return patch, nil
}

// demand counts each snapshot's patched clones.
type demand struct {
	mu     sync.Mutex
	since  time.Time
	counts map[string]int
}

func (d *demand) isHighWithOneMore(snapshot string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.since) > demandPeriod {
		d.since, d.counts = time.Now(), map[string]int{}
	}
	d.counts[snapshot] = (d.counts[snapshot] + 1) % patchesBeforeMerge
	return d.counts[snapshot] == 0
}
