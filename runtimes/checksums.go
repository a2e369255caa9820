package runtimes

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"fireworks/internal/files"
)

const checksumsFile = "checksums.json"

// ErrDamaged marks an image whose files are not those that were built.
var ErrDamaged = errors.New("the guest image is damaged")

// A sealedFile is one file of a layer, as it was built.
type sealedFile struct {
	files.Stamp
	Sum string `json:"sum"`
}

// SumOf is the checksum of a file's content, or of a symbolic link its target.
func SumOf(path string) (string, error) {
	if target, err := os.Readlink(path); err == nil {
		return "-> " + target, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := xxhash.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Seal records the files of a finished layer, so that any later change is found.
func Seal(dir string) error {
	sealed := map[string]sealedFile{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&^fs.ModeSymlink != 0 {
			return err
		}
		path := filepath.Join(dir, name)
		stamp, err := files.StampOf(path)
		// A container image keeps only whole seconds. Without this, each pod would have to read every guest image.
		if err == nil && name == entry.Name() {
			whole := time.Unix(0, stamp.ModifiedNs).Truncate(time.Second)
			stamp.ModifiedNs, err = whole.UnixNano(), os.Chtimes(path, time.Time{}, whole)
		}
		sum, sumErr := SumOf(path)
		sealed[name] = sealedFile{stamp, sum}
		return errors.Join(err, sumErr)
	})
	if err != nil {
		return err
	}
	content, err := json.Marshal(sealed)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, checksumsFile), content, 0o444)
}

func readSeal(dir string) (sealed map[string]sealedFile, err error) {
	list := filepath.Join(dir, checksumsFile)
	content, err := os.ReadFile(list)
	if err == nil && (json.Unmarshal(content, &sealed) != nil || len(sealed) == 0) {
		err = fmt.Errorf("%s is no list of checksums", list)
	}
	return sealed, err
}

// An inspector compares layers with their checksums. An image is hundreds of megabytes, so a file whose stamp has not
// changed is read only on request, and any other once for each stamp.
type inspector struct {
	// intact maps a stampedPath to the verdict on that file's content.
	intact sync.Map
}

type stampedPath struct {
	path  string
	stamp files.Stamp
}

// inspect names the first file of a layer that is not as it was built.
func (i *inspector) inspect(dir string, readAll bool) error {
	sealed, err := readSeal(dir)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(sealed)) {
		if err := i.inspectFile(filepath.Join(dir, name), sealed[name], readAll); err != nil {
			return err
		}
	}
	return nil
}

func (i *inspector) inspectFile(path string, built sealedFile, read bool) error {
	stamp, err := files.StampOf(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing", path)
	} else if err != nil {
		return err
	} else if stamp.Size != built.Size {
		return fmt.Errorf("%s has %d bytes, and was built with %d", path, stamp.Size, built.Size)
	}
	key := stampedPath{path, stamp}
	intact, known := i.intact.Load(key)
	if read || !known && stamp != built.Stamp {
		sum, err := SumOf(path)
		if err != nil {
			return err
		}
		if intact = sum == built.Sum; intact == false || stamp != built.Stamp {
			i.intact.Store(key, intact)
		} else {
			i.intact.Delete(key)
		}
		if intact == false && stamp == built.Stamp {
			// The disk has changed it. A new stamp tells other processes, and the snapshots that link it.
			_ = files.Restamp(path) // The cache may be read-only.
		}
	}
	if intact == false {
		return fmt.Errorf("%s has changed since it was built", path)
	}
	return nil
}
