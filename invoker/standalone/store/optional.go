package store

import (
	"encoding/json"

	bolt "go.etcd.io/bbolt"
)

// optional returns nil for a bucket that has not been used yet. Such buckets are made within bucketMeta, where earlier
// releases overlook them, so they need no new format.
func (t Tx) optional(bucket []byte) *bolt.Bucket { return t.tx.Bucket(bucketMeta).Bucket(bucket) }

func (t Tx) getOptional(bucket []byte, key string) ([]byte, error) {
	if b := t.optional(bucket); b != nil {
		if value := b.Get([]byte(key)); value != nil {
			return value, nil
		}
	}
	return nil, ErrNotFound
}

func (t Tx) putOptional(bucket []byte, key string, value []byte) error {
	b, err := t.tx.Bucket(bucketMeta).CreateBucketIfNotExists(bucket)
	if err != nil {
		return err
	}
	*t.weight += neighbours(b, []byte(key)) + len(value)
	return b.Put([]byte(key), value)
}

func (t Tx) decodeOptional(bucket []byte, key string, doc any) error {
	text, err := t.getOptional(bucket, key)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, doc)
}

func (t Tx) deleteOptional(bucket []byte, key string) error {
	b := t.optional(bucket)
	if b == nil {
		return nil
	}
	*t.weight += neighbours(b, []byte(key))
	return b.Delete([]byte(key))
}
