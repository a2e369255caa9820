// Package store owns the standalone server's embedded database: entities as JSON, their code, and activation records.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// FileName is the database's, in the data folder. The process that has it open holds an flock on it.
const FileName = "standalone.db"

// formatVersion names the layout of the buckets and of the spool. A change to it comes with a migration.
const formatVersion = "1"

// The buckets, besides one for each Collection.
var (
	bucketMeta = []byte("meta") // "format" to formatVersion
	bucketCode = []byte("code") // an action's full name to a revision ID and the code as it was sent
	// These two hold a bucket for each namespace.
	bucketRecords = []byte("records")  // ID to the record; the bucket's sequence counts their bytes
	bucketByStart = []byte("by-start") // start time, in eight bytes, and ID to the name that lists filter by
)

// The errors that callers tell apart.
var (
	ErrNotFound        = errors.New("not found")
	ErrOtherCollection = errors.New("the name belongs to another collection")
	ErrClosed          = bolterrors.ErrDatabaseNotOpen
)

// A Store is an open database.
type Store struct {
	db        *bolt.DB
	spool     string
	retention Retention
	log       *slog.Logger

	stop    context.CancelFunc
	keeping sync.WaitGroup
	// flushing is held while records move from the spool to the database.
	flushing sync.Mutex
	wake     chan struct{}

	mu sync.Mutex
	// spooled has the IDs of the ended activations in the spool, oldest first.
	spooled []string
}

// Open opens or makes the database in a data folder, and takes in the records that the last process left behind.
func Open(dir string, retention Retention, log *slog.Logger) (*Store, error) {
	path := filepath.Join(dir, FileName)
	// Readers would have to wait each time the mapping grew.
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, InitialMmapSize: 1 << 30})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, InUse(dir)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	s := &Store{db: db, spool: filepath.Join(dir, "spool"), retention: retention, log: log, wake: make(chan struct{}, 1)}
	if err = db.Update(checkFormat); err == nil {
		err = errors.Join(os.MkdirAll(s.spool, 0o700), s.recoverSpool())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.keeping.Go(func() { s.keep(ctx) })
	return s, nil
}

// InUse is the error for a data folder whose database another process has open.
func InUse(dir string) error {
	return fmt.Errorf("another fireworks standalone is using %s: stop it, or choose another --data-dir", dir)
}

func checkFormat(tx *bolt.Tx) error {
	if meta := tx.Bucket(bucketMeta); meta != nil {
		if found := string(meta.Get([]byte("format"))); found != formatVersion {
			return fmt.Errorf("it has format %q, and this fireworks reads format %s: use a newer one", found, formatVersion)
		}
	}
	names := [][]byte{bucketMeta, bucketCode, bucketRecords, bucketByStart}
	for _, collection := range collections {
		names = append(names, []byte(collection))
	}
	for _, name := range names {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(bucketMeta).Put([]byte("format"), []byte(formatVersion))
}

// keep moves records to the database and expires old ones, until ctx ends.
func (s *Store) keep(ctx context.Context) {
	minutes := time.NewTicker(time.Minute)
	defer minutes.Stop()
	for {
		if err := errors.Join(s.flush(), s.expire(time.Now())); err != nil {
			s.log.Error("could not store or expire records", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-minutes.C:
		case <-s.wake:
			// The records of this moment share one commit.
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

// Close empties the spool and closes the database. It can be repeated.
func (s *Store) Close() error {
	s.stop()
	s.keeping.Wait()
	return errors.Join(s.flush(), s.db.Close())
}
