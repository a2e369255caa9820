package standalone

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"fireworks/internal/whisk"
)

// formatVersion names the layout below. A change to it comes with a migration.
const formatVersion = "1"

// The buckets. Keys start with the namespace and a slash.
var (
	bucketMeta        = []byte("meta")        // "format" to formatVersion
	bucketKeys        = []byte("keys")        // namespace to its API key
	bucketActions     = []byte("actions")     // name to an actionDoc without its code
	bucketCode        = []byte("code")        // name to the code as it was sent
	bucketActivations = []byte("activations") // ID to the record
	bucketByStart     = []byte("by-start")    // start time, in eight bytes, and ID to nothing
)

var errNotFound = errors.New("not found")

// A store is the embedded database. A write has reached the disk when it returns.
type store struct{ db *bolt.DB }

func openStore(path string) (*store, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another fireworks standalone is using %s: stop it, or choose another --data-dir", path)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if meta := tx.Bucket(bucketMeta); meta != nil {
			if found := string(meta.Get([]byte("format"))); found != formatVersion {
				return fmt.Errorf("%s has format %q, and this fireworks reads format %s: use a newer one", path, found, formatVersion)
			}
			return nil
		}
		for _, name := range [][]byte{bucketMeta, bucketKeys, bucketActions, bucketCode, bucketActivations, bucketByStart} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(bucketMeta).Put([]byte("format"), []byte(formatVersion))
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &store{db}, nil
}

func keyOf(namespace, name string) []byte { return []byte(namespace + "/" + name) }

// apiKey returns the namespace's key, and makes one the first time.
func (s *store) apiKey(namespace string) (key string, err error) {
	err = s.db.Update(func(tx *bolt.Tx) error {
		keys := tx.Bucket(bucketKeys)
		if key = string(keys.Get([]byte(namespace))); key != "" {
			return nil
		}
		key = uuid.NewString() + ":" + (rand.Text() + rand.Text() + rand.Text())[:64]
		return keys.Put([]byte(namespace), []byte(key))
	})
	return key, err
}

func get[T any](tx *bolt.Tx, bucket, key []byte) (*T, error) {
	text := tx.Bucket(bucket).Get(key)
	if text == nil {
		return nil, errNotFound
	}
	value := new(T)
	return value, json.Unmarshal(text, value)
}

func put(tx *bolt.Tx, bucket, key []byte, value any) error {
	text, err := whisk.Marshal(value)
	if err != nil {
		return err
	}
	return tx.Bucket(bucket).Put(key, text)
}

func (s *store) action(namespace, name string) (doc *actionDoc, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		if doc, err = get[actionDoc](tx, bucketActions, keyOf(namespace, name)); err == nil {
			doc.Exec.Code = new(string(tx.Bucket(bucketCode).Get(keyOf(namespace, name))))
		}
		return err
	})
	return doc, err
}

// actions returns a namespace's actions without their code.
func (s *store) actions(namespace string) (docs []*actionDoc, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		prefix, cursor := keyOf(namespace, ""), tx.Bucket(bucketActions).Cursor()
		for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
			doc, err := get[actionDoc](tx, bucketActions, key)
			if err != nil {
				return err
			}
			docs = append(docs, doc)
		}
		return nil
	})
	return docs, err
}

func (s *store) putAction(doc actionDoc) error {
	key, code := keyOf(doc.Namespace, doc.Name), *doc.Exec.Code
	doc.Exec.Code = nil
	return s.db.Update(func(tx *bolt.Tx) error {
		return errors.Join(put(tx, bucketActions, key, doc), tx.Bucket(bucketCode).Put(key, []byte(code)))
	})
}

func (s *store) deleteAction(namespace, name string) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		return errors.Join(tx.Bucket(bucketActions).Delete(keyOf(namespace, name)), tx.Bucket(bucketCode).Delete(keyOf(namespace, name)))
	})
}

func (s *store) putActivation(a *whisk.Activation) error {
	byStart := append(binary.BigEndian.AppendUint64(keyOf(a.Namespace, ""), uint64(a.Start)), a.ID...)
	return s.db.Update(func(tx *bolt.Tx) error {
		return errors.Join(put(tx, bucketActivations, keyOf(a.Namespace, a.ID), a), tx.Bucket(bucketByStart).Put(byStart, nil))
	})
}

func (s *store) activation(namespace, id string) (a *whisk.Activation, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		a, err = get[whisk.Activation](tx, bucketActivations, keyOf(namespace, id))
		return err
	})
	return a, err
}

// eachActivation visits a namespace's records, newest first, until visit returns false.
func (s *store) eachActivation(namespace string, visit func(*whisk.Activation) bool) error {
	return s.db.View(func(tx *bolt.Tx) error {
		prefix, cursor := keyOf(namespace, ""), tx.Bucket(bucketByStart).Cursor()
		key, _ := cursor.Seek(keyOf(namespace, "\xff"))
		if key == nil {
			key, _ = cursor.Last()
		} else {
			key, _ = cursor.Prev()
		}
		for ; bytes.HasPrefix(key, prefix); key, _ = cursor.Prev() {
			a, err := get[whisk.Activation](tx, bucketActivations, keyOf(namespace, string(key[len(prefix)+8:])))
			if err != nil || !visit(a) {
				return err
			}
		}
		return nil
	})
}
