package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path"
	"strings"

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
func putRecord(t Tx, a *whisk.Activation, text []byte) error {
	tx := t.tx
	records, err := tx.Bucket(bucketRecords).CreateBucketIfNotExists([]byte(a.Namespace))
	if err != nil || records.Get([]byte(a.ID)) != nil {
		return err
	}
	byStart, err := tx.Bucket(bucketByStart).CreateBucketIfNotExists([]byte(a.Namespace))
	if err != nil {
		return err
	}
	return errors.Join(t.putSpaced(records, a.ID, text), records.SetSequence(records.Sequence()+uint64(len(text))),
		byStart.Put(startKey(a.Start, a.ID), []byte(listedName(a))))
}

// recordText is valid until the transaction ends. It is nil if the database has no such record.
func (t Tx) recordText(namespace, id string) []byte {
	if records := t.tx.Bucket(bucketRecords).Bucket([]byte(namespace)); records != nil {
		return records.Get([]byte(id))
	}
	return nil
}

// Activation returns one of a namespace's records. The ID must be hex digits.
func (s *Store) Activation(namespace, id string) (a *whisk.Activation, err error) {
	// The spool comes first, because a record leaves it only once it is in the database.
	if a, _, err = s.read(id, ended); err == nil && a.Namespace == namespace {
		return a, nil
	}
	a = new(whisk.Activation)
	return a, s.View(func(tx Tx) error {
		if text := tx.recordText(namespace, id); text != nil {
			return json.Unmarshal(text, a)
		}
		return ErrNotFound
	})
}

// ActivationSize is about how many bytes Activation would read.
func (s *Store) ActivationSize(namespace, id string) (size int64, err error) {
	if info, err := os.Stat(s.path(id, ended)); err == nil {
		return info.Size(), nil
	}
	err = s.View(func(tx Tx) error { size = int64(len(tx.recordText(namespace, id))); return nil })
	return size, err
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
func (s *Store) each(f Filter, visit func(id []byte) bool) error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.View(func(tx Tx) error {
		byStart := tx.tx.Bucket(bucketByStart).Bucket([]byte(f.Namespace))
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
			} else if !visit(key[startBytes:]) {
				break
			}
		}
		return nil
	})
}

// ActivationIDs returns those of up to limit records, newest first.
func (s *Store) ActivationIDs(f Filter, limit int) (ids []string, err error) {
	err = s.each(f, func(id []byte) bool { ids = append(ids, string(id)); return len(ids) < limit })
	return ids, err
}

// CountActivations counts the records that pass the filter.
func (s *Store) CountActivations(f Filter) (count int, err error) {
	err = s.each(f, func([]byte) bool { count++; return true })
	return count, err
}
