package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"fireworks/internal/whisk"
)

// Code is one revision of an action's code. It is in the database, or else in a file that is named by its revision.
type Code struct {
	Revision string
	// Text is the code as it was sent, if that is in the database. It is valid until the transaction ends.
	Text []byte
	// Size and Digest are the file's, which holds an archive's bytes and not their base64.
	Size   int64
	Digest string
}

// fileEntry has no space, which ends the revision of code that is in the database.
const fileEntry = "%32s:%d:%64s"

// Inline is a new revision that goes into the database.
func Inline(text []byte) Code { return Code{Revision: whisk.NewID(), Text: text} }

// InFile reports where the code is.
func (c Code) InFile() bool { return c.Digest != "" }

func parseCode(entry []byte) (c Code) {
	if revision, text, inline := bytes.Cut(entry, []byte(" ")); inline {
		return Code{Revision: string(revision), Text: text}
	}
	// Open has refused an entry that is neither, and a missing one gives no code.
	_, _ = fmt.Sscanf(string(entry), fileEntry, &c.Revision, &c.Size, &c.Digest)
	return c
}

// Code returns an action's.
func (t Tx) Code(name string) Code { return parseCode(t.tx.Bucket(bucketCode).Get([]byte(name))) }

// PutCode stores an action's code apart from its document, which every call reads.
func (t Tx) PutCode(name string, code Code) error {
	entry := slices.Concat([]byte(code.Revision+" "), code.Text)
	if code.InFile() {
		entry = fmt.Appendf(nil, fileEntry, code.Revision, code.Size, code.Digest)
	}
	return cmp.Or(t.deleteCode(name), t.putSpaced(t.tx.Bucket(bucketCode), name, entry))
}

func (t Tx) deleteCode(name string) error {
	bucket, old := t.tx.Bucket(bucketCode), t.Code(name)
	if old.Revision == "" {
		return nil
	} else if old.InFile() {
		t.tx.OnCommit(func() { _ = os.Remove(t.store.codePath(old.Revision)) }) // The next start removes one that stays.
	}
	*t.weight += neighbours(bucket, []byte(name))
	return deleteSpaced(bucket, name)
}

var errCodeGone = errors.New("the file of an action's code is missing")

// OpenCode opens the file of code that is in one. It stays whole while it is open, whatever becomes of the action.
func (t Tx) OpenCode(code Code) (*os.File, error) {
	file, err := os.Open(t.store.codePath(code.Revision))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %w", errCodeGone, err)
	}
	return file, err
}

func (s *Store) codePath(revision string) string { return filepath.Join(s.dir, codeFolder, revision) }
