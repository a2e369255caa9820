package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// mapBytes is address space, not memory. Each time the mapping grew, readers would wait and a commit would copy its values.
const mapBytes = 64 << 30

func openFile(path string) (*bolt.DB, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	if err := verify(path); err != nil {
		return nil, err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, InitialMmapSize: mapBytes})
	if errors.Is(err, syscall.ENOMEM) { // The address space is limited.
		db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, InitialMmapSize: 1 << 30})
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	// A start that writes nothing works on a full disk too.
	var blank bool
	if err = db.View(func(tx *bolt.Tx) error { blank = isBlank(tx); return nil }); blank {
		err = db.Update(createBuckets)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

// create lets a blank database appear whole, so that an empty file can only be a damaged one.
func create(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	db, err := bolt.Open(draft.Name(), 0o600, nil)
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
