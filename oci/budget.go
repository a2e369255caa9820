package oci

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// maxNames is how many references are remembered for a namespace. One that is forgotten costs a request for its manifest.
const maxNames = 1000

// A use is when this process last used an image, and when it last noted that on disk.
type use struct{ last, noted time.Time }

// touch notes a use. Other processes and later ones learn of it within a minute.
func (d *disk) touch(digest string) {
	now := time.Now()
	d.mu.Lock()
	u := d.uses[digest]
	due := now.Sub(u.noted) > time.Minute
	if u.last = now; due {
		u.noted = now
	}
	d.uses[digest] = u
	d.mu.Unlock()
	if due {
		// If another process has evicted the image, Root finds that out.
		_ = os.Chtimes(filepath.Join(d.folder(digest), recordFile), now, now)
	}
}

func (d *disk) lastUse(digest string) time.Time {
	d.mu.Lock()
	last := d.uses[digest].last
	d.mu.Unlock()
	if info, err := os.Stat(filepath.Join(d.folder(digest), recordFile)); err == nil && info.ModTime().After(last) {
		return info.ModTime()
	}
	return last
}

// makeRoom evicts until a new image fits the budget, and removes any whose record is damaged. It needs the lock for changes.
func (d *disk) makeRoom(incoming *record) (evicted []string, err error) {
	entries, err := os.ReadDir(filepath.Join(d.dir, "images"))
	if err != nil {
		return nil, err
	}
	var held []*record
	var doomed []string
	used := map[*record]time.Time{}
	total := incoming.Bytes
	for _, entry := range entries {
		digest := "sha256:" + entry.Name()
		if stored := d.readRecord(digest); stored != nil {
			held, used[stored] = append(held, stored), d.lastUse(digest)
			total += stored.Bytes
		} else {
			doomed = append(doomed, digest)
		}
	}
	slices.SortFunc(held, func(a, b *record) int { return used[a].Compare(used[b]) })
	for total > d.budget && len(held) > 0 {
		i := victim(held, incoming)
		doomed, total = append(doomed, held[i].Digest), total-held[i].Bytes
		held = slices.Delete(held, i, i+1)
	}
	for _, digest := range doomed {
		if err := d.remove(digest); err != nil {
			return evicted, err
		}
		evicted = append(evicted, digest)
	}
	return evicted, nil
}

// victim picks the first image of the namespace that holds the most. Namespaces that share an image share its size, and
// it counts as the one's who holds the least, or a tenant could have any public image removed by naming it.
func victim(oldestFirst []*record, incoming *record) int {
	holdings := map[string]int64{}
	for _, stored := range append([]*record{incoming}, oldestFirst...) {
		for _, namespace := range stored.Namespaces {
			holdings[namespace] += stored.Bytes / int64(len(stored.Namespaces))
		}
	}
	chosen, most := 0, int64(0)
	for i, stored := range oldestFirst {
		least := int64(math.MaxInt64)
		for _, namespace := range stored.Namespaces {
			least = min(least, holdings[namespace])
		}
		if least > most {
			chosen, most = i, least
		}
	}
	return chosen
}

func (d *disk) namePath(request Request) string {
	hash := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	return filepath.Join(d.dir, "names", hash(request.Namespace), hash(request.Reference))
}

// readName returns nil unless the binding and its image are both there.
func (d *disk) readName(request Request) *binding {
	var b binding
	if !readJSON(d.namePath(request), &b) || b.Request != request {
		return nil
	}
	stored := d.readRecord(b.Digest)
	if stored == nil {
		return nil
	}
	b.entrypoint = stored.Entrypoint
	return &b
}

// writeName stores a binding, and drops its namespace's oldest if there are too many.
func (d *disk) writeName(b *binding) error {
	path := d.namePath(b.Request)
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if err := d.writeJSON(path, b); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	if err != nil || len(entries) <= maxNames {
		return err
	}
	written := map[string]int64{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			written[entry.Name()] = info.ModTime().UnixNano()
		}
	}
	oldestFirst := slices.SortedFunc(maps.Keys(written), func(a, b string) int { return cmp.Compare(written[a], written[b]) })
	for _, name := range oldestFirst[:max(0, len(oldestFirst)-maxNames)] {
		if err := os.Remove(filepath.Join(folder, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
