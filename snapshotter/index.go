package snapshotter

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// An index is what the store held when each key was last read. The disk has the last word, since other processes may share
// it: whatever is leased or removed is read from there first.
type index struct {
	dir   string
	mu    sync.Mutex
	byKey map[string][]Entry
}

// readIndex reads many keys at once, since after a reboot each waits for the disk.
func readIndex(dir string) *index {
	x := &index{dir: dir, byKey: map[string][]Entry{}}
	var readers errgroup.Group
	readers.SetLimit(16)
	for key := range x.keysOnDisk() {
		readers.Go(func() error {
			if generations := readKey(filepath.Join(dir, key)); generations != nil {
				x.mu.Lock()
				defer x.mu.Unlock()
				x.byKey[key] = generations
			}
			return nil
		})
	}
	_ = readers.Wait() // None fails.
	return x
}

// List returns the snapshots under a data folder, least recently used first.
func List(dataDir string) []Entry { return readIndex(filepath.Join(dataDir, snapshotsDir)).entries() }

func keyOf(dir string) string { return filepath.Base(filepath.Dir(dir)) }

func (x *index) keysOnDisk() map[string]bool {
	names, _ := os.ReadDir(x.dir)
	keys := make(map[string]bool, len(names))
	for _, name := range names {
		keys[name.Name()] = true
	}
	return keys
}

// catchUp finds the keys that other processes have added or removed. It lists one folder, away from the lock that restores
// need, and reads only the keys on which that list and the index differ.
func (x *index) catchUp() {
	present := x.keysOnDisk()
	x.mu.Lock()
	defer x.mu.Unlock()
	for key := range x.byKey {
		if !present[key] {
			x.read(key)
		}
		delete(present, key)
	}
	for key := range present {
		x.read(key)
	}
}

// reread returns the key's generations.
func (x *index) reread(key string) []Entry {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.read(key)
	return slices.Clone(x.byKey[key])
}

func (x *index) read(key string) {
	if generations := readKey(filepath.Join(x.dir, key)); generations != nil {
		x.byKey[key] = generations
	} else {
		delete(x.byKey, key)
	}
}

func readKey(dir string) (entries []Entry) {
	generations, _ := os.ReadDir(dir)
	for _, generation := range generations {
		entry := Entry{Dir: filepath.Join(dir, generation.Name())}
		// An entry without its description is listed with none, and the next sweep removes it.
		entry.Info, _ = readInfo(entry.Dir)
		if stat, err := os.Stat(filepath.Join(entry.Dir, infoFile)); err == nil {
			entry.LastUsed = stat.ModTime()
		}
		entry.DiskBytes = ownBytes(entry.Dir)
		entries = append(entries, entry)
	}
	return entries
}

// touch notes a use, on disk too.
func (x *index) touch(dir string) {
	now := time.Now()
	_ = os.Chtimes(filepath.Join(dir, infoFile), time.Time{}, now) // It only orders evictions.
	x.mu.Lock()
	defer x.mu.Unlock()
	generations := x.byKey[keyOf(dir)]
	if at := slices.IndexFunc(generations, func(e Entry) bool { return e.Dir == dir }); at >= 0 {
		generations[at].LastUsed = now
	} else {
		x.read(keyOf(dir))
	}
}

// entries returns them least recently used first.
func (x *index) entries() []Entry {
	x.mu.Lock()
	entries := slices.Concat(slices.Collect(maps.Values(x.byKey))...)
	x.mu.Unlock()
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.LastUsed.Compare(b.LastUsed), cmp.Compare(a.Dir, b.Dir)) })
	return entries
}
