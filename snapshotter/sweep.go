package snapshotter

import (
	"cmp"
	"errors"
	"math"
	"os"
	"slices"
	"time"

	"fireworks/internal/files"
)

const (
	// noBudget has a sweep remove only what is of no more use.
	noBudget = math.MaxInt64
	// After abandonedAfter without a use, a snapshot no longer counts as part of its namespace's share.
	abandonedAfter = 24 * time.Hour
)

// pin keeps the newest base snapshot under a key for as long as the store is open. It would only have to be made again.
func (s *store) pin(key string) { s.pinned.Store(key, true) }

func (s *store) isPinned(entry Entry) bool {
	_, pinned := s.pinned.Load(keyOf(entry.Dir))
	return pinned
}

// pinnedBytes is the part of the budget that action snapshots cannot have.
func (s *store) pinnedBytes() (bytes int64) {
	entries := s.index.entries()
	outdated := outdatedAmong(entries)
	for _, entry := range entries {
		if s.isPinned(entry) && !outdated(entry) {
			bytes += entry.DiskBytes
		}
	}
	return bytes
}

// outdatedAmong returns the test for being retired or superseded.
func outdatedAmong(entries []Entry) func(Entry) bool {
	latest := map[string]int64{}
	for _, entry := range entries {
		latest[keyOf(entry.Dir)] = max(latest[keyOf(entry.Dir)], entry.Generation)
	}
	return func(entry Entry) bool { return entry.isRetired() || entry.Generation < latest[keyOf(entry.Dir)] }
}

// byLargestShare reorders a list that has the least recently used first. Whoever removes from the front of the result always
// takes from the namespace that has the most left, and takes what that has used least recently.
func byLargestShare[T any](items []T, share func(T) (namespace string, bytes int64)) []T {
	sums, depths, places := map[string]int64{}, make([]int64, len(items)), make([]int, len(items))
	for at, item := range slices.Backward(items) {
		namespace, bytes := share(item)
		sums[namespace] += bytes
		depths[at], places[at] = sums[namespace], at
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(depths[b], depths[a]) })
	sorted := make([]T, len(items))
	for n, at := range places {
		sorted[n] = items[at]
	}
	return sorted
}

// sweep removes what is retired or superseded. Until the rest fits the budget, it then removes what is abandoned, and then
// from the largest share. It passes over what is leased or pinned, and a base whose memory other snapshots hold on to.
func (s *store) sweep(budget int64) (failures error) {
	s.index.catchUp()
	entries := s.index.entries()
	outdated := outdatedAmong(entries)
	var total int64
	var useless, abandoned, others []Entry
	dependents := map[int64]int{}
	for _, entry := range entries {
		total += entry.DiskBytes
		dependents[entry.Base]++
		switch {
		case outdated(entry):
			useless = append(useless, entry)
		case s.isPinned(entry):
		case time.Since(entry.LastUsed) > abandonedAfter:
			abandoned = append(abandoned, entry)
		case entry.Declined != "":
			// Removing a reason frees nothing, and would have its action built again at the next call.
		default:
			others = append(others, entry)
		}
	}
	delete(dependents, 0)
	// held are the bases that were due to go, and go with their last dependent.
	held := map[int64]Entry{}
	var try func(Entry)
	try = func(entry Entry) {
		if !outdated(entry) && total <= budget {
			return
		} else if dependents[entry.Generation] > 0 {
			held[entry.Generation] = entry
		} else if err := s.remove(entry.Dir); err == nil || errors.Is(err, os.ErrNotExist) {
			total -= entry.DiskBytes
			dependents[entry.Base]--
			if base, due := held[entry.Base]; due {
				try(base)
			}
		} else if !errors.Is(err, files.ErrLocked) {
			failures = errors.Join(failures, err)
		}
	}
	for _, entry := range slices.Concat(useless, abandoned, byLargestShare(others, func(e Entry) (string, int64) { return e.Namespace, e.DiskBytes })) {
		try(entry)
	}
	return failures
}

// forget removes the snapshots that match, each as soon as it is not leased.
func (s *store) forget(matches func(Entry) bool) (err error) {
	s.index.catchUp()
	for _, known := range s.index.entries() {
		// Another process may have added a generation.
		if matches(known) || known.isRetired() {
			for _, entry := range s.index.reread(keyOf(known.Dir)) {
				if matches(entry) {
					err = errors.Join(err, s.retire(entry.Dir))
				}
			}
		}
	}
	return errors.Join(err, s.sweep(s.limitBytes))
}

func (s *store) close() error {
	defer s.merged.close()
	s.pinned.Clear()
	return s.sweep(s.limitBytes)
}
