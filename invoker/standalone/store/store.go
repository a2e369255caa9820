// Package store owns the standalone server's embedded database: entities as JSON, their code, and activation records.
package store

import (
	"cmp"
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

// A format names the layout of the buckets and of the spool. A database has the first until it keeps code in a file.
const firstFormat, formatWithFiles = "1", "2"

var formatKey = []byte("format")

func formatOf(tx *bolt.Tx) string { return string(tx.Bucket(bucketMeta).Get(formatKey)) }

// The buckets, besides one for each Collection.
var (
	bucketMeta = []byte("meta") // formatKey to the format
	bucketCode = []byte("code") // an action's full name to its Code; also spacers
	// These two hold a bucket for each namespace.
	bucketRecords = []byte("records")  // ID to the record, and spacers; the bucket's sequence counts their bytes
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
	db         *bolt.DB
	mapped     *mapping
	reserve    reserve
	dir, spool string
	retention  Retention
	log        *slog.Logger

	stop    context.CancelFunc
	keeping sync.WaitGroup
	// writing is held for a commit, and until its memory has been given back.
	writing sync.Mutex
	// decoding is held while a very large entity is read.
	decoding sync.Mutex
	// flushing is held while records move from the spool to the database.
	flushing sync.Mutex
	wake     chan struct{}

	mu sync.Mutex
	// spooled has the IDs of the ended activations in the spool, oldest first.
	spooled []string
}

// Open opens or makes the database in a data folder, and takes in the records that the last process left behind. It
// refuses a damaged database, and then changes nothing.
func Open(dir string, retention Retention, log *slog.Logger) (*Store, error) {
	db, err := openFile(filepath.Join(dir, FileName))
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, InUse(dir)
	} else if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		db: db, mapped: watch(db), reserve: reserve{dir: dir}, dir: dir, spool: filepath.Join(dir, "spool"),
		retention: retention, log: log, stop: stop, wake: make(chan struct{}, 1),
	}
	if err = s.View(Tx.tidyFiles); err == nil {
		err = cmp.Or(os.MkdirAll(s.spool, 0o700), s.recoverSpool())
	}
	if err != nil && !IsFull(err) {
		stop()
		s.mapped.close()
		return nil, errors.Join(fmt.Errorf("open %s: %w", db.Path(), err), db.Close())
	}
	if err := s.Room(); err != nil {
		log.Warn("the data folder's disk is full", "error", err)
	}
	s.keeping.Go(func() { s.keep(ctx) })
	return s, nil
}

// Room gives an error that IsFull unless the disk has some room beside all that is held back for records.
func (s *Store) Room() error { return s.reserve.refill() }

// InUse is the error for a data folder whose database another process has open.
func InUse(dir string) error {
	return fmt.Errorf("another fireworks standalone is using %s: stop it, or choose another --data-dir", dir)
}

func bucketNames() [][]byte {
	names := [][]byte{bucketMeta, bucketCode, bucketRecords, bucketByStart}
	for _, collection := range collections {
		names = append(names, []byte(collection))
	}
	return names
}

func createBuckets(tx *bolt.Tx) error {
	for _, name := range bucketNames() {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(bucketMeta).Put(formatKey, []byte(firstFormat))
}

// keep moves records to the database and expires old ones, until ctx ends.
func (s *Store) keep(ctx context.Context) {
	minutes := time.NewTicker(time.Minute)
	defer minutes.Stop()
	for {
		if err := errors.Join(s.flush(), s.expire(time.Now()), s.Room()); err != nil {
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

// Close empties the spool, as far as the disk has room, and closes the database. It can be repeated.
func (s *Store) Close() error {
	s.stop()
	s.keeping.Wait()
	s.reserve.release()
	err := s.flush()
	if IsFull(err) {
		s.log.Warn("the disk is full, so records stay in the spool until the next start", "spool", s.spool)
		s.mu.Lock()
		s.spooled, err = nil, nil
		s.mu.Unlock()
	}
	s.mapped.close()
	return errors.Join(err, s.db.Close())
}
