package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"path"
	"strings"

	bolt "go.etcd.io/bbolt"

	"fireworks/internal/whisk"
)

const startBytes = 8

func startKey(start int64, id string) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(start)), id...)
}

func startOf(key []byte) int64 { return int64(binary.BigEndian.Uint64(key)) }

// listedName is the name by which the action was called, without its namespace.
func listedName(a *whisk.Activation) string {
	var name string
	if json.Unmarshal(a.Annotations.Get("binding"), &name) == nil {
		name = path.Join(name, a.Name)
	} else if json.Unmarshal(a.Annotations.Get("path"), &name) != nil {
		return a.Name
	}
	_, name, _ = strings.Cut(name, "/")
	return name
}

// putRecord keeps the record that it has, since a crash can leave one both here and in the spool.
func putRecord(tx *bolt.Tx, a *whisk.Activation, text []byte) error {
	records, err := tx.Bucket(bucketRecords).CreateBucketIfNotExists([]byte(a.Namespace))
	if err != nil || records.Get([]byte(a.ID)) != nil {
		return err
	}
	byStart, err := tx.Bucket(bucketByStart).CreateBucketIfNotExists([]byte(a.Namespace))
	if err != nil {
		return err
	}
	return errors.Join(records.Put([]byte(a.ID), text), records.SetSequence(records.Sequence()+uint64(len(text))),
		byStart.Put(startKey(a.Start, a.ID), []byte(listedName(a))))
}

func getRecord(tx *bolt.Tx, namespace string, id []byte) (*whisk.Activation, error) {
	records := tx.Bucket(bucketRecords).Bucket([]byte(namespace))
	if records == nil || records.Get(id) == nil {
		return nil, ErrNotFound
	}
	a := new(whisk.Activation)
	return a, json.Unmarshal(records.Get(id), a)
}

// Activation returns one of a namespace's records. The ID must be hex digits.
func (s *Store) Activation(namespace, id string) (a *whisk.Activation, err error) {
	// The spool comes first, because a record leaves it only once it is in the database.
	if a, _, err = s.read(id, ended); err == nil && a.Namespace == namespace {
		return a, nil
	}
	err = s.db.View(func(tx *bolt.Tx) error {
		a, err = getRecord(tx, namespace, []byte(id))
		return err
	})
	return a, err
}

// A Filter chooses among a namespace's records.
type Filter struct {
	Namespace string
	// Name is that of an action or trigger, after its package or binding. Empty means any.
	Name string
	// Since and Upto bound the start, in milliseconds, inclusively. Neither is negative.
	Since, Upto int64
	Skip        int
}

// each visits the IDs that pass the filter, newest first, until visit returns false.
func (s *Store) each(f Filter, visit func(tx *bolt.Tx, id []byte) (bool, error)) error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.db.View(func(tx *bolt.Tx) error {
		byStart := tx.Bucket(bucketByStart).Bucket([]byte(f.Namespace))
		if byStart == nil {
			return nil
		}
		cursor := byStart.Cursor()
		newest := cursor.Prev
		if later, _ := cursor.Seek(startKey(f.Upto, "\xff")); later == nil {
			newest = cursor.Last
		}
		for key, name := newest(); key != nil && startOf(key) >= f.Since; key, name = cursor.Prev() {
			if f.Name != "" && f.Name != string(name) {
				continue
			}
			if f.Skip > 0 {
				f.Skip--
			} else if more, err := visit(tx, key[startBytes:]); !more || err != nil {
				return err
			}
		}
		return nil
	})
}

// Activations visits up to limit records, newest first.
func (s *Store) Activations(f Filter, limit int, visit func(*whisk.Activation)) error {
	return s.each(f, func(tx *bolt.Tx, id []byte) (bool, error) {
		a, err := getRecord(tx, f.Namespace, id)
		if err == nil {
			visit(a)
		}
		limit--
		return limit > 0, err
	})
}

// CountActivations counts the records that pass the filter.
func (s *Store) CountActivations(f Filter) (count int, err error) {
	err = s.each(f, func(*bolt.Tx, []byte) (bool, error) { count++; return true, nil })
	return count, err
}
