package store

import (
	bolt "go.etcd.io/bbolt"

	"fireworks/internal/whisk"
)

const (
	// commitBytes bounds the memory of a commit that could be split.
	commitBytes = 64 << 20
	// heavyCommit is the weight above which the heap is readied for a commit. Those of ordinary records stay below it.
	heavyCommit = commitBytes * 5 / 4
	// largestLeaf has five of the largest archives, in base64. Code without spacers can fill one, just before it is split.
	largestLeaf = 5 * whisk.MaxCode / 3 * 4
)

// A Tx is a consistent view of the entities.
type Tx struct {
	tx *bolt.Tx
	// weight is at least the memory that the commit will need for code and records.
	weight *int
}

// View reads. It does not wait for an Update.
func (s *Store) View(read func(Tx) error) error {
	defer s.mapped.use()()
	return s.db.View(func(tx *bolt.Tx) error { return read(Tx{tx: tx}) })
}

// Update makes all of a change or, if it returns an error, none. The change is on the disk when Update returns.
func (s *Store) Update(change func(Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.mapped.use()()
	weight, done := 0, func() {}
	defer func() { done() }()
	return s.db.Update(func(tx *bolt.Tx) error {
		err := change(Tx{tx, &weight})
		if err == nil && weight > heavyCommit {
			done = makeRoom(min(weight, largestLeaf))
		}
		return err
	})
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
