package store

import (
	"errors"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Retention says how long records are kept.
type Retention struct {
	// Age counts from an activation's start.
	Age time.Duration
	// Bytes is for each namespace, so that none can push out another's records. Above it the oldest go.
	Bytes int64
}

// expireAtOnce bounds one commit, for which changes to entities have to wait.
const expireAtOnce = 5000

// expire removes the records that are past the retention.
func (s *Store) expire(now time.Time) error {
	for {
		due := map[string][][]byte{}
		if err := s.View(func(tx Tx) error {
			return tx.tx.Bucket(bucketByStart).ForEachBucket(func(namespace []byte) error {
				if keys := s.due(tx.tx, namespace, now); len(keys) > 0 {
					due[string(namespace)] = keys
				}
				return nil
			})
		}); err != nil || len(due) == 0 {
			return err
		}
		for namespace, keys := range due {
			if err := s.Update(func(tx Tx) error { return removeRecords(tx.tx, []byte(namespace), keys) }); err != nil {
				return err
			}
		}
	}
}

// due returns keys of the by-start bucket.
func (s *Store) due(tx *bolt.Tx, namespace []byte, now time.Time) (keys [][]byte) {
	records, cursor := tx.Bucket(bucketRecords).Bucket(namespace), tx.Bucket(bucketByStart).Bucket(namespace).Cursor()
	size, oldest := int64(records.Sequence()), now.Add(-s.retention.Age).UnixMilli()
	weight := 0
	for key, _ := cursor.First(); key != nil && len(keys) < expireAtOnce && weight < commitBytes; key, _ = cursor.Next() {
		if startOf(key) >= oldest && size <= s.retention.Bytes {
			break
		}
		size -= int64(len(records.Get(key[startBytes:])))
		weight += neighbours(records, key[startBytes:])
		keys = append(keys, slices.Clone(key))
	}
	return keys
}

func removeRecords(tx *bolt.Tx, namespace []byte, keys [][]byte) error {
	records, byStart := tx.Bucket(bucketRecords).Bucket(namespace), tx.Bucket(bucketByStart).Bucket(namespace)
	for _, key := range keys {
		id := key[startBytes:]
		size := records.Sequence() - uint64(len(records.Get(id)))
		if err := errors.Join(records.SetSequence(size), deleteSpaced(records, string(id)), byStart.Delete(key)); err != nil {
			return err
		}
	}
	return nil
}
