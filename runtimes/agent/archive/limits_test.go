package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fireworks/internal/wire"
)

// declaring makes a zip whose entries each hold one byte, whatever they say.
func declaring(headers ...zip.FileHeader) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, header := range headers {
		header.CompressedSize64 = max(1, header.CompressedSize64)
		file, _ := w.CreateRaw(&header)
		_, _ = file.Write([]byte("x"))
	}
	_ = w.Close()
	return archive.Bytes()
}

// block is a tar header of a kind that archive/tar does not write. more goes to the fields for sparse files.
func block(name string, flag byte, mode, size int, more string) []byte {
	b := make([]byte, 512)
	for at, field := range map[int]string{
		0: name, 100: fmt.Sprintf("%07o", mode), 124: fmt.Sprintf("%011o", size), 148: "        " + string(flag), 257: "ustar  ", 386: more,
	} {
		copy(b[at:], field)
	}
	sum := 0
	for _, c := range b {
		sum += int(c)
	}
	copy(b[148:], fmt.Sprintf("%06o\x00", sum))
	return b
}

func padded(text string) []byte { return append([]byte(text), make([]byte, -len(text)&511)...) }

// sparse is a file of zeros that ends in an x.
func sparse(size int) []byte {
	extents := fmt.Sprintf("%011o\x00%011o\x00%s%011o", size-1, 1, make([]byte, 3*24+1), size)
	return append(block("sparse", tar.TypeGNUSparse, 0o644, 1, extents), padded("x")...)
}

func gzipped(parts ...[]byte) []byte {
	var archive bytes.Buffer
	w, _ := gzip.NewWriterLevel(&archive, gzip.BestSpeed)
	_, _ = w.Write(slices.Concat(parts...))
	_ = w.Close()
	return archive.Bytes()
}

// refused returns the names of what was written before the refusal.
func refused(t *testing.T, content []byte, want string) (written []string) {
	t.Helper()
	dir := t.TempDir()
	if err := Unpack(content, dir); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 500 {
		t.Errorf("wanted a short error with %q, got %.600v", want, err)
	}
	written, _ = fs.Glob(os.DirFS(dir), "*")
	return written
}

func TestAZipIsRefusedByItsDirectoryBeforeAnythingIsWritten(t *testing.T) {
	var deep, long []zip.FileHeader
	for i := range MaxEntries/1000 + 1 {
		deep = append(deep, zip.FileHeader{Name: fmt.Sprint(i, strings.Repeat("/d", 999))})
	}
	for range maxNames/maxName + 1 {
		long = append(long, zip.FileHeader{Name: strings.Repeat("n", maxName)})
	}
	for want, headers := range map[string][]zip.FileHeader{
		`"b": the archive unpacks to more than 400 MiB`: {{Name: "a", UncompressedSize64: maxBytes}, {Name: "b", UncompressedSize64: 1}},
		`"c": the archive unpacks to more than 400 MiB`: {{Name: "a", UncompressedSize64: 1}, {Name: "c", UncompressedSize64: 1<<64 - 1}},
		"overlaps":                 {{Name: "a", CompressedSize64: 150}, {Name: "b", CompressedSize64: 150}},
		"more than 100000 entries": deep,
		"16 MiB of names":          long,
	} {
		if written := refused(t, declaring(headers...), want); len(written) > 0 {
			t.Errorf("%s: %d files were written", want, len(written))
		}
	}
}

func TestAZipEntryGetsNoMoreThanItDeclares(t *testing.T) {
	refused(t, declaring(zip.FileHeader{Name: "empty"}), "not a valid zip")
}

func TestATarEntryIsRefusedByItsHeader(t *testing.T) {
	const record = "22 GNU.sparse.major=0\n22 GNU.sparse.minor=1\n26 GNU.sparse.numblocks=1\n22 GNU.sparse.map=0,0\n29 GNU.sparse.size=419430401\n"
	for kind, content := range map[string][]byte{
		"a file":                  block("a", tar.TypeReg, 0o644, maxBytes+1, ""),
		"a skipped entry":         block("a", 'Z', 0o644, maxBytes+1, ""),
		"a folder by its name":    block("a/", tar.TypeReg, 0o755, maxBytes+1, ""),
		"a folder by its mode":    block("a", tar.TypeReg, 0o40755, maxBytes+1, ""),
		"a link by its mode":      block("a", tar.TypeReg, 0o120777, maxBytes+1, ""),
		"a sparse file":           sparse(maxBytes + 1),
		"a sparse file, by PAX":   slices.Concat(block("p", tar.TypeXHeader, 0, len(record), ""), padded(record), block("a", tar.TypeReg, 0o644, 0, "")),
		"after a skipped entry's": slices.Concat(block("z", 'Z', 0, 1, ""), padded("x"), block("a", tar.TypeReg, 0o644, maxBytes, "")),
	} {
		t.Run(kind, func(t *testing.T) {
			if written := refused(t, gzipped(content), "more than 400 MiB"); len(written) > 0 {
				t.Errorf("wrote %q", written)
			}
		})
	}
}

func TestHeadersWithoutEndAreRefused(t *testing.T) {
	comment := "1024 comment=" + strings.Repeat("c", 1010) + "\n"
	for _, flag := range []byte{tar.TypeXHeader, tar.TypeXGlobalHeader, tar.TypeGNULongName, tar.TypeGNULongLink} {
		endless := bytes.Repeat(append(block("h", flag, 0, 512<<10, ""), strings.Repeat(comment, 512)...), headerBytes>>19+1)
		refused(t, gzipped(sparse(2*headerBytes), endless), errHeaders.Error())
	}
}

func TestContentAndUsualHeadersAreNotTakenForEndless(t *testing.T) {
	const size = headerBytes + 512
	folder := tar.Header{Name: "d", Typeflag: tar.TypeDir, PAXRecords: map[string]string{"comment": strings.Repeat("c", 1024)}}
	dir := t.TempDir()
	for _, content := range [][]byte{
		tarOf(slices.Repeat([]tar.Header{folder}, headerBytes>>11)...),
		gzipped(block("skipped", 'Z', 0, size, ""), make([]byte, size), block("d/", tar.TypeReg, 0, size, ""), make([]byte, size), sparse(size)),
	} {
		if err := Unpack(content, dir); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(filepath.Join(dir, "sparse")); !bytes.Equal(got, append(make([]byte, size-1), 'x')) {
		t.Errorf("the sparse file has %d bytes, %v", len(got), err)
	}
}

func TestLinksTargetsCountAsBytes(t *testing.T) {
	for _, flag := range []byte{tar.TypeSymlink, tar.TypeLink} {
		refused(t, tarOf(tar.Header{Name: "l", Typeflag: flag, Linkname: "ab"}, tar.Header{Name: "f", Size: maxBytes - 1}), "more than 400 MiB")
	}
}

func TestAFolderCountsOnceWhetherListedOrImplied(t *testing.T) {
	counted := tally{folders: map[string]bool{}, made: MaxEntries - 3, bytes: maxBytes - 1, mostBytes: maxBytes}
	if err := errors.Join(counted.admit("a/b/file", 0, 1), counted.admit("a/b/", fs.ModeDir, 0), counted.admit("./a", fs.ModeDir, 0)); err != nil {
		t.Errorf("at the limits: %v", err)
	}
	if counted.admit("a/c", fs.ModeDir, 0) == nil {
		t.Error("one more was admitted")
	}
}

func TestALongNameIsRefusedAndNotRepeated(t *testing.T) {
	long := strings.Repeat("n", maxName+1)
	refused(t, zipOf(entry{name: long}), "name has more than 4096")
	refused(t, tarOf(tar.Header{Name: long}), "name has more than 4096")
	refused(t, zipOf(entry{name: "l", content: long, mode: fs.ModeSymlink}), "target has more than 4096")
	refused(t, tarOf(tar.Header{Name: "l", Typeflag: tar.TypeLink, Linkname: long}), "target has more than 4096")
	// These are within our limit, and past the file system's.
	refused(t, zipOf(entry{name: long[1:]}), "name too long")
	refused(t, tarOf(tar.Header{Name: long[1:], Typeflag: tar.TypeSymlink, Linkname: long[1:]}), "name too long")
}

func TestOnlyAnArchiveAboveTheUsualLimitMayUnpackToMore(t *testing.T) {
	for size, want := range map[int]string{wire.UsualCode: "more than 400 MiB", 100 << 20: "more than 800 MiB"} {
		content := append(gzipped(block("a", tar.TypeReg, 0o644, 1<<30, "")), make([]byte, size)...)[:size]
		if err := Unpack(content, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
}
