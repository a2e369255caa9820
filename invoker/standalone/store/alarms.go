package store

import (
	"cmp"
	"encoding/json"
	"slices"

	bolt "go.etcd.io/bbolt"

	"fireworks/internal/whisk"
)

// These go by a trigger's full name. They are made on first use within bucketMeta, where earlier releases overlook them,
// so they need no new format. A payload is apart from its alarm, which is written again at each firing.
var (
	bucketAlarms   = []byte("alarms")
	bucketPayloads = []byte("alarm-payloads")
)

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

// Alarm decodes a trigger's into doc.
func (t Tx) Alarm(trigger string, doc any) error {
	text, err := t.getOptional(bucketAlarms, trigger)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, doc)
}

// AlarmPayload returns what the alarm fires its trigger with.
func (t Tx) AlarmPayload(trigger string) (json.RawMessage, error) {
	text, err := t.getOptional(bucketPayloads, trigger)
	return slices.Clone(text), err
}

// PutAlarm stores a trigger's. A nil payload keeps the one that it has.
func (t Tx) PutAlarm(trigger string, doc any, payload json.RawMessage) error {
	text, err := whisk.Marshal(doc)
	if err == nil && payload != nil {
		err = t.putOptional(bucketPayloads, trigger, payload)
	}
	return cmp.Or(err, t.putOptional(bucketAlarms, trigger, text))
}

// DeleteAlarm removes a trigger's, if it has one.
func (t Tx) DeleteAlarm(trigger string) (err error) {
	for _, bucket := range [][]byte{bucketAlarms, bucketPayloads} {
		if b := t.optional(bucket); b != nil {
			*t.weight += neighbours(b, []byte(trigger))
			err = cmp.Or(err, b.Delete([]byte(trigger)))
		}
	}
	return err
}

// Alarms returns them all, by their triggers' full names.
func Alarms[T any](t Tx) (map[string]*T, error) {
	docs, bucket := map[string]*T{}, t.optional(bucketAlarms)
	if bucket == nil {
		return docs, nil
	}
	err := bucket.ForEach(func(trigger, text []byte) error {
		docs[string(trigger)] = new(T)
		return json.Unmarshal(text, docs[string(trigger)])
	})
	return docs, err
}
