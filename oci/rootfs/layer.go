package rootfs

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"strings"
	"time"

	"fireworks/oci/internal/fault"
	"fireworks/oci/internal/stream"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
)

// Add lays a layer over the tree. The layer is a tar stream, which may be compressed with gzip or zstd, and diffID is the
// digest that it must have once it is not. An error of blob's is returned as it is. After any error the tree is of no use.
func (t *Tree) Add(ctx context.Context, blob io.Reader, diffID string) (err error) {
	source := &stream.Watched{Ctx: ctx, Reader: blob}
	defer func() {
		if recover() != nil {
			err = errors.New("panic")
		}
		if source.Err != nil {
			err = source.Err
		} else if err != nil && !isExplained(err) && ctx.Err() == nil {
			err = fault.New("A layer of the image is not a whole tar archive.")
		}
	}()
	plain, err := stream.Decompress(source)
	if err != nil {
		return err
	}
	defer plain.Close()
	hash := sha256.New()
	// Headers and padding take room in the stream and none in the spool.
	bounded := &stream.Bounded{
		Reader: &stream.Watched{Ctx: ctx, Reader: plain}, Left: 2*t.maxBytes - t.unpacked, Over: fault.TooLarge(t.maxBytes),
	}
	hashed := bufio.NewReaderSize(io.TeeReader(bounded, hash), 256<<10)
	layer, err := t.readLayer(ctx, tar.NewReader(hashed))
	if err != nil {
		return err
	}
	// Digests cover what follows the archive's end too.
	if _, err := io.Copy(io.Discard, hashed); err != nil {
		return err
	}
	if fmt.Sprintf("sha256:%x", hash.Sum(nil)) != diffID {
		return fault.New("A layer of the image does not match its digest.")
	}
	t.unpacked = 2*t.maxBytes - bounded.Left
	t.root = merge(t.root, layer)
	return nil
}

// isExplained is true of a fault, and of a failure of the host's disk.
func isExplained(err error) bool {
	_, isFault := errors.AsType[*fault.Fault](err)
	_, ofDisk := errors.AsType[*fs.PathError](err)
	return isFault || ofDisk
}

// readLayer makes a tree of one layer alone, as Docker unpacks each into a folder of its own.
func (t *Tree) readLayer(ctx context.Context, archive *tar.Reader) (*node, error) {
	layer := newFolder(0o755)
	layer.implied = true
	spool := bufio.NewWriterSize(t.spool, 256<<10)
	// The holes of a sparse file are read from no stream, so the archive needs a watch of its own.
	contents := &stream.Watched{Ctx: ctx, Reader: archive}
	buffer := make([]byte, 64<<10)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return layer, spool.Flush()
		}
		if err != nil {
			return nil, err
		}
		file, err := t.place(layer, header)
		if err != nil {
			return nil, err
		}
		if file == nil {
			continue
		}
		if file.size > min(t.maxBytes-t.spooled, maxFileBytes) {
			return nil, fault.TooLarge(t.maxBytes)
		}
		file.at = t.spooled
		t.spooled += file.size
		if _, err := io.CopyBuffer(struct{ io.Writer }{spool}, contents, buffer); err != nil {
			return nil, err
		}
	}
}

// place puts an entry into its layer. It returns the node if the entry is a file whose contents are to be kept.
func (t *Tree) place(layer *node, header *tar.Header) (*node, error) {
	dir, name := path.Split(path.Clean("/" + header.Name))
	if err := t.count(len(name)); err != nil {
		return nil, err
	}
	// The root's own entry counts for nothing in Docker either. A folder named like a whiteout is AUFS's bookkeeping.
	if name == "" || header.Typeflag == tar.TypeXGlobalHeader || strings.Contains(dir, "/"+whiteoutPrefix) {
		return nil, nil
	}
	if len(dir)+len(name) > maxPath || len(strings.TrimPrefix(name, whiteoutPrefix)) > maxName {
		return nil, badEntry(header.Name, "has too long a name")
	}
	parent, err := t.walk(layer, dir, true)
	if err != nil {
		return nil, err
	}
	// A part of a string would keep all of its header in memory.
	name = strings.Clone(name)
	if hidden, ok := strings.CutPrefix(name, whiteoutPrefix); ok {
		parent.opaque = parent.opaque || name == opaqueMarker
		parent.whiteouts = append(parent.whiteouts, hidden)
		return nil, nil
	}
	if header.Typeflag == tar.TypeLink {
		parent.children[name], err = t.linkTarget(layer, header)
		return nil, err
	}
	made, err := t.newNode(header)
	if err != nil {
		return nil, err
	}
	if earlier := parent.children[name]; earlier.isFolder() && made.isFolder() {
		made.folder = earlier.folder
		made.implied = false
	}
	parent.children[name] = made
	if made.kind != tar.TypeReg {
		return nil, nil
	}
	return made, nil
}

func badEntry(name, why string) error {
	return fault.New("The image's entry %s %s.", fault.Quote(name), why)
}

// walk finds a folder, and follows symbolic links as if root were "/". It makes those that are missing, or else returns nil.
func (t *Tree) walk(root *node, dir string, create bool) (*node, error) {
	trail := []*node{root}
	for rest, hops := dir, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		here := trail[len(trail)-1]
		switch child := here.children[name]; {
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
		case child != nil && child.kind == tar.TypeSymlink:
			if hops++; hops > maxLinkHops {
				return nil, badEntry(dir, "leads through too many symbolic links")
			}
			if path.IsAbs(child.target) {
				trail = trail[:1]
			}
			rest = child.target + "/" + rest
		case len(trail) > maxDepth:
			return nil, badEntry(dir, fmt.Sprintf("is more than %d folders deep", maxDepth))
		case child.isFolder():
			trail = append(trail, child)
		case !create:
			return nil, nil
		case child != nil:
			return nil, badEntry(dir, "is used as a folder and is not one")
		case len(name) > maxName:
			return nil, badEntry(dir, "has too long a name")
		default:
			if err := t.count(len(name)); err != nil {
				return nil, err
			}
			child = newFolder(0o755)
			child.implied = true
			here.children[strings.Clone(name)] = child
			trail = append(trail, child)
		}
	}
	return trail[len(trail)-1], nil
}

// linkTarget finds a hard link's inode in its own layer, or else in those below.
func (t *Tree) linkTarget(layer *node, header *tar.Header) (*node, error) {
	dir, name := path.Split(path.Clean("/" + header.Linkname))
	for _, root := range []*node{layer, t.root} {
		parent, err := t.walk(root, dir, false)
		if err != nil {
			return nil, err
		}
		if parent == nil || parent.children[name] == nil {
			continue
		}
		if target := parent.children[name]; !target.isFolder() {
			target.linked = true
			return target, nil
		}
		break
	}
	return nil, badEntry(header.Name, "is a hard link to no file")
}

func (t *Tree) newNode(header *tar.Header) (*node, error) {
	made := &node{kind: header.Typeflag}
	switch header.Typeflag {
	case tar.TypeDir:
		made = newFolder(0)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		made.kind, made.size = tar.TypeReg, header.Size
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > maxPath {
			return nil, badEntry(header.Name, "is a symbolic link whose target is empty or too long")
		}
		made.target = strings.Clone(header.Linkname)
	case tar.TypeFifo, tar.TypeChar, tar.TypeBlock:
		// A device hides what lower layers have in its place, and is left out at the end.
	default:
		return nil, badEntry(header.Name, "is of an unknown type")
	}
	if min(header.Uid, header.Gid) < 0 || max(header.Uid, header.Gid) >= math.MaxUint32 {
		return nil, badEntry(header.Name, "has an owner that Linux does not allow")
	}
	made.mode, made.uid, made.gid = uint16(header.Mode&0o7777), uint32(header.Uid), uint32(header.Gid)
	// Docker too gives 1970 to a time that it cannot set.
	if made.modified = header.ModTime; made.modified.Unix() < 0 || made.modified.Unix() > math.MaxInt64/int64(time.Second) {
		made.modified = time.Unix(0, 0)
	}
	t.textBytes += int64(len(made.target))
	for key, value := range header.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok && keepsXattr(name) {
			if made.xattrs == nil {
				made.xattrs = map[string]string{}
				t.textBytes += 256
			}
			made.xattrs[strings.Clone(key)] = strings.Clone(value)
			t.textBytes += int64(len(key) + len(value) + 64)
		}
	}
	return made, nil
}

// keepsXattr leaves out user.overlay.*, with which an image could steer an overlay that is mounted on it.
func keepsXattr(name string) bool {
	own, isUsers := strings.CutPrefix(name, "user.")
	return name == "security.capability" || isUsers && own != "" && len(name) <= maxName && !strings.HasPrefix(own, "overlay.")
}
