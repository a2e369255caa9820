// Package rootfs turns an image's layers into one read-only ext4 file system.
//
// No name in a layer ever reaches the host's file system. The folders are a tree in memory, and the contents of all files
// wait in one spool file. go-containerregistry's mutate.Extract is not used, because it points a hard link at whatever a
// later layer put in its target's place, refuses or drops names and links with "..", and has no limits.
package rootfs

import (
	"archive/tar"
	"os"
	"time"

	"fireworks/oci/internal/fault"
)

// These bound the memory that a tree takes. They count all layers, and so also what a later layer removes.
const (
	maxEntries   = 500_000
	maxTextBytes = 64 << 20 // names, targets of links and extended attributes
	maxDepth     = 128
	maxPath      = 4095
	maxName      = 255
	maxLinkHops  = 40
	// The converter writes wrong extents for files over 42 GiB.
	maxFileBytes = 32 << 30
)

// A node is an inode. Hard links share one.
type node struct {
	kind     byte // one of tar's type flags
	linked   bool // it may have several names
	mode     uint16
	uid, gid uint32
	modified time.Time
	xattrs   map[string]string // as PAX records
	target   string            // of a symbolic link
	at, size int64             // a file's place in the spool
	*folder
}

type folder struct {
	children map[string]*node
	// The rest has a meaning only until the folder's layer is merged.
	whiteouts []string
	opaque    bool
	implied   bool
}

func newFolder(mode uint16) *node {
	return &node{kind: tar.TypeDir, mode: mode, modified: time.Unix(0, 0), folder: &folder{children: map[string]*node{}}}
}

func (n *node) isFolder() bool { return n != nil && n.folder != nil }

// A Tree is the file system that the layers added so far make.
type Tree struct {
	root     *node
	spool    *os.File
	maxBytes int64

	spooled, unpacked, entries, textBytes int64
}

// NewTree keeps files' contents in spool, which must be empty. Neither it nor the file system grows beyond maxBytes.
func NewTree(spool *os.File, maxBytes int64) *Tree {
	return &Tree{root: newFolder(0o755), spool: spool, maxBytes: maxBytes}
}

// count charges one entry and its text against the limits.
func (t *Tree) count(textBytes int) error {
	t.entries++
	t.textBytes += int64(textBytes)
	if t.entries > maxEntries {
		return fault.New("The image is too large: its layers have more than %d files and folders.", maxEntries)
	}
	if t.textBytes > maxTextBytes {
		return fault.New("The image is too large: its files' names and attributes take more than %d MiB.", maxTextBytes>>20)
	}
	return nil
}

// merge lays one layer's folder over what is below it, as overlayfs does, and returns the result.
func merge(lower, upper *node) *node {
	if !upper.isFolder() || !lower.isFolder() {
		return upper
	}
	children := lower.children
	if upper.opaque {
		children = map[string]*node{}
	}
	for _, name := range upper.whiteouts {
		delete(children, name)
	}
	for name, child := range upper.children {
		children[name] = merge(children[name], child)
	}
	// A layer that only implies a folder says nothing of its owner or mode.
	if upper.implied {
		upper = lower
	}
	upper.folder = &folder{children: children}
	return upper
}

// prepareForBoot gives the guest its mount points, and removes the files that the guest makes for itself.
func (t *Tree) prepareForBoot() error {
	top := t.root.children
	if etc := top["etc"]; etc != nil && !etc.isFolder() {
		return fault.New("The image's /etc is not a folder.")
	}
	for _, name := range []string{"sys", "dev", "run", "etc"} {
		if !top[name].isFolder() {
			top[name] = newFolder(0o755)
		}
		// The guest writes there, and its overlay fails on an attribute that it cannot copy.
		top[name].xattrs = nil
	}
	top["proc"] = newFolder(0o555)
	if tmp := top["tmp"]; tmp == nil || !tmp.isFolder() && tmp.kind != tar.TypeSymlink {
		top["tmp"] = newFolder(0o1777)
	}
	for _, name := range []string{"hosts", "hostname", "resolv.conf"} {
		delete(top["etc"].children, name)
	}
	delete(top["run"].children, "sys")
	delete(top, ".fireworks")
	return nil
}
