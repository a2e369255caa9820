package snapshotter

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// An index is what the store held when each key was last read. The disk has the last word, since other processes may share
// it: whatever is leased or removed is read from there first.
type index struct {
	dir   string
	mu    sync.Mutex
	byKey map[string][]Entry
}

func readIndex(dir string) *index {
	x := &index{dir: dir, byKey: map[string][]Entry{}}
	x.catchUp()
	return x
}

// List returns the snapshots under a data folder, least recently used first.
func List(dataDir string) []Entry { return readIndex(filepath.Join(dataDir, snapshotsDir)).entries() }

func keyOf(dir string) string { return filepath.Base(filepath.Dir(dir)) }

// catchUp finds the keys that other processes have added or removed. It reads one folder's names, and only the new keys.
func (x *index) catchUp() {
	x.mu.Lock()
	defer x.mu.Unlock()
	keys, _ := os.ReadDir(x.dir)
	present := map[string]bool{}
	for _, key := range keys {
		if present[key.Name()] = true; x.byKey[key.Name()] == nil {
			x.read(key.Name())
		}
	}
	maps.DeleteFunc(x.byKey, func(key string, _ []Entry) bool { return !present[key] })
}

// reread returns the key's generations.
func (x *index) reread(key string) []Entry {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.read(key)
	return slices.Clone(x.byKey[key])
}

func (x *index) read(key string) {
	delete(x.byKey, key)
	generations, _ := os.ReadDir(filepath.Join(x.dir, key))
	for _, generation := range generations {
		entry := Entry{Dir: filepath.Join(x.dir, key, generation.Name())}
		// An entry without its description is listed with none, and the next sweep removes it.
		entry.Info, _ = readInfo(entry.Dir)
		if stat, err := os.Stat(filepath.Join(entry.Dir, infoFile)); err == nil {
			entry.LastUsed = stat.ModTime()
		}
		entry.DiskBytes = ownBytes(entry.Dir)
		x.byKey[key] = append(x.byKey[key], entry)
	}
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
