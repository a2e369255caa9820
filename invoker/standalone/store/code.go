package store

import (
	"bytes"
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
	"fireworks/internal/whisk"
)

// mostOnHeap is the size above which code waits in a file.
const mostOnHeap = 1 << 20

// Code is a revision of an action's code that is ready to be stored.
type Code struct {
	value []byte
	// mapped is set if value is a file's.
	mapped *mapping
}

// Stage copies code for PutCode. Large code goes to a file, so that it takes no memory beside the commit's own copy.
func (s *Store) Stage(code []byte) (*Code, error) {
	revision := []byte(whisk.NewID() + " ")
	if len(code) <= mostOnHeap {
		return &Code{value: slices.Concat(revision, code)}, nil
	}
	file, err := files.Unnamed(s.dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_, revisionErr := file.Write(revision)
	_, err = file.Write(code)
	if err := cmp.Or(revisionErr, err); err != nil {
		return nil, err
	}
	c := &Code{mapped: s.mapped}
	if c.value, err = unix.Mmap(int(file.Fd()), 0, len(revision)+len(code), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, err
	}
	s.mapped.mu.Lock()
	defer s.mapped.mu.Unlock()
	s.mapped.staged[c] = true
	return c, nil
}

// Close gives up the copy. The Update that stores it must have returned.
func (c *Code) Close() {
	if c.mapped == nil {
		return
	}
	c.mapped.mu.Lock()
	defer c.mapped.mu.Unlock()
	delete(c.mapped.staged, c)
	_ = unix.Munmap(c.value) // It fails only for memory that is not mapped.
}

// PutCode stores an action's code apart from its document, which every call reads.
func (t Tx) PutCode(name string, code *Code) error {
	bucket := t.tx.Bucket(bucketCode)
	*t.weight += neighbours(bucket, []byte(name)) + len(code.value)
	if len(code.value) > mostOnHeap {
		for _, key := range spacers(name) {
			// To put one again would rewrite its leaf, which may hold the next action's code.
			if bucket.Get(key) != nil {
				continue
			}
			if err := bucket.Put(key, []byte("-")); err != nil {
				return err
			}
		}
	}
	return bucket.Put([]byte(name), code.value)
}

// spacers are the keys that follow large code, so that no other large code shares its leaf. bbolt splits a large leaf
// only when it has more than four keys, and a commit copies all of each leaf that it changes. No name holds a zero, so
// nothing sorts between them, and nothing reads them. A nested bucket would do too, but would be a new format.
func spacers(name string) [][]byte {
	return [][]byte{[]byte(name + "\x001"), []byte(name + "\x002"), []byte(name + "\x003")}
}

func (t Tx) deleteCode(name string) error {
	bucket := t.tx.Bucket(bucketCode)
	if bucket.Get([]byte(name)) != nil {
		*t.weight += neighbours(bucket, []byte(name))
	}
	for _, key := range spacers(name) {
		if err := bucket.Delete(key); err != nil {
			return err
		}
	}
	return bucket.Delete([]byte(name))
}

// Code returns an action's code, which is valid until the transaction ends, and an ID that changes when the code does.
func (t Tx) Code(name string) (revision string, code []byte) {
	id, code, _ := bytes.Cut(t.tx.Bucket(bucketCode).Get([]byte(name)), []byte(" "))
	return string(id), code
}
