package folder

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"

	"fireworks/runtimes/agent/archive"
)

// A Packed folder is a zip, which is the same as long as the files' names, content and executable bits are.
type Packed struct {
	Zip []byte
	// Outward names the links that lead to something outside the folder, which the action does not get.
	Outward []string
}

type entry struct {
	name string
	info fs.FileInfo
}

// Pack refuses a folder whose zip would have more than limit bytes, or would be too much for a guest to unpack.
func Pack(ctx context.Context, dir string, limit int64, ours Ours) (Packed, error) {
	root, err := resolve(dir)
	if err != nil {
		return Packed{}, err
	}
	entries, err := list(root, archive.MaxBytes(limit), ours)
	var packed Packed
	if err == nil {
		packed, err = write(ctx, root, entries, limit)
	}
	if excess, ok := errors.AsType[tooMuch](err); ok {
		return Packed{}, fmt.Errorf("%s %w", dir, excess)
	}
	return packed, err
}

// tooMuch continues a sentence that starts with the folder's name.
type tooMuch string

func (t tooMuch) Error() string { return string(t) }

// list opens no file, so that a folder which is far too large is refused at once.
func list(root string, maxBytes int64, ours Ours) (entries []entry, err error) {
	var size int64
	err = ours.walk(root, func(path string, info fs.FileInfo) error {
		entries = append(entries, entry{strings.TrimPrefix(path[len(root):], "/"), info})
		if !info.IsDir() {
			size += info.Size()
		}
		if size > maxBytes {
			return tooMuch(fmt.Sprintf("holds more than the limit of %d MB before compression; %s", maxBytes>>20, largest(entries)))
		} else if len(entries) > archive.MaxEntries {
			return tooMuch(fmt.Sprintf("holds more than the limit of %d files and folders", archive.MaxEntries))
		}
		return nil
	})
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s is empty", root)
	}
	return entries, err
}

// largest says where to start making room.
func largest(entries []entry) string {
	sizes := map[string]int64{}
	for _, e := range entries {
		top, _, _ := strings.Cut(e.name, "/")
		sizes[top] += e.info.Size()
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(sizes)), func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
	return fmt.Sprintf("%s in it has at least %d MB", name, sizes[name]>>20)
}

// A boundedBuffer stops the compression as soon as its outcome is known to be too large.
type boundedBuffer struct {
	content bytes.Buffer
	limit   int64
}

var errFull = errors.New("the buffer is full")

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if int64(b.content.Len()+len(p)) > b.limit {
		return 0, errFull
	}
	return b.content.Write(p)
}

func write(ctx context.Context, root string, entries []entry, limit int64) (packed Packed, err error) {
	out := &boundedBuffer{limit: limit}
	w := zip.NewWriter(out)
	for _, e := range entries {
		if err = cmp.Or(ctx.Err(), packed.add(w, root, e)); err != nil {
			break
		}
	}
	if err = cmp.Or(err, w.Close()); errors.Is(err, errFull) {
		err = tooMuch(fmt.Sprintf("is larger than the limit of %d MB as a zip; %s", limit>>20, largest(entries)))
	}
	packed.Zip = out.content.Bytes()
	return packed, err
}

// add stores no time and no owner.
func (p *Packed) add(w *zip.Writer, root string, e entry) error {
	header, path := &zip.FileHeader{Name: e.name}, filepath.Join(root, e.name)
	content := io.Reader(strings.NewReader(""))
	switch mode := e.info.Mode(); {
	case mode.IsDir():
		header.Name += "/"
		header.SetMode(fs.ModeDir | 0o755)
	case mode.IsRegular():
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		content, header.Method = file, zip.Deflate
		if header.SetMode(0o644); mode&0o100 != 0 {
			header.SetMode(0o755)
		}
	default:
		target, outward, err := linkTarget(root, path)
		if err != nil {
			return err
		} else if outward && !isInterpreter(path) {
			p.Outward = append(p.Outward, e.name)
		}
		content = strings.NewReader(target)
		header.SetMode(fs.ModeSymlink | 0o777)
	}
	to, err := w.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(to, content)
	}
	return err
}

// linkTarget makes a link within the folder hold wherever that is unpacked. Any other stays as it is and is not followed,
// since we run as root, and a folder from somebody else could name any file of this machine.
func linkTarget(root, path string) (target string, outward bool, err error) {
	end, err := filepath.EvalSymlinks(path)
	if err == nil && (end == root || strings.HasPrefix(end, root+"/")) {
		target, err = filepath.Rel(filepath.Dir(path), end)
		return target, false, err
	}
	outward = err == nil
	target, err = os.Readlink(path)
	return target, outward, err
}

// isInterpreter knows a virtualenv's links to the Python that made it. The guest has its own.
func isInterpreter(path string) bool {
	_, err := os.Stat(filepath.Join(path, "../../pyvenv.cfg"))
	return err == nil && filepath.Base(filepath.Dir(path)) == "bin"
}
