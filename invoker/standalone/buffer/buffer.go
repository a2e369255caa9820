// Package buffer holds the bodies of requests and replies while they wait for a client, in a bounded amount of memory
// and beyond that on the disk.
package buffer

import (
	"bytes"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"fireworks/internal/files"
)

// Limits are a Pool's, in bytes.
type Limits struct {
	// Each and All are the memory for one buffer and for all of them, beyond which they use the disk.
	Each, All int64
	// WithoutDisk takes the place of both while the disk has no room.
	WithoutDisk int64
	// LeaveFree is the room on the disk that buffers do not take.
	LeaveFree int64
}

// A Pool is the memory and the disk that its buffers share.
type Pool struct {
	Limits
	Dir  string
	held atomic.Int64
}

func (p *Pool) take(bytes, limit int64) bool {
	if p.held.Add(bytes) > limit {
		p.held.Add(-bytes)
		return false
	}
	return true
}

// A Buffer is written, then read, then closed.
type Buffer struct {
	pool *Pool
	// The content is head, the start of file, and tail, which has what came after the disk had failed.
	head, tail       [][]byte
	file             *os.File
	inMemory, inFile int64
	diskErr          error
}

// New returns an empty buffer.
func (p *Pool) New() *Buffer { return &Buffer{pool: p} }

// Size is how many bytes have been written.
func (b *Buffer) Size() int64 { return b.inMemory + b.inFile }

// Write gives the disk's error if neither the disk nor the memory has room.
func (b *Buffer) Write(p []byte) (int, error) {
	size := int64(len(p))
	if b.file == nil && b.diskErr == nil && b.inMemory+size <= b.pool.Each && b.pool.take(size, b.pool.All) {
		b.head, b.inMemory = appendChunk(b.head, p), b.inMemory+size
		return len(p), nil
	}
	if b.diskErr == nil {
		if b.diskErr = b.writeFile(p); b.diskErr == nil {
			b.inFile += size
			return len(p), nil
		}
	}
	if !b.pool.take(size, b.pool.WithoutDisk) {
		return 0, b.diskErr
	}
	b.tail, b.inMemory = appendChunk(b.tail, p), b.inMemory+size
	return len(p), nil
}

// appendChunk joins small writes, or a body that came byte by byte would take many times its size.
func appendChunk(chunks [][]byte, p []byte) [][]byte {
	if last := len(chunks) - 1; last >= 0 && len(chunks[last])+len(p) <= 4<<10 {
		chunks[last] = append(chunks[last], p...)
		return chunks
	}
	return append(chunks, slices.Clone(p))
}

func (b *Buffer) writeFile(p []byte) (err error) {
	if err := files.NeedRoom(b.pool.Dir, b.pool.LeaveFree+int64(len(p))); err != nil {
		return err
	}
	if b.file == nil {
		if b.file, err = files.Unnamed(b.pool.Dir); err != nil {
			return err
		}
	}
	_, err = b.file.Write(p)
	return err
}

// Reader reads the content from its start.
func (b *Buffer) Reader() io.Reader {
	var parts []io.Reader
	for _, chunk := range b.head {
		parts = append(parts, bytes.NewReader(chunk))
	}
	if b.file != nil {
		parts = append(parts, io.NewSectionReader(b.file, 0, b.inFile))
	}
	for _, chunk := range b.tail {
		parts = append(parts, bytes.NewReader(chunk))
	}
	return io.MultiReader(parts...)
}

// Bytes copies the content to the heap.
func (b *Buffer) Bytes() ([]byte, error) {
	content := make([]byte, b.Size())
	_, err := io.ReadFull(b.Reader(), content)
	return content, err
}

// Close gives back the memory and the disk, and leaves the buffer empty. It can be repeated.
func (b *Buffer) Close() {
	b.pool.held.Add(-b.inMemory)
	if b.file != nil {
		_ = b.file.Close() // Nobody wants its content any more.
	}
	*b = Buffer{pool: b.pool}
}
