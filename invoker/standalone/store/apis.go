package store

import (
	"bytes"

	"fireworks/internal/whisk"
)

// bucketAPIs is optional. It maps a namespace and a base path, such as guest/books, to an API as JSON.
var bucketAPIs = []byte("apis")

// API decodes a namespace's API into doc. A base path begins with a slash.
func (t Tx) API(namespace, basePath string, doc any) error {
	return t.decodeOptional(bucketAPIs, namespace+basePath, doc)
}

// BasePaths returns those of a namespace's APIs, in order.
func (t Tx) BasePaths(namespace string) (paths []string) {
	if apis := t.optional(bucketAPIs); apis != nil {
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
	return t.putOptional(bucketAPIs, namespace+basePath, text)
}

// DeleteAPI removes one, if it exists.
func (t Tx) DeleteAPI(namespace, basePath string) error {
	return t.deleteOptional(bucketAPIs, namespace+basePath)
}
