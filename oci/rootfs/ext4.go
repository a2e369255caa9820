package rootfs

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"
	"golang.org/x/sys/unix"

	"fireworks/oci/internal/fault"
	"fireworks/oci/internal/stream"
)

const (
	// Alignment is what the size of a virtio-pmem device is a multiple of.
	Alignment    = 2 << 20
	blockSize    = 4096
	lostAndFound = "lost+found"
)

// Write writes the file system to an empty file. The same layers always give the same bytes. It uses up the tree.
func (t *Tree) Write(ctx context.Context, out *os.File) error {
	if err := t.prepareForBoot(); err != nil {
		return err
	}
	// The converter always makes a lost+found and cannot remove it. So /proc takes its inode, and is renamed afterwards.
	top := t.root.children
	borrowed := top[lostAndFound] == nil
	if borrowed {
		top[lostAndFound] = top["proc"]
		delete(top, "proc")
	}
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		writer.CloseWithError(t.writeTar(writer))
	}()
	err := t.convert(ctx, reader, out)
	reader.Close()
	<-written
	if err != nil {
		return err
	}
	if borrowed {
		if err := renameLostAndFound(out, "proc"); err != nil {
			return err
		}
	}
	info, err := out.Stat()
	if err != nil {
		return err
	}
	return out.Truncate((info.Size() + Alignment - 1) / Alignment * Alignment)
}

func (t *Tree) convert(ctx context.Context, archive io.Reader, out *os.File) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("%v", panicked)
		}
		switch {
		case err == nil || isExplained(err) || ctx.Err() != nil:
		case strings.HasPrefix(err.Error(), "disk exceeded maximum size"): // Its type is not exported.
			err = fault.TooLarge(t.maxBytes)
		default:
			err = fault.New("The image does not fit an ext4 file system: %s.", fault.Quote(err.Error()))
		}
	}()
	size := tar2ext4.MaximumDiskSize(max(t.maxBytes/Alignment*Alignment, blockSize))
	return tar2ext4.ConvertTarToExt4(&stream.Watched{Ctx: ctx, Reader: archive}, out, size)
}

// An entry is a name of a node. Whole paths are made only when they are written, since they would take far more memory.
type entry struct {
	parent *entry
	name   string
	*node
}

func (e *entry) path() string {
	var names []string
	for ; e != nil; e = e.parent {
		names = append(names, e.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// list appends all that is under a folder, each folder before its contents. It empties the folders.
func list(entries []*entry, parent *entry, dir *node) []*entry {
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		child := &entry{parent, name, dir.children[name]}
		if child.kind == tar.TypeChar || child.kind == tar.TypeBlock {
			continue
		}
		entries = append(entries, child)
		if child.isFolder() {
			entries = list(entries, child, child.node)
		}
	}
	dir.children = nil
	return entries
}

// writeTar writes files in the spool's order. So the spool can shrink as the file system grows.
func (t *Tree) writeTar(to io.Writer) error {
	entries := list(nil, nil, t.root)
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(a.at, b.at) })
	buffered := bufio.NewWriterSize(to, 256<<10)
	archive := tar.NewWriter(buffered)
	buffer := make([]byte, 64<<10)
	firstNames := map[*node]*entry{}
	var freed int64
	for i, e := range entries {
		entries[i] = nil // The converter's own tree grows as this one shrinks.
		header := &tar.Header{
			Format: tar.FormatPAX, Name: e.path(), Typeflag: e.kind, Linkname: e.target, Size: e.size, PAXRecords: e.xattrs,
			Mode: int64(e.mode), Uid: int(e.uid), Gid: int(e.gid), ModTime: e.modified, AccessTime: e.modified, ChangeTime: e.modified,
		}
		if first := firstNames[e.node]; first != nil {
			header = &tar.Header{Format: tar.FormatPAX, Name: header.Name, Typeflag: tar.TypeLink, Linkname: first.path()}
		} else if e.linked {
			firstNames[e.node] = e
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		for at, end := e.at, e.at+header.Size; at < end; {
			const step = 64 << 20
			copied, err := io.CopyBuffer(archive, io.NewSectionReader(t.spool, at, min(step, end-at)), buffer)
			if err != nil {
				return err
			}
			if copied == 0 {
				return &os.PathError{Op: "read", Path: t.spool.Name(), Err: io.ErrUnexpectedEOF}
			}
			if at += copied; at-freed >= step {
				// A file system that has no holes gives the room back when the spool is closed.
				_ = unix.Fallocate(int(t.spool.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, at)
				freed = at
			}
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

// renameLostAndFound gives lost+found a name that is no longer. It is the root's first entry after "." and "..".
func renameLostAndFound(image *os.File, name string) error {
	const (
		inodeTableField = blockSize + 8     // in the first group's descriptor
		rootExtentField = 256 + 40 + 12 + 8 // in the inode table: the second inode, its extents, the first one, its block
		nameLengthField = 12 + 12 + 6       // in the root's first block
	)
	var number [4]byte
	var block int64
	for _, field := range []int64{inodeTableField, rootExtentField} {
		if _, err := image.ReadAt(number[:], block+field); err != nil {
			return err
		}
		block = int64(binary.LittleEndian.Uint32(number[:])) * blockSize
	}
	record := make([]byte, 2+len(lostAndFound)) // the name's length, the type and the name
	if _, err := image.ReadAt(record, block+nameLengthField); err != nil {
		return err
	}
	if string(record[2:]) != lostAndFound {
		return errors.New("the converter has put lost+found in an unexpected place")
	}
	record[0] = byte(len(name))
	clear(record[2:])
	copy(record[2:], name)
	_, err := image.WriteAt(record, block+nameLengthField)
	return err
}
