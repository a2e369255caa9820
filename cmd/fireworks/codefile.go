package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
)

func inMemory(content []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

// openAtMost leaves a large file where it lies if it will stay the same, and reads any other, or a pipe, into memory.
func openAtMost(path string, limit int64, staysTheSame bool) (*io.SectionReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var content *io.SectionReader
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > whisk.MaxCodeOnHeap && staysTheSame {
		content = io.NewSectionReader(file, 0, info.Size())
	} else {
		defer file.Close()
		all, err := io.ReadAll(io.LimitReader(file, limit+1))
		if err != nil {
			return nil, err
		}
		content = inMemory(all)
	}
	if content.Size() > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MB", path, limit>>20)
	}
	return content, nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	content, err := openAtMost(path, limit, true)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(content)
}

// withoutBOM gives UTF-8 for text that starts with a byte-order mark, and any other text as it is.
func withoutBOM(text []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text)
	return text, err
}

// codeOf tells binary code from source. Of large code, it has in memory only source that starts with a byte-order mark.
func codeOf(path string, content *io.SectionReader, kind kinds.Kind) (whisk.Code, error) {
	all := func() io.Reader { return io.NewSectionReader(content, 0, content.Size()) }
	head, err := io.ReadAll(io.LimitReader(all(), whisk.MaxCodeOnHeap))
	if err != nil {
		return whisk.Code{}, err
	}
	startsWith := func(marks ...string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) })
	}
	binary := startsWith("PK\x03\x04", "\x1f\x8b") || slices.Contains([]string{".zip", ".jar"}, strings.ToLower(filepath.Ext(path)))
	// Our own guests read such marks themselves, in an archive too.
	if !binary && kind.Image != "" && startsWith("\uFEFF", "\xff\xfe", "\xfe\xff") {
		text, err := io.ReadAll(all())
		if err == nil {
			text, err = withoutBOM(text)
		}
		return whisk.NewCode(text, false), err
	}
	// An image's server gets source as a JSON string, which holds nothing but UTF-8.
	if !binary && kind.Image != "" {
		_, err := io.Copy(io.Discard, transform.NewReader(all(), encoding.UTF8Validator))
		binary = errors.Is(err, encoding.ErrInvalidUTF8) || bytes.IndexByte(head, 0) >= 0
	}
	if content.Size() > whisk.MaxCodeOnHeap {
		return whisk.CodeIn(content, binary)
	}
	return whisk.NewCode(head, binary), nil
}
