// Package keys owns the namespaces of a standalone server and their API keys. Each is a file, and not an entry in the
// database, because the database admits one process and namespaces are made while the server runs.
package keys

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// validName is within OpenWhisk's rule for names, and fits a file name. "_" stands for the caller's namespace.
var validName = regexp.MustCompile(`^[A-Za-z0-9]([\w@ .&-]{0,126}[\w@.&-])?$`)

// The errors that callers tell apart.
var (
	ErrUnknown = errors.New("no such namespace")
	ErrExists  = errors.New("exists already")
)

// A Ring is the namespaces of one data folder.
type Ring struct {
	dir string
	// owners maps the public half of a key to the namespace that last had it.
	owners sync.Map
}

// In returns the ring of a data folder.
func In(dataDir string) *Ring { return &Ring{dir: filepath.Join(dataDir, "namespaces")} }

// Namespaces lists the names in order.
func (r *Ring) Namespaces() ([]string, error) {
	entries, err := os.ReadDir(r.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.DeleteFunc(names, func(name string) bool { return !validName.MatchString(name) }), err
}

// Key returns a namespace's key.
func (r *Ring) Key(namespace string) (string, error) {
	if validName.MatchString(namespace) {
		if text, err := os.ReadFile(filepath.Join(r.dir, namespace)); !errors.Is(err, fs.ErrNotExist) {
			return strings.TrimSpace(string(text)), err
		}
	}
	return "", fmt.Errorf("%w: %q", ErrUnknown, namespace)
}

// Owner returns the namespace that has this key, or ErrUnknown.
func (r *Ring) Owner(id, secret string) (string, error) {
	has := func(namespace string) bool {
		key, err := r.Key(namespace)
		return err == nil && subtle.ConstantTimeCompare([]byte(key), []byte(id+":"+secret)) == 1
	}
	if last, known := r.owners.Load(id); known && has(last.(string)) {
		return last.(string), nil
	}
	names, err := r.Namespaces()
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(names, has)
	if at < 0 {
		return "", ErrUnknown
	}
	r.owners.Store(id, names[at])
	return names[at], nil
}

// Create makes a namespace and returns its key.
func (r *Ring) Create(namespace string) (string, error) {
	if !validName.MatchString(namespace) {
		return "", fmt.Errorf("%q cannot name a namespace: use up to 128 letters, digits and _ @ . & -, and start with a letter or digit", namespace)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(r.dir), 0o755), os.MkdirAll(r.dir, 0o700)); err != nil {
		return "", err
	}
	key, err := r.issue(namespace, os.Link)
	if errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("the namespace %q %w", namespace, ErrExists)
	}
	return key, err
}

// Renew gives a namespace a new key. The old one stops working at once.
func (r *Ring) Renew(namespace string) (string, error) {
	if _, err := r.Key(namespace); err != nil {
		return "", err
	}
	return r.issue(namespace, os.Rename)
}

// issue lets the key appear whole, and returns once it is on the disk.
func (r *Ring) issue(namespace string, publish func(from, to string) error) (string, error) {
	key := uuid.NewString() + ":" + (rand.Text() + rand.Text() + rand.Text())[:64]
	draft, err := os.CreateTemp(r.dir, ".new-")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = fmt.Fprintln(draft, key)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	if err := publish(draft.Name(), filepath.Join(r.dir, namespace)); err != nil {
		return "", err
	}
	dir, err := os.Open(r.dir)
	if err != nil {
		return "", err
	}
	return key, errors.Join(dir.Sync(), dir.Close())
}
