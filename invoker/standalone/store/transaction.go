package store

import (
	"errors"

	bolt "go.etcd.io/bbolt"

	"fireworks/internal/whisk"
)

const (
	// commitBytes bounds the memory of a commit that could be split.
	commitBytes = 64 << 20
	// heavyCommit is the weight above which the heap is readied for a commit. Those of ordinary records stay below it.
	heavyCommit = commitBytes * 5 / 4
	// largestLeaf has five of the largest values. Those without spacers can fill one, just before it is split.
	largestLeaf = 5 * whisk.HighestMaxPayload
	// mostUnspaced is the size above which a value gets spacers.
	mostUnspaced = 2 << 20
	spacer       = "-"
)

// A Tx is a consistent view of the entities.
type Tx struct {
	tx    *bolt.Tx
	store *Store
	// weight is at least the memory that the commit will need for code and records.
	weight *int
}

// View reads. It does not wait for an Update, and so reads again if one has removed the file that it was about to open.
func (s *Store) View(read func(Tx) error) error {
	defer s.mapped.use()()
	for before, now := -1, 0; ; before = now {
		err := s.db.View(func(tx *bolt.Tx) error { now = tx.ID(); return read(Tx{tx: tx, store: s}) })
		if !errors.Is(err, errCodeGone) || now == before {
			return err
		}
	}
}

// Update makes all of a change or, if it returns an error, none. The change is on the disk when Update returns.
func (s *Store) Update(change func(Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.mapped.use()()
	weight, done := 0, func() {}
	defer func() { done() }()
	return s.db.Update(func(tx *bolt.Tx) error {
		err := change(Tx{tx, s, &weight})
		if err == nil && weight > heavyCommit {
			done = makeRoom(min(weight, largestLeaf))
		}
		return err
	})
}

// spacers are the keys that follow a large value, so that no other large one shares its leaf. bbolt splits a large leaf
// only when it has more than four keys, and a commit copies all of each leaf that it changes. No name or ID holds a zero,
// so nothing sorts between them, and nothing reads them.
func spacers(key string) []string { return []string{key + "\x001", key + "\x002", key + "\x003"} }

// putSpaced is for a key that the bucket does not have.
func (t Tx) putSpaced(bucket *bolt.Bucket, key string, value []byte) error {
	// The value is in memory twice: as it is given, and in its new leaf.
	*t.weight += neighbours(bucket, []byte(key)) + 2*len(value)
	err := bucket.Put([]byte(key), value)
	if len(value) > mostUnspaced {
		for _, key := range spacers(key) {
			err = errors.Join(err, bucket.Put([]byte(key), []byte(spacer)))
		}
	}
	return err
}

func deleteSpaced(bucket *bolt.Bucket, key string) (err error) {
	for _, key := range append(spacers(key), key) {
		err = errors.Join(err, bucket.Delete([]byte(key)))
	}
	return err
}

// neighbours is the size of the values around a key. bbolt keeps up to four values in a leaf however large they are,
// and a change to one key copies all of its leaf, and of any that it is merged with, to the heap.
func neighbours(bucket *bolt.Bucket, key []byte) (size int) {
	if bucket == nil {
		return 0
	}
	cursor := bucket.Cursor()
	for _, step := range []func() ([]byte, []byte){cursor.Next, cursor.Prev} {
		_, value := cursor.Seek(key)
		for range 5 {
			size += len(value)
			_, value = step()
		}
	}
	return size
}
