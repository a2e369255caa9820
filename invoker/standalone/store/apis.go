package store

import (
	"bytes"
	"encoding/json"

	bolt "go.etcd.io/bbolt"

	"fireworks/internal/whisk"
)

// bucketAPIs maps a namespace and a base path, such as guest/books, to an API as JSON. It is made with the first API, inside
// bucketMeta, where releases that know nothing of it leave it alone.
var bucketAPIs = []byte("apis")

func (t Tx) apis() *bolt.Bucket { return t.tx.Bucket(bucketMeta).Bucket(bucketAPIs) }

// API decodes a namespace's API into doc. A base path begins with a slash.
func (t Tx) API(namespace, basePath string, doc any) error {
	if apis := t.apis(); apis != nil {
		if text := apis.Get([]byte(namespace + basePath)); text != nil {
			return json.Unmarshal(text, doc)
		}
	}
	return ErrNotFound
}

// BasePaths returns those of a namespace's APIs, in order.
func (t Tx) BasePaths(namespace string) (paths []string) {
	if apis := t.apis(); apis != nil {
		prefix, cursor := []byte(namespace+"/"), apis.Cursor()
		for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
			paths = append(paths, string(key[len(namespace):]))
		}
	}
	return paths
}

// PutAPI stores an API.
func (t Tx) PutAPI(namespace, basePath string, doc any) error {
	text, err := whisk.Marshal(doc)
	if err != nil {
		return err
	}
	apis, err := t.tx.Bucket(bucketMeta).CreateBucketIfNotExists(bucketAPIs)
	if err != nil {
		return err
	}
	return apis.Put([]byte(namespace+basePath), text)
}

// DeleteAPI removes an API that exists.
func (t Tx) DeleteAPI(namespace, basePath string) error {
	return t.apis().Delete([]byte(namespace + basePath))
}
