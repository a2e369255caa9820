package oci

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/oci/internal/stream"
	"fireworks/oci/rootfs"
)

// A disk is the store's folder. All in it appears and goes by a rename, so a crash leaves nothing half done.
//
//	images/HEX/root.ext4    an image's file system
//	images/HEX/record.json  what is known of it; the file's time is that of the last use
//	names/HASH/HASH         a binding, by namespace and reference
//	scratch/                a folder for each live process
//	locks                   an empty file, each of whose offsets is a lock
type disk struct {
	dir     string
	budget  int64
	scratch *files.Scratch

	mu   sync.Mutex
	uses map[string]use // by digest
}

const (
	rootFile   = "root.ext4"
	recordFile = "record.json"
	// changing is the lock for any change to images/ or names/.
	changing = "change"
	// A place that has dropped out of a record only has to give its layers again.
	maxPlaces = 64
)

type record struct {
	Digest     string
	Entrypoint wire.Entrypoint
	Bytes      int64
	Checksum   uint64
	Places     []string // those that have given all of its layers
	Namespaces []string // those that are charged for it
}

func openDisk(dir string, budget int64) (*disk, error) {
	if dir == "" {
		return nil, errors.New("it has no folder")
	}
	for _, name := range []string{"images", "names"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	scratch, err := files.NewScratch(context.Background(), filepath.Join(dir, "scratch"))
	if err != nil {
		return nil, err
	}
	return &disk{dir: dir, budget: budget, scratch: scratch, uses: map[string]use{}}, nil
}

func (d *disk) folder(digest string) string {
	return filepath.Join(d.dir, "images", strings.TrimPrefix(digest, "sha256:"))
}

func (d *disk) rootPath(digest string) string { return filepath.Join(d.folder(digest), rootFile) }

// lock waits for a lock that holds against goroutines and processes alike. Unlike flock, it needs no file for each name.
func (d *disk) lock(ctx context.Context, name string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(d.dir, "locks"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256([]byte(name))
	region := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.BigEndian.Uint64(hash[:]) >> 2), Len: 1}
	return files.AwaitLock(ctx, file, func(fd uintptr) error { return unix.FcntlFlock(fd, unix.F_OFD_SETLKW, &region) })
}

// A sealed is JSON with a checksum, since damage could leave it valid and give an action another command.
type sealed struct {
	Value    json.RawMessage
	Checksum uint64
}

// readJSON is false for a file that is missing or damaged. Both are mended by a pull.
func readJSON(path string, value any) bool {
	var file sealed
	text, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(text, &file) == nil && xxhash.Sum64(file.Value) == file.Checksum &&
		json.Unmarshal(file.Value, value) == nil
}

func (d *disk) writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(d.scratch.Path, "")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(sealed{text, xxhash.Sum64(text)}), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// readRecord returns nil for an image that is not there.
func (d *disk) readRecord(digest string) *record {
	var stored record
	if !readJSON(filepath.Join(d.folder(digest), recordFile), &stored) || stored.Digest != digest {
		return nil
	}
	return &stored
}

// share adds a place and a namespace to an image's record. It returns nil if the image is not there.
func (d *disk) share(ctx context.Context, digest, place, namespace string) (*record, error) {
	lock, err := d.lock(ctx, changing)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	stored := d.readRecord(digest)
	if stored == nil {
		return nil, nil
	}
	hasPlace, hasNamespace := slices.Contains(stored.Places, place), slices.Contains(stored.Namespaces, namespace)
	if hasPlace && hasNamespace {
		return stored, nil
	}
	if !hasPlace {
		stored.Places = append(stored.Places[:min(len(stored.Places), maxPlaces-1)], place)
	}
	if !hasNamespace {
		stored.Namespaces = append(stored.Namespaces, namespace)
	}
	return stored, d.writeJSON(filepath.Join(d.folder(digest), recordFile), stored)
}

// add writes an image, completes its record, and evicts others to make room. It returns their digests even if it fails.
func (d *disk) add(ctx context.Context, stored *record, tree *rootfs.Tree) (evicted []string, err error) {
	folder, err := os.MkdirTemp(d.scratch.Path, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	file, err := os.Create(filepath.Join(folder, rootFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := tree.Write(ctx, file); err != nil {
		return nil, err
	}
	if stored.Bytes, stored.Checksum, err = checksum(ctx, file.Name()); err != nil {
		return nil, err
	}
	if err := errors.Join(file.Chmod(0o444), file.Sync(), d.writeJSON(filepath.Join(folder, recordFile), stored)); err != nil {
		return nil, err
	}
	lock, err := d.lock(ctx, changing)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if evicted, err = d.makeRoom(stored); err != nil {
		return evicted, err
	}
	return evicted, os.Rename(folder, d.folder(stored.Digest))
}

func checksum(ctx context.Context, path string) (bytes int64, sum uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	hash := xxhash.New()
	bytes, err = io.CopyBuffer(hash, &stream.Watched{Ctx: ctx, Reader: file}, make([]byte, 1<<20))
	return bytes, hash.Sum64(), err
}

// verify reads an image against its checksum, and removes it if it is damaged.
func (d *disk) verify(ctx context.Context, digest string) (whole, removed bool, err error) {
	d.touch(digest)
	// With this lock, what is removed is not a copy that somebody has just made.
	converting, err := d.lock(ctx, "convert "+digest)
	if err != nil {
		return false, false, err
	}
	defer converting.Close()
	if stored := d.readRecord(digest); stored != nil {
		bytes, sum, err := checksum(ctx, d.rootPath(digest))
		if err == nil && bytes == stored.Bytes && sum == stored.Checksum {
			return true, false, nil
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EIO) {
			return false, false, err
		}
	}
	lock, err := d.lock(ctx, changing)
	if err != nil {
		return false, false, err
	}
	defer lock.Close()
	if err = d.remove(digest); errors.Is(err, fs.ErrNotExist) {
		return false, false, nil
	}
	return false, err == nil, err
}

// remove needs the lock for changes.
func (d *disk) remove(digest string) error {
	gone := filepath.Join(d.scratch.Path, "removed")
	if err := os.RemoveAll(gone); err != nil {
		return err
	}
	if err := os.Rename(d.folder(digest), gone); err != nil {
		return err
	}
	d.mu.Lock()
	delete(d.uses, digest)
	d.mu.Unlock()
	return os.RemoveAll(gone)
}
