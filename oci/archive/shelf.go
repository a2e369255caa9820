// Package archive serves images from the files that `docker save` and OCI tools write.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
)

// A Shelf is the operator's archives. Each is read when it is first needed, and again when it has changed.
type Shelf struct {
	paths []string
	say   func(format string, args ...any)

	mu    sync.Mutex
	known map[string]*shelved
}

type shelved struct {
	info    fs.FileInfo
	archive *Archive // as it last could be read
	err     error
}

// NewShelf takes files, and folders of files. It tells say of an archive that it cannot read.
func NewShelf(paths []string, say func(format string, args ...any)) (*Shelf, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("--image-archive: %w", err)
		}
		if _, err := os.Stat(filepath.Join(path, "oci-layout")); err == nil {
			return nil, fmt.Errorf("--image-archive: %s is an unpacked OCI layout: pack it with `tar -C %[1]s -cf FILE .`", path)
		}
	}
	return &Shelf{paths: paths, say: say, known: map[string]*shelved{}}, nil
}

// Find returns the first archive that has the name, and the digest of its manifest. The archive is nil if none has.
func (s *Shelf) Find(ctx context.Context, reference name.Reference) (*Archive, string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	files, err := s.files()
	if err != nil {
		return nil, "", fmt.Errorf("--image-archive: %w", err)
	}
	maps.DeleteFunc(s.known, func(file string, _ *shelved) bool { return !slices.Contains(files, file) })
	for _, file := range files {
		info, err := os.Stat(file)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			continue
		}
		if err != nil {
			return nil, "", fmt.Errorf("--image-archive: %w", err)
		}
		known := s.refresh(ctx, file, info)
		if ctx.Err() != nil {
			return nil, "", context.Cause(ctx)
		}
		// The names of an archive that is being replaced do not pass to a registry meanwhile.
		if digest, ok := known.archive.names[reference.Name()]; ok {
			return known.archive, digest, known.err
		}
	}
	return nil, "", nil
}

func (s *Shelf) files() (files []string, err error) {
	for _, path := range s.paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	return files, nil
}

func (s *Shelf) refresh(ctx context.Context, file string, info fs.FileInfo) *shelved {
	old := s.known[file]
	if old != nil && os.SameFile(old.info, info) && old.info.Size() == info.Size() && old.info.ModTime().Equal(info.ModTime()) {
		return old
	}
	archive, err := read(ctx, file)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		err = fmt.Errorf("--image-archive: cannot use %s: %w", file, err)
		s.say("%v", err)
		if archive = new(Archive); old != nil {
			archive = old.archive
		}
	}
	s.known[file] = &shelved{info, archive, err}
	return s.known[file]
}
