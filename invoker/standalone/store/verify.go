package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// A formatError is the format of a sound database that another release wrote.
type formatError string

func (e formatError) Error() string {
	return fmt.Sprintf("it has format %q, and this fireworks reads up to format %s: use a newer one", string(e), formatWithFiles)
}

// verify reads all of a database and writes nothing. bbolt itself trusts its file: it takes an empty one for a new
// database, and crashes on one that is cut short.
func verify(path string) error {
	err := inspect(path)
	_, otherFormat := errors.AsType[formatError](err)
	_, unreadable := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil || errors.Is(err, bolterrors.ErrTimeout):
		return err
	case otherFormat || unreadable:
		return fmt.Errorf("open %s: %w", path, err)
	}
	return fmt.Errorf("%s is damaged (%w): put a backup in its place, or move it away to start with no entities and no records", path, err)
}

func inspect(path string) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return cmp.Or(err, errors.New("it is empty"))
	}
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	mapped := watch(db)
	defer mapped.close()

	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return db.View(func(tx *bolt.Tx) error {
		if err := checkExtent(file, tx); err != nil || isBlank(tx) {
			return err
		}
		// Only now is all of the transaction's extent known to be mapped.
		defer mapped.use()()
		// bbolt turns off reading ahead, which would cost a file that is not cached one read for each page.
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, db.Info().Data, uintptr(tx.Size()), syscall.MADV_NORMAL)
		// The values come first, because Check runs in another goroutine, where a fault would end the process.
		if err := checkValues(tx); err != nil {
			return err
		}
		var first error
		for err := range tx.Check() {
			first = cmp.Or(first, err)
		}
		return first
	})
}

// isBlank reports whether nothing has ever been committed. bbolt numbers a new file's two headers 0 and 1.
func isBlank(tx *bolt.Tx) bool { return tx.ID() <= 1 }

func checkExtent(file *os.File, tx *bolt.Tx) error {
	info, err := file.Stat()
	if err != nil {
		return err
	} else if info.Size() < tx.Size() {
		return fmt.Errorf("it has %d of its %d bytes", info.Size(), tx.Size())
	}
	// If the newer of the two headers is lost, bbolt goes back to the older one in silence. That is right for a header
	// that a power cut has torn, but tearing leaves no zeros.
	for page := range 2 {
		start := make([]byte, 64)
		if _, err := file.ReadAt(start, int64(page*tx.DB().Info().PageSize)); err != nil {
			return err
		} else if slices.Max(start) == 0 {
			return errors.New("one of its two headers is zeroed")
		}
	}
	return nil
}

// checkValues finds zeros within long values, which bbolt has no checksums for. Neither JSON nor base64 holds a zero.
func checkValues(tx *bolt.Tx) error {
	if tx.Bucket(bucketMeta) == nil {
		return errors.New("it does not say what format it has")
	} else if found := formatOf(tx); found != firstFormat && found != formatWithFiles {
		return formatError(found)
	}
	for _, name := range bucketNames() {
		bucket := tx.Bucket(name)
		if bucket == nil {
			return fmt.Errorf("it lacks the bucket %q", name)
		}
		allowed := func([]byte) bool { return false }
		if bytes.Equal(name, bucketCode) {
			allowed = func(action []byte) bool { return isSource(tx, action) }
		}
		if err := checkZeros(bucket, allowed); err != nil {
			return err
		}
	}
	return nil
}

func checkZeros(bucket *bolt.Bucket, allowed func(key []byte) bool) error {
	return bucket.ForEach(func(key, value []byte) error {
		if value == nil && bucket.Bucket(key) != nil {
			return checkZeros(bucket.Bucket(key), allowed)
		} else if bytes.IndexByte(value, 0) >= 0 && !allowed(key) {
			return fmt.Errorf("the entry %.100q has zeros in it", key)
		}
		return nil
	})
}

// isSource reports whether an action's code is text, in which its author may have put any character.
func isSource(tx *bolt.Tx, action []byte) bool {
	var doc struct{ Exec struct{ Binary bool } }
	return json.Unmarshal(tx.Bucket([]byte(Actions)).Get(action), &doc) == nil && !doc.Exec.Binary
}
