package snapshotter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/singleflight"

	"fireworks/internal/files"
	"fireworks/microvm"
	"fireworks/runtimes"
)

// ErrDamaged marks a snapshot whose files are not what was published. A hypervisor would run most such, wrongly.
var ErrDamaged = errors.New("the snapshot is damaged")

// Sums are the checksums of a snapshot's state and of its base's memory, and the stamp of its root, which was read in
// full before the base's boot. A difference carries its own checksum.
type Sums struct {
	State  uint32      `json:"state"`
	Memory uint32      `json:"memory"`
	Root   files.Stamp `json:"root"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func stateSum(path string) (uint32, error) {
	content, err := os.ReadFile(path)
	return crc32.Checksum(content, castagnoli), err
}

// memorySums reads a base's memory once for as long as the file is not written to.
type memorySums struct {
	known   sync.Map
	reading singleflight.Group
}

func (m *memorySums) of(path string) (uint32, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	version := fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
	sum, known := m.known.Load(version)
	if !known {
		if sum, err, _ = m.reading.Do(version, func() (any, error) { return memorySum(path, info.Size()) }); err != nil {
			return 0, err
		}
		m.known.Store(version, sum)
	}
	return sum.(uint32), nil
}

// memorySum leaves out pages of zeros, which a file system may keep as holes or not.
func memorySum(path string, size int64) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	held, err := files.Extents(file)
	if err != nil {
		return 0, err
	}
	hash, buffer, zeros := crc32.New(castagnoli), make([]byte, chunkBytes), make([]byte, pageBytes)
	for chunk := range files.Chunks(held, chunkBytes) {
		if _, err := file.ReadAt(buffer[:chunk.Size], chunk.Offset); err != nil {
			return 0, err
		}
		for at := int64(0); at < chunk.Size; at += pageBytes {
			if page := buffer[at:min(at+pageBytes, chunk.Size)]; !bytes.Equal(page, zeros) {
				hash.Write(binary.BigEndian.AppendUint64(nil, uint64(chunk.Offset+at)))
				hash.Write(page)
			}
		}
	}
	hash.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	return hash.Sum32(), nil
}

// sumsOf is for the snapshot in that folder.
func (s *store) sumsOf(dir, baseMemory string) (sums Sums, err error) {
	var stateErr, rootErr error
	sums.State, stateErr = stateSum(filepath.Join(dir, microvm.StateFile))
	sums.Root, rootErr = files.StampOf(filepath.Join(dir, microvm.RootFile))
	sums.Memory, err = s.memorySums.of(baseMemory)
	return sums, errors.Join(stateErr, rootErr, err)
}

// CheckFiles is for a snapshot that a clone has started from. It fails if the image or the memory that the clone reads has
// been written to since, with runtimes.ErrDamaged or ErrDamaged.
func (s *Snapshot) CheckFiles() error {
	if stamp, err := files.StampOf(filepath.Join(s.Dir, microvm.RootFile)); err == nil && stamp != s.Sums.Root {
		return fmt.Errorf("%w: the root of the snapshot %s was written to", runtimes.ErrDamaged, s.Dir)
	}
	if stamp, err := files.StampOf(s.memory()); err == nil && stamp != s.memoryStamp {
		return fmt.Errorf("%w: its memory, %s, was written to", ErrDamaged, s.memory())
	}
	return nil
}

func hasRoot(dir, sum string) bool {
	found, err := runtimes.SumOf(filepath.Join(dir, microvm.RootFile))
	return err == nil && found == sum
}

// ExposeDamagedRoots reads the root of each base snapshot under a data folder, which may be a copy of the cache's. It returns
// those that have changed, and gives them new stamps, so that all snapshots that link them are made again on first need.
func ExposeDamagedRoots(dataDir string) (damaged []string) {
	for _, entry := range List(dataDir) {
		root := filepath.Join(entry.Dir, microvm.RootFile)
		// One that has gone needs no new stamp.
		if entry.RootSum != "" && !hasRoot(entry.Dir, entry.RootSum) && files.Restamp(root) == nil {
			damaged = append(damaged, root)
		}
	}
	return damaged
}
