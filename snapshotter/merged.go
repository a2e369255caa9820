package snapshotter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"fireworks/internal/files"
)

// A mergedFile is a snapshot's whole memory, which is what a hypervisor maps and clones share.
type mergedFile struct {
	// snapshot is the folder, and base the generation that it is a difference from.
	snapshot, namespace string
	base                int64

	// Whoever merges it sets these, before ready is closed.
	path    string
	changed []files.Extent
	stamp   files.Stamp
	err     error
	ready   chan struct{}

	// The cache's lock guards the rest.
	bytes   int64
	users   int
	lastUse int64
	// useless is set when its snapshot is gone, or when merging has failed.
	useless bool
}

// A mergedCache keeps the merged files of this process within a budget. They go with its scratch folder, so they need
// never reach the disk, and a crash cannot leave one that is half written.
type mergedCache struct {
	dir        string
	limitBytes int64
	removing   sync.WaitGroup

	mu    sync.Mutex
	files map[string]*mergedFile
	// bytes includes useless files that still have users.
	bytes, uses int64
}

func newMergedCache(dir string, limitBytes int64) *mergedCache {
	return &mergedCache{dir: dir, limitBytes: limitBytes, files: map[string]*mergedFile{}}
}

func (c *mergedCache) newPath() string { return filepath.Join(c.dir, "memory-"+rand.Text()) }

// isIntact is false if the file has been written to or removed since it was merged.
func (f *mergedFile) isIntact() bool {
	stamp, err := files.StampOf(f.path)
	return err == nil && stamp == f.stamp
}

// acquire returns the snapshot's file, which this process leaves alone until release, and whether that had to be merged first.
func (c *mergedCache) acquire(ctx context.Context, snapshot string, info Info) (*mergedFile, bool, error) {
	f, merged, err := c.use(ctx, snapshot, info)
	if err != nil || f.isIntact() {
		return f, merged, err
	}
	c.mu.Lock()
	f.users--
	c.giveUp(f)
	c.mu.Unlock()
	return c.use(ctx, snapshot, info)
}

func (c *mergedCache) use(ctx context.Context, snapshot string, info Info) (f *mergedFile, merged bool, err error) {
	c.mu.Lock()
	f, known := c.files[snapshot]
	var recycled *mergedFile
	if !known {
		f = &mergedFile{snapshot: snapshot, namespace: info.Namespace, base: info.Base, ready: make(chan struct{}), bytes: files.DiskBytes(filepath.Join(snapshot, baseFile))}
		recycled = c.recyclable(f)
		c.add(f)
	}
	f.users++
	c.mu.Unlock()
	if !known {
		f.path = c.newPath()
		if f.err = f.merge(recycled); f.err == nil {
			f.stamp, f.err = files.StampOf(f.path)
		}
		c.mu.Lock()
		size := files.DiskBytes(f.path)
		if c.bytes, f.bytes = c.bytes+size-f.bytes, size; f.err != nil {
			c.giveUp(f)
		}
		c.trim()
		c.mu.Unlock()
		close(f.ready)
	}
	select {
	case <-f.ready:
		merged = !known
	default:
		merged = true // by another caller
	}
	select {
	case <-f.ready:
		err = f.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		c.release(f)
		return nil, false, err
	}
	return f, merged, nil
}

func (c *mergedCache) add(f *mergedFile) {
	c.uses++
	c.files[f.snapshot], c.bytes, f.lastUse = f, c.bytes+f.bytes, c.uses
}

// unused lists the files that no clone maps, in the order in which they are to go.
func (c *mergedCache) unused() (unused []*mergedFile) {
	for _, f := range c.files {
		if f.users == 0 {
			unused = append(unused, f)
		}
	}
	slices.SortFunc(unused, func(a, b *mergedFile) int { return cmp.Compare(a.lastUse, b.lastUse) })
	return byLargestShare(unused, func(f *mergedFile) (string, int64) { return f.namespace, f.bytes })
}

// recyclable takes a file out of a full cache or disk, if one has the same base and has not grown much beyond it. Undoing its
// difference writes a tenth of what a new copy of the base would.
func (c *mergedCache) recyclable(wanted *mergedFile) *mergedFile {
	if c.bytes+wanted.bytes <= c.limitBytes && files.NeedRoom(c.dir, wanted.bytes+spareBytes) == nil {
		return nil
	}
	for _, f := range c.unused() {
		if f.base == wanted.base && f.bytes <= wanted.bytes*3/2 {
			delete(c.files, f.snapshot)
			c.bytes -= f.bytes
			return f
		}
	}
	return nil
}

func (f *mergedFile) merge(recycled *mergedFile) (err error) {
	base := filepath.Join(f.snapshot, baseFile)
	if recycled != nil && !recycled.isIntact() {
		_ = os.Remove(recycled.path) // What is left goes with the scratch folder.
		recycled = nil
	}
	if recycled != nil {
		f.path = recycled.path
	} else if err := files.NeedRoom(filepath.Dir(f.path), files.DiskBytes(base)+spareBytes); err != nil {
		return err
	} else if err := files.CopySparse(base, f.path, 0o600); err != nil {
		return err
	}
	memory, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, memory.Close()) }()
	if recycled != nil {
		if err := files.CopyExtents(base, memory, recycled.changed); err != nil {
			return err
		}
	}
	f.changed, err = applyDifference(filepath.Join(f.snapshot, differenceFile), memory)
	return err
}

func (c *mergedCache) release(f *mergedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.uses++
	if f.users, f.lastUse = f.users-1, c.uses; f.users == 0 && f.useless {
		c.remove(f)
	}
	c.trim()
}

// adopt takes the memory file that a snapshot was made in, unless that would push another out.
func (c *mergedCache) adopt(snapshot string, info Info, memory string, changed []files.Extent) {
	f := &mergedFile{snapshot: snapshot, namespace: info.Namespace, base: info.Base, path: c.newPath(), changed: changed, ready: make(chan struct{}), bytes: files.DiskBytes(memory)}
	close(f.ready)
	f.stamp, _ = files.StampOf(memory) // Without a stamp it is merged anew.
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes+f.bytes <= c.limitBytes && os.Rename(memory, f.path) == nil {
		c.add(f)
	}
}

// drop removes the file of a snapshot that is gone, once it has no users.
func (c *mergedCache) drop(snapshot string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.files[snapshot]; f != nil {
		c.giveUp(f)
	}
}

func (c *mergedCache) giveUp(f *mergedFile) {
	if c.files[f.snapshot] == f {
		delete(c.files, f.snapshot)
	}
	if f.useless = true; f.users == 0 {
		c.remove(f)
	}
}

func (c *mergedCache) trim() {
	if c.bytes <= c.limitBytes {
		return
	}
	for _, f := range c.unused() {
		if c.bytes > c.limitBytes {
			c.giveUp(f)
		}
	}
}

// remove does not wait, as freeing a file's pages takes longer than a restore.
func (c *mergedCache) remove(f *mergedFile) {
	c.bytes -= f.bytes
	c.removing.Go(func() { _ = os.Remove(f.path) }) // What is left goes with the scratch folder.
}

// close removes every file. None may have a user.
func (c *mergedCache) close() {
	c.mu.Lock()
	for _, f := range c.files {
		c.giveUp(f)
	}
	c.mu.Unlock()
	c.removing.Wait()
}

// lookUp returns the path of the snapshot's file, or nothing.
func (c *mergedCache) lookUp(snapshot string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.files[snapshot]; f != nil {
		return f.path
	}
	return ""
}

func (c *mergedCache) usage() (count int, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.files), c.bytes
}
