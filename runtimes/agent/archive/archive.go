// Package archive unpacks an action's zip or tar.gz as unzip and tar would.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// What an archive may unpack to. The files live in the guest's RAM.
const (
	maxBytes   = 400 << 20
	maxEntries = 100_000
)

type link struct {
	name, target string
	hard         bool
}

type unpacker struct {
	root    *os.Root
	folders map[string]bool
	links   []link
	bytes   int64
	entries int
}

// Unpack writes the archive's files under dir.
func Unpack(content []byte, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, folders: map[string]bool{".": true}}
	switch {
	case bytes.HasPrefix(content, []byte("PK")):
		err = u.zip(content)
	case bytes.HasPrefix(content, []byte("\x1f\x8b")):
		err = u.tar(content)
	default:
		err = errors.New("it is neither a zip nor a tar.gz file")
	}
	if err != nil {
		return err
	}
	// Links come last, so that no entry is written through one.
	for _, l := range u.links {
		create := root.Symlink
		if l.hard {
			create = root.Link
		}
		if err := create(l.target, l.name); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (u *unpacker) zip(content []byte) error {
	r, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	for _, file := range r.File {
		if err := u.zipEntry(file); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return nil
}

func (u *unpacker) zipEntry(file *zip.File) error {
	// macOS writes UTF-8 names without saying so. Others are in the format's default, code page 437.
	name := file.Name
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name)
	}
	// Some Windows tools separate folders with backslashes.
	name = strings.ReplaceAll(name, `\`, "/")
	if file.Flags&1 != 0 {
		return errors.New("it is protected by a password")
	}
	if strings.HasSuffix(name, "/") {
		return u.add(name, fs.ModeDir, nil)
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	return u.add(name, file.Mode(), content)
}

func (u *unpacker) tar(content []byte) error {
	plain, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return err
	}
	for r := tar.NewReader(plain); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		switch header.Typeflag {
		case tar.TypeSymlink, tar.TypeLink:
			if err = u.add(header.Name, fs.ModeSymlink, strings.NewReader(header.Linkname)); err == nil && header.Typeflag == tar.TypeLink {
				u.links[len(u.links)-1] = link{inside(header.Name), inside(header.Linkname), true}
			}
		case tar.TypeReg, tar.TypeDir:
			err = u.add(header.Name, header.FileInfo().Mode(), r)
		default:
			// What is skipped has to be decompressed too.
			err = u.count(header.Size)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", header.Name, err)
		}
	}
}

// inside drops the parts of a name that would lead out of the folder, as unzip does.
func inside(name string) string {
	parts := slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == ".." })
	return path.Join(append([]string{"."}, parts...)...)
}

func (u *unpacker) count(size int64) error {
	u.entries++
	u.bytes += min(size, maxBytes+1)
	switch {
	case u.entries > maxEntries:
		return fmt.Errorf("the archive has more than %d entries", maxEntries)
	case u.bytes > maxBytes:
		return fmt.Errorf("the archive unpacks to more than %d MiB", maxBytes>>20)
	}
	return nil
}

func (u *unpacker) add(name string, mode fs.FileMode, content io.Reader) error {
	name = inside(name)
	folder := path.Dir(name)
	if mode.IsDir() {
		folder = name
	}
	if !u.folders[folder] {
		if err := u.root.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		u.folders[folder] = true
	}
	switch {
	case mode.IsDir():
		return u.count(0)
	case mode&fs.ModeSymlink != 0:
		target, err := io.ReadAll(io.LimitReader(content, 4096))
		u.links = append(u.links, link{name: name, target: string(target)})
		return errors.Join(err, u.count(0))
	}
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode.Perm()|0o644)
	if err != nil {
		return err
	}
	written, err := io.Copy(file, io.LimitReader(content, maxBytes+1-u.bytes))
	return errors.Join(err, file.Close(), u.count(written))
}
