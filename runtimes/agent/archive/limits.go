package archive

import (
	"fmt"
	"io"
	"io/fs"
	"strings"

	"fireworks/internal/wire"
)

// What an archive may unpack to. The files live in the guest's RAM.
const (
	maxBytes = 400 << 20
	// MaxEntries counts files, links and folders.
	MaxEntries = 100_000
	// maxName is Linux's limit on a path, and applies to a link's target too.
	maxName = 4096
	// maxNames is for all names together. They are kept in memory, and each folder in each costs a system call.
	maxNames = 16 << 20
)

// MaxBytes is what an archive of that size may unpack to.
func MaxBytes(size int64) int64 {
	if size > wire.UsualCode {
		return maxBytes + wire.CodeGrowth*size
	}
	return maxBytes
}

// A tally adds up what entries declare, so that a refusal need not wait for them to be decompressed. The readers of both
// formats give no more of an entry than it declares.
type tally struct {
	bytes, mostBytes uint64
	names            int
	// listed counts entries, and made what they come to, with the folders that names only imply.
	listed, made int
	folders      map[string]bool
}

// admit takes the length of a link's target as its size.
func (t *tally) admit(name string, mode fs.FileMode, size uint64) error {
	switch {
	case len(name) > maxName:
		return fmt.Errorf("its name has more than %d bytes", maxName)
	case mode&fs.ModeSymlink != 0 && size > maxName:
		return fmt.Errorf("its target has more than %d bytes", maxName)
	}
	t.bytes += min(size, t.mostBytes+1)
	t.names += len(name)
	t.listed++
	if !mode.IsDir() {
		t.made++
	}
	for folder := folderOf(inside(name), mode); folder != "." && folder != "" && !t.folders[folder]; {
		t.folders[folder] = true
		t.made++
		// path.Dir would clean the whole name again at each level.
		folder = folder[:max(0, strings.LastIndexByte(folder, '/'))]
	}
	switch {
	case max(t.listed, t.made) > MaxEntries:
		return fmt.Errorf("the archive has more than %d entries", MaxEntries)
	case t.bytes > t.mostBytes:
		return fmt.Errorf("the archive unpacks to more than %d MiB", t.mostBytes>>20)
	case t.names > maxNames:
		return fmt.Errorf("the archive has more than %d MiB of names", maxNames>>20)
	}
	return nil
}

// A tar may have this much besides its entries' content. An entry with extended attributes and padding takes about 2 KiB.
const (
	headerBytes         = 4 << 20
	headerBytesPerEntry = 3 << 10
)

var errHeaders = fmt.Errorf("the archive has more than %d MiB of headers beyond what its entries need", headerBytes>>20)

// A ration bounds what archive/tar reads, which takes any number of extended headers in search of one entry.
// An io.LimitedReader would pass for the archive's end.
type ration struct {
	from io.Reader
	left int64
}

func (r *ration) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, errHeaders
	}
	n, err := r.from.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	return n, err
}
