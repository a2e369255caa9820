// Package stream has the readers that put bounds on what a tenant sends.
package stream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Bounded fails with Over if Reader has more than Left bytes.
type Bounded struct {
	Reader io.Reader
	Left   int64
	Over   error
}

func (b *Bounded) Read(p []byte) (int, error) {
	if b.Left < 0 {
		return 0, b.Over
	}
	n, err := b.Reader.Read(p)
	if b.Left -= int64(n); b.Left < 0 {
		return 0, b.Over
	}
	return n, err
}

// Watched stops when Ctx ends. It keeps its first error, which a decoder above it may report as bad data.
type Watched struct {
	Ctx    context.Context
	Reader io.Reader
	Err    error
}

func (w *Watched) Read(p []byte) (int, error) {
	if w.Err == nil {
		w.Err = context.Cause(w.Ctx)
	}
	if w.Err != nil {
		return 0, w.Err
	}
	n, err := w.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		w.Err = err
	}
	return n, err
}

var (
	gzipMagic = []byte{0x1f, 0x8b, 0x08}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

func isZstd(head []byte) bool {
	skippableFrame := len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
	return skippableFrame || bytes.HasPrefix(head, zstdMagic)
}

// IsCompressed judges a stream by its first four bytes, as Docker does. Media types are often wrong.
func IsCompressed(head []byte) bool { return bytes.HasPrefix(head, gzipMagic) || isZstd(head) }

// Decompress undoes gzip or zstd, and passes any other stream as it is.
func Decompress(from io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(from, 64<<10)
	head, err := buffered.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(head, gzipMagic):
		return gzip.NewReader(buffered)
	case isZstd(head):
		// 128 MiB is the largest window that the zstd command accepts by default.
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
