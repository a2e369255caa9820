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
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/charmap"
)

type link struct {
	name, target string
	hard         bool
}

type unpacker struct {
	root    *os.Root
	folders map[string]bool
	links   []link
	tally   tally
}

// Unpack writes the archive's files under dir.
func Unpack(content []byte, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := &unpacker{root: root, folders: map[string]bool{".": true}, tally: tally{folders: map[string]bool{}}}
	u.tally.mostBytes = uint64(MaxBytes(int64(len(content))))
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
			return about(l.name, err)
		}
	}
	return nil
}

// about names an entry by its start. The file system's errors would repeat the whole name.
func about(name string, err error) error {
	if errno, is := errors.AsType[syscall.Errno](err); is {
		err = errno
	}
	return fmt.Errorf("%.100q: %w", name, err)
}

func (u *unpacker) zip(content []byte) error {
	r, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	unclaimed := uint64(len(content))
	for _, file := range r.File {
		name, mode := zipName(file)
		switch err := u.tally.admit(name, mode, file.UncompressedSize64); {
		case err != nil:
			return about(name, err)
		case file.Flags&1 != 0:
			return about(name, errors.New("it is protected by a password"))
		// Entries could otherwise all share one long stream that decompresses to nothing.
		case file.CompressedSize64 > unclaimed:
			return about(name, errors.New("it overlaps another entry, or is cut off"))
		}
		unclaimed -= file.CompressedSize64
	}
	for _, file := range r.File {
		name, mode := zipName(file)
		if err := u.zipEntry(name, mode, file); err != nil {
			return about(name, err)
		}
	}
	return nil
}

func zipName(file *zip.File) (string, fs.FileMode) {
	// macOS writes UTF-8 names without saying so. Others are in the format's default, code page 437.
	name := file.Name
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name)
	}
	// Some Windows tools separate folders with backslashes.
	if name = strings.ReplaceAll(name, `\`, "/"); strings.HasSuffix(name, "/") {
		return name, fs.ModeDir
	}
	return name, file.Mode()
}

func (u *unpacker) zipEntry(name string, mode fs.FileMode, file *zip.File) error {
	if mode.IsDir() {
		return u.add(name, mode, file.Modified, nil)
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	return u.add(name, mode, file.Modified, content)
}

func (u *unpacker) tar(content []byte) error {
	plain, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return err
	}
	stream := &ration{plain, headerBytes}
	for r := tar.NewReader(stream); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		// What a sparse file leaves of its size is not for headers.
		forHeaders := stream.left + headerBytesPerEntry
		stream.left = header.Size
		if err := u.tarEntry(header, r); err != nil {
			return about(header.Name, err)
		}
		stream.left = forHeaders
	}
}

func (u *unpacker) tarEntry(header *tar.Header, content io.Reader) error {
	// The type is taken from the flag alone, since that decides whether content follows.
	mode, size := fs.FileMode(header.Mode).Perm(), header.Size
	switch header.Typeflag {
	case tar.TypeSymlink, tar.TypeLink:
		mode, size, content = fs.ModeSymlink, int64(len(header.Linkname)), strings.NewReader(header.Linkname)
	case tar.TypeDir:
		mode, size = fs.ModeDir, 0
	case tar.TypeReg, tar.TypeGNUSparse:
		if strings.HasSuffix(header.Name, "/") {
			mode = fs.ModeDir
		}
	default:
		mode = fs.ModeIrregular
	}
	if err := u.tally.admit(header.Name, mode, uint64(size)); err != nil {
		return err
	}
	if mode != fs.ModeIrregular {
		if err := u.add(header.Name, mode, header.ModTime, content); err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeLink {
		u.links[len(u.links)-1] = link{inside(header.Name), inside(header.Linkname), true}
	}
	// What is skipped has to be decompressed too.
	_, err := io.Copy(io.Discard, content)
	return err
}

// inside drops the parts of a name that would lead out of the folder, as unzip does.
func inside(name string) string {
	parts := slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == ".." })
	return path.Join(append([]string{"."}, parts...)...)
}

// folderOf is the innermost folder that an entry needs.
func folderOf(name string, mode fs.FileMode) string {
	if mode.IsDir() {
		return name
	}
	return path.Dir(name)
}

func (u *unpacker) add(name string, mode fs.FileMode, modified time.Time, content io.Reader) error {
	name = inside(name)
	if folder := folderOf(name, mode); !u.folders[folder] {
		if err := u.root.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		u.folders[folder] = true
	}
	switch {
	case mode.IsDir():
		return nil
	case mode&fs.ModeSymlink != 0:
		target, err := io.ReadAll(content)
		u.links = append(u.links, link{name: name, target: string(target)})
		return err
	}
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode.Perm()|0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, setTime(file, modified), file.Close())
}

// setTime matters to Python, which uses a .pyc file only if its source has the time that it had when it was compiled.
func setTime(file *os.File, modified time.Time) error {
	// A zip cannot hold an earlier time. It is what tools write when they have none.
	if modified.Year() < 1980 {
		return nil
	}
	at := unix.Timespec{Sec: modified.Unix(), Nsec: int64(modified.Nanosecond())}
	return unix.UtimesNanoAt(int(file.Fd()), "", []unix.Timespec{at, at}, unix.AT_EMPTY_PATH)
}
