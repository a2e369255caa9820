package store

import (
	"bytes"
	"encoding/json"
	"errors"

	"fireworks/internal/whisk"
)

// A Collection is one kind of entity, by its name in the API. As in OpenWhisk, a name is in one collection at most.
type Collection string

// The collections. Their keys are full names, such as guest/tools/echo.
const (
	Actions  Collection = "actions"
	Packages Collection = "packages"
	Triggers Collection = "triggers"
	Rules    Collection = "rules"
)

var collections = []Collection{Actions, Packages, Triggers, Rules}

// Get decodes an entity into doc.
func (t Tx) Get(collection Collection, name string, doc any) error {
	if text := t.tx.Bucket([]byte(collection)).Get([]byte(name)); text != nil {
		// Otherwise a burst of requests would each hold a copy before any could see how large it is.
		if len(text) > 4*whisk.MaxPayload {
			t.store.decoding.Lock()
			defer t.store.decoding.Unlock()
		}
		return json.Unmarshal(text, doc)
	}
	for _, other := range collections {
		if t.tx.Bucket([]byte(other)).Get([]byte(name)) != nil {
			return ErrOtherCollection
		}
	}
	return ErrNotFound
}

// List returns the entities in a namespace or a package, by name.
func List[T any](t Tx, collection Collection, path string) ([]*T, error) {
	docs := []*T{}
	prefix, cursor := []byte(path+"/"), t.tx.Bucket([]byte(collection)).Cursor()
	for key, text := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, text = cursor.Next() {
		doc := new(T)
		if err := json.Unmarshal(text, doc); err != nil {
			return nil, err
		}
		docs = append(docs, doc)
	}
	return docs, nil
}

// Put stores an entity.
func (t Tx) Put(collection Collection, name string, doc any) error {
	text, err := whisk.Marshal(doc)
	if err != nil {
		return err
	}
	bucket := t.tx.Bucket([]byte(collection))
	*t.weight += neighbours(bucket, []byte(name)) + len(text)
	return bucket.Put([]byte(name), text)
}

// Delete removes an entity, with its code if it has any.
func (t Tx) Delete(collection Collection, name string) error {
	return errors.Join(t.tx.Bucket([]byte(collection)).Delete([]byte(name)), t.deleteCode(name))
}
