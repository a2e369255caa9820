package snapshotter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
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
	// With reflinks, a file takes room only for what is written over its copy of the base.
	reflinks          bool
	merging, removing sync.WaitGroup

	mu    sync.Mutex
	files map[string]*mergedFile
	// bytes includes useless files that still have users.
	bytes, uses int64
}

func newMergedCache(dir string, limitBytes int64) *mergedCache {
	return &mergedCache{dir: dir, limitBytes: limitBytes, reflinks: files.HasReflinks(dir), files: map[string]*mergedFile{}}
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

// acquireIfReady is acquire for a caller that can do without. It returns nil if the file is not there yet, or not as it was merged.
func (c *mergedCache) acquireIfReady(snapshot string) *mergedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.files[snapshot]
	if f == nil {
		return nil
	}
	select {
	case <-f.ready:
	default:
		return nil
	}
	if !f.isIntact() {
		c.giveUp(f)
		return nil
	}
	f.users++
	return f
}

// mergeAhead has the file of a snapshot made in the background, unless the files that are in use leave no room for it.
func (c *mergedCache) mergeAhead(snapshot string, info Info) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, room := c.newFile(snapshot, info), c.limitBytes-c.bytes
	for _, unused := range c.unused() {
		room += unused.bytes
	}
	if c.files[snapshot] != nil || f.bytes > room {
		return
	}
	recycled := c.recyclable(f)
	c.add(f)
	f.users++
	// Over its budget, the cache would have idle VMs ended.
	c.trim()
	c.merging.Go(func() {
		defer c.release(f)
		c.fill(f, recycled)
	})
}

// newFile has a guess at its size.
func (c *mergedCache) newFile(snapshot string, info Info) *mergedFile {
	f := &mergedFile{snapshot: snapshot, namespace: info.Namespace, base: info.Base, ready: make(chan struct{}), bytes: info.ChangedBytes}
	if !c.reflinks {
		f.bytes = files.DiskBytes(filepath.Join(snapshot, baseFile))
	}
	return f
}

// fill merges a file that has been added and has a user.
func (c *mergedCache) fill(f, recycled *mergedFile) {
	path := c.newPath()
	if recycled != nil && recycled.isIntact() {
		path = recycled.path
	} else if recycled != nil {
		_ = os.Remove(recycled.path) // What is left goes with the scratch folder.
		recycled = nil
	}
	c.mu.Lock()
	f.path = path
	c.mu.Unlock()
	if f.err = f.merge(recycled); f.err == nil {
		f.stamp, f.err = files.StampOf(f.path)
	}
	size := files.DiskBytes(f.path)
	if c.reflinks {
		size = files.SizeOf(f.changed)
		// Shared blocks are not shared in the page cache, so this file's is empty.
		prefetch(f.path, filepath.Join(f.snapshot, workingSetFile))
	}
	c.mu.Lock()
	if c.bytes, f.bytes = c.bytes+size-f.bytes, size; f.err != nil {
		c.giveUp(f)
	}
	c.trim()
	c.mu.Unlock()
	close(f.ready)
}

func (c *mergedCache) use(ctx context.Context, snapshot string, info Info) (f *mergedFile, merged bool, err error) {
	c.mu.Lock()
	f, known := c.files[snapshot]
	var recycled *mergedFile
	if !known {
		f = c.newFile(snapshot, info)
		recycled = c.recyclable(f)
		c.add(f)
	}
	f.users++
	c.mu.Unlock()
	if !known {
		c.fill(f, recycled)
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
// difference writes a tenth of what a new copy of the base would, unless that is a reflink.
func (c *mergedCache) recyclable(wanted *mergedFile) *mergedFile {
	if c.reflinks || c.bytes+wanted.bytes <= c.limitBytes && files.NeedRoom(c.dir, wanted.bytes+spareBytes) == nil {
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
	if recycled == nil {
		if err := files.NeedRoom(filepath.Dir(f.path), f.bytes+spareBytes); err != nil {
			return err
		} else if err := files.CopySparse(base, f.path, 0o600); err != nil {
			return err
		}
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
	// The hypervisor has also written pages that came out as they were.
	if c.reflinks {
		if unshared, err := files.UnsharedBytes(memory); err == nil {
			f.bytes = unshared
		}
	}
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
	c.merging.Wait()
	c.mu.Lock()
	for _, f := range c.files {
		c.giveUp(f)
	}
	c.mu.Unlock()
	c.removing.Wait()
}

// awaitMerges waits for those that are under way.
func (c *mergedCache) awaitMerges() {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.files))
	c.mu.Unlock()
	for _, f := range all {
		<-f.ready
	}
}

// lookUp returns the path of the snapshot's file and what it counts for, or nothing. No clone may be starting.
func (c *mergedCache) lookUp(snapshot string) (path string, bytes int64) {
	c.awaitMerges()
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.files[snapshot]; f != nil {
		return f.path, f.bytes
	}
	return "", 0
}

func (c *mergedCache) usage() (count int, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.files), c.bytes
}
