package archive

import (
	"archive/tar"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// staysInside unpacks next to a file, which must stay the only thing there, unchanged and with no other name.
func staysInside(t *testing.T, content []byte) {
	around := t.TempDir()
	dir, neighbour := filepath.Join(around, "action"), filepath.Join(around, "neighbour")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(neighbour, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Unpack(content, dir); err != nil && (len(err.Error()) > 1200 || strings.ContainsAny(err.Error(), "\r\x1b")) {
		t.Errorf("the error is %q", err)
	}
	found, _ := os.ReadDir(around)
	text, _ := os.ReadFile(neighbour)
	if info, err := os.Lstat(neighbour); err != nil || len(found) != 2 || string(text) != "mine" || info.Sys().(*syscall.Stat_t).Nlink != 1 {
		t.Errorf("around the folder are %v, and the neighbour holds %q, %v", found, text, err)
	}
	var size int64
	_ = filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return nil // It is too deep to be named from here.
		}
		if info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
			t.Errorf("%s is %v", name, info.Mode())
		} else if !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink == 1 {
			size += info.Size()
		}
		return nil
	})
	if size > maxBytes {
		t.Errorf("it came to %d bytes", size)
	}
}

func FuzzADamagedArchiveStaysInsideItsFolder(f *testing.F) {
	f.Add(zipOf(entry{name: "../neighbour", content: "x"}, entry{name: `d\`}, entry{name: "l", content: "..", mode: fs.ModeSymlink}))
	f.Add(slices.Concat(block("../neighbour", tar.TypeReg, 0o6755, 1, ""), padded("x"), block("pipe", tar.TypeFifo, 0o644, 0, ""), sparse(9)))
	f.Add(slices.Concat(block("h", tar.TypeXHeader, 0, 13, ""), padded("13 path=../x\n"), block("a", tar.TypeReg, 0o644, 0, "")))
	f.Fuzz(func(t *testing.T, content []byte) {
		// Few changes to a compressed tar would get past gzip.
		if !strings.HasPrefix(string(content), "PK") {
			content = gzipped(content)
		}
		staysInside(t, content)
	})
}

// Each line of the listing is a tar's type flag, a name, and for a link ">" and its target.
func FuzzNoNameOrLinkLeadsOutOfTheFolder(f *testing.F) {
	for _, listing := range []string{
		"0../neighbour\n5../new\n0a/../../b\n0..\\c", "2up>..\n0up/neighbour\n2up/new>x", "1hard>../neighbour\n0hard", "2up>..\n1hard>up/neighbour",
		"2soft>../neighbour\n1hard>soft\n0hard", "2a>.\n2a/b>..\n2b/new>x", "0\x1b[2J\r\n0\x1b[2J\r/below",
	} {
		f.Add(listing)
	}
	f.Fuzz(func(t *testing.T, listing string) {
		var headers []tar.Header
		var entries []entry
		for line := range strings.FieldsFuncSeq(listing, func(r rune) bool { return r == '\n' }) {
			name, target, _ := strings.Cut(line[1:], ">")
			headers = append(headers, tar.Header{Typeflag: line[0], Name: name, Linkname: target})
			entries = append(entries, entry{name: name, content: target, mode: map[byte]fs.FileMode{tar.TypeSymlink: fs.ModeSymlink, tar.TypeDir: fs.ModeDir}[line[0]]})
		}
		staysInside(t, tarOf(headers...))
		staysInside(t, zipOf(entries...))
	})
}
