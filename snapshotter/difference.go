package snapshotter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/s2"

	"fireworks/internal/files"
	"fireworks/microvm"
)

// At rest, an action's memory is the pages in which it differs from its base. The file is an S2 stream, which has
// checksums and unpacks at the speed of a copy. It holds extents, each followed by its bytes, and then an empty one. The offset
// of that is the sum of the others' sizes, because one changed bit in a block's header can make S2 skip the block in silence.
const (
	differenceFile = "difference"
	// baseFile is a link to the base's memory, which thereby outlives its own snapshot.
	baseFile = "base"

	pageBytes  = 4 << 10
	chunkBytes = 256 << 10
)

// writeDifference compares a memory file with the one that it started as a copy of, and returns where they differ.
func writeDifference(path, memoryPath, basePath string) (changed []files.Extent, err error) {
	memory, err := os.Open(memoryPath)
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	base, err := os.Open(basePath)
	if err != nil {
		return nil, err
	}
	defer base.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// A file system that compresses turns the pages that the guest has cleared into holes.
	held, err := files.Extents(memory)
	heldBefore, errBefore := files.Extents(base)
	if err := errors.Join(err, errBefore); err != nil {
		return nil, err
	}
	out := s2.NewWriter(file, s2.WriterConcurrency(1), s2.WriterBlockSize(chunkBytes), s2.WriterBetterCompression())
	now, before := make([]byte, chunkBytes), make([]byte, chunkBytes)
	for chunk := range files.Chunks(files.Union(held, heldBefore), chunkBytes) {
		_, nowErr := memory.ReadAt(now[:chunk.Size], chunk.Offset)
		_, beforeErr := base.ReadAt(before[:chunk.Size], chunk.Offset)
		if err := errors.Join(nowErr, beforeErr); err != nil {
			return nil, err
		}
		for _, e := range differingPages(now[:chunk.Size], before[:chunk.Size]) {
			changed = append(changed, files.Extent{Offset: chunk.Offset + e.Offset, Size: e.Size})
			// The stream keeps its first error for Close.
			_ = binary.Write(out, binary.BigEndian, changed[len(changed)-1])
			_, _ = out.Write(now[e.Offset:][:e.Size])
		}
	}
	return changed, errors.Join(binary.Write(out, binary.BigEndian, files.Extent{Offset: files.SizeOf(changed)}), out.Close())
}

func differingPages(a, b []byte) (differing []files.Extent) {
	for at := 0; at < len(a); at += pageBytes {
		if end := min(at+pageBytes, len(a)); !bytes.Equal(a[at:end], b[at:end]) {
			differing = files.Extend(differing, files.Extent{Offset: int64(at), Size: int64(end - at)})
		}
	}
	return differing
}

// readDifference gives use each piece in turn. Its bytes are overwritten by the next.
func readDifference(path string, use func(microvm.Piece) error) error {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return errors.Join(ErrDamaged, err)
	} else if err != nil {
		return err
	}
	defer file.Close()
	in, buffer := s2.NewReader(file, s2.ReaderMaxBlockSize(chunkBytes)), make([]byte, chunkBytes)
	for total := int64(0); ; {
		var e files.Extent
		if err = binary.Read(in, binary.BigEndian, &e); err == nil && (e.Size < 0 || e.Size > chunkBytes) {
			err = s2.ErrCorrupt
		} else if err == nil && e.Size == 0 {
			if _, after := in.ReadByte(); e.Offset != total || !errors.Is(after, io.EOF) {
				err = s2.ErrCorrupt
			}
		} else if err == nil {
			_, err = io.ReadFull(in, buffer[:e.Size])
			total += e.Size
		}
		if err != nil {
			return fmt.Errorf("%w: read %s: %w", ErrDamaged, path, err)
		} else if e.Size == 0 {
			return nil
		}
		if err := use(microvm.Piece{Offset: e.Offset, Bytes: buffer[:e.Size]}); err != nil {
			return err
		}
	}
}

// applyDifference turns a copy of the base into the action's memory, and returns what it has written.
func applyDifference(path string, memory *os.File) (changed []files.Extent, err error) {
	err = readDifference(path, func(piece microvm.Piece) error {
		changed = append(changed, files.Extent{Offset: piece.Offset, Size: int64(len(piece.Bytes))})
		_, err := memory.WriteAt(piece.Bytes, piece.Offset)
		return err
	})
	return changed, err
}

// unpackDifference reads all of one, which has that many bytes.
func unpackDifference(path string, size int64) (patch microvm.Patch, err error) {
	all := make([]byte, 0, size)
	err = readDifference(path, func(piece microvm.Piece) error {
		all = append(all, piece.Bytes...)
		patch = append(patch, microvm.Piece{Offset: piece.Offset, Bytes: all[len(all)-len(piece.Bytes):]})
		return nil
	})
	return patch, err
}
