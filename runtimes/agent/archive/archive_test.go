package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type entry struct {
	name, content string
	mode          fs.FileMode
	modified      time.Time
}

func zipOf(entries ...entry) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, NonUTF8: true, Modified: e.modified}
		header.SetMode(e.mode)
		file, _ := w.CreateHeader(header)
		_, _ = file.Write([]byte(e.content))
	}
	_ = w.Close()
	return archive.Bytes()
}

func tarOf(headers ...tar.Header) []byte {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressed)
	for _, header := range headers {
		_ = w.WriteHeader(&header)
		_, _ = w.Write([]byte("x"))
	}
	_ = w.Close()
	_ = compressed.Close()
	return archive.Bytes()
}

func TestEntriesLandWhereUnzipPutsThem(t *testing.T) {
	dir := t.TempDir()
	if err := Unpack(zipOf(
		entry{name: "../../up", content: "1"}, entry{name: "/absolute", content: "2"}, entry{name: "a/../b", content: "3"},
		entry{name: `win\`}, entry{name: `win\caf` + "\x82", content: "4"}, entry{name: "mac/é", content: "5"},
		entry{name: "link", content: "mac", mode: fs.ModeSymlink}, entry{name: "tool", content: "6", mode: 0o755},
	), dir); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"up": "1", "absolute": "2", "a/b": "3", "win/café": "4", "link/é": "5", "tool": "6"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, "tool")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the tool cannot be run: %v", err)
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	elsewhere := t.TempDir()
	if err := Unpack(zipOf(entry{name: "out", content: elsewhere, mode: fs.ModeSymlink}, entry{name: "out/file"}), t.TempDir()); err != nil {
		t.Fatal(err)
	}
	if found, _ := os.ReadDir(elsewhere); len(found) > 0 {
		t.Fatal("a file left the folder")
	}
}

func TestTarKeepsBothKindsOfLink(t *testing.T) {
	dir := t.TempDir()
	if err := Unpack(tarOf(tar.Header{Name: "./file", Size: 1},
		tar.Header{Name: "d/hard", Typeflag: tar.TypeLink, Linkname: "./file"},
		tar.Header{Name: "d/soft", Typeflag: tar.TypeSymlink, Linkname: "../file"}), dir); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"d/hard", "d/soft"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != "x" {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
}

func TestFilesKeepTheirTimes(t *testing.T) {
	// A zip's own field has neither odd seconds nor a zone.
	then := time.Date(2021, 3, 4, 5, 6, 7, 0, time.FixedZone("", 9*3600))
	for format, archive := range map[string][]byte{
		"zip": zipOf(entry{name: "d/dated", content: "x", modified: then}, entry{name: "undated"}),
		"tar": tarOf(tar.Header{Name: "d/dated", Size: 1, ModTime: then}, tar.Header{Name: "undated", Size: 1}),
	} {
		dir := t.TempDir()
		if err := Unpack(archive, dir); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(filepath.Join(dir, "d/dated")); err != nil || !info.ModTime().Equal(then) {
			t.Errorf("%s: the dated file is %v, %v", format, info, err)
		}
		if info, err := os.Stat(filepath.Join(dir, "undated")); err != nil || !info.ModTime().After(then) {
			t.Errorf("%s: the undated file is %v, %v", format, info, err)
		}
	}
}

func TestWhatCannotBeUnpackedSaysWhy(t *testing.T) {
	many := make([]entry, MaxEntries+1)
	for i := range many {
		many[i].name = "d/"
	}
	for want, content := range map[string][]byte{
		"neither a zip": []byte("text"), "not a valid zip": []byte("PK\x03\x04"), "more than 100000 entries": zipOf(many...),
		"more than 400 MiB": tarOf(tar.Header{Name: "huge", Typeflag: 'Z', Size: 1 << 40}),
	} {
		if err := Unpack(content, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("wanted %q, got %v", want, err)
		}
	}
}
