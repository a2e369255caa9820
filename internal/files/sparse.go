package files

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// An Extent is a part of a file.
type Extent struct{ Offset, Size int64 }

// Extend appends an extent, or joins it to the last if they touch.
func Extend(extents []Extent, e Extent) []Extent {
	if last := len(extents) - 1; last >= 0 && extents[last].Offset+extents[last].Size == e.Offset {
		extents[last].Size += e.Size
		return extents
	}
	return append(extents, e)
}

// Union returns all that is in either list, in order and without overlaps.
func Union(a, b []Extent) (union []Extent) {
	var covered int64
	for _, e := range slices.SortedFunc(slices.Values(slices.Concat(a, b)), func(x, y Extent) int { return cmp.Compare(x.Offset, y.Offset) }) {
		if from, to := max(e.Offset, covered), e.Offset+e.Size; from < to {
			union, covered = Extend(union, Extent{from, to - from}), to
		}
	}
	return union
}

// SizeOf adds up extents.
func SizeOf(extents []Extent) (size int64) {
	for _, e := range extents {
		size += e.Size
	}
	return size
}

// Chunks cuts extents into pieces of at most that size.
func Chunks(extents []Extent, size int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for _, e := range extents {
			for at := int64(0); at < e.Size; at += size {
				if !yield(Extent{e.Offset + at, min(size, e.Size-at)}) {
					return
				}
			}
		}
	}
}

// Extents returns all of a file but its holes, which are most of a guest's memory.
func Extents(file *os.File) (extents []Extent, err error) {
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return extents, nil
		} else if err == nil {
			end, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, err
		}
		extents = append(extents, Extent{start, end - start})
	}
}

// CopyExtents copies inside the kernel, which shares the blocks where the file system can.
func CopyExtents(from string, to *os.File, extents []Extent) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	for _, e := range extents {
		_, sourceErr := source.Seek(e.Offset, io.SeekStart)
		_, err := to.Seek(e.Offset, io.SeekStart)
		if err = errors.Join(sourceErr, err); err == nil {
			_, err = io.CopyN(to, source, e.Size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CopySparse copies a file and keeps its holes.
func CopySparse(from, to string, mode os.FileMode) (err error) {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	size, sizeErr := source.Seek(0, io.SeekEnd)
	extents, err := Extents(source)
	if err := errors.Join(sizeErr, err); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	unshareByBlock(target)
	// The umask must not take away the right of a jailed hypervisor to read the copy.
	return errors.Join(target.Truncate(size), CopyExtents(from, target, extents), target.Chmod(mode), target.Close())
}

// PunchZeros makes holes of a file's long runs of zeros, if its file system can. Short ones would only slow down a copy.
func PunchZeros(path string) (err error) {
	const runBytes = 32 << 10
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	held, err := Extents(file)
	if err != nil {
		return err
	}
	var runs []Extent
	buffer, zeros := make([]byte, runBytes), make([]byte, runBytes)
	for chunk := range Chunks(held, runBytes) {
		if _, err := file.ReadAt(buffer[:chunk.Size], chunk.Offset); err != nil {
			return err
		} else if bytes.Equal(buffer[:chunk.Size], zeros[:chunk.Size]) {
			runs = Extend(runs, chunk)
		}
	}
	for _, run := range runs {
		if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, run.Offset, run.Size); errors.Is(err, unix.EOPNOTSUPP) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// DiskBytes is what a file's blocks take, or zero if there is no such file.
func DiskBytes(path string) int64 {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat)
	return stat.Blocks * 512
}
