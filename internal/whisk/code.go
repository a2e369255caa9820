package whisk

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
)

// MaxCodeOnHeap is the size above which front ends keep code in a file.
const MaxCodeOnHeap = 1 << 20

// Code is an action's source or archive, hashed once.
type Code struct {
	// Bytes is nil for code that is in a file. Size and Reader serve both.
	Bytes   []byte `json:"-"`
	Archive bool
	Digest  string
	// Lossy is set for source in which each U+FFFD is known to stand for a byte that was not UTF-8.
	Lossy bool `json:",omitempty"`

	file *io.SectionReader
}

// NewCode takes ownership of content.
func NewCode(content []byte, archive bool) Code {
	return Code{Bytes: content, Archive: archive, Digest: fmt.Sprintf("%x", sha256.Sum256(content))}
}

// CodeIn is for code that is too large for the heap. The file must not change, and closes when no copy of the result is left.
func CodeIn(file *io.SectionReader, archive bool) (Code, error) {
	code, hash := Code{Archive: archive, file: file}, sha256.New()
	_, err := io.Copy(hash, code.Reader())
	code.Digest = fmt.Sprintf("%x", hash.Sum(nil))
	return code, err
}

// OnlyDigest names the same code, and keeps none of it in memory.
func (c Code) OnlyDigest() Code { return Code{Archive: c.Archive, Digest: c.Digest, Lossy: c.Lossy} }

// Size is in bytes.
func (c Code) Size() int64 { return c.Reader().Size() }

// Reader starts at the first byte. Several can be used at once.
func (c Code) Reader() *io.SectionReader {
	if c.file != nil {
		return io.NewSectionReader(c.file, 0, c.file.Size())
	}
	return io.NewSectionReader(bytes.NewReader(c.Bytes), 0, int64(len(c.Bytes)))
}
