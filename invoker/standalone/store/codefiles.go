package store

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"fireworks/internal/whisk"
)

// codeFolder has the code that is too large for the database, since bbolt copies a value through the heap to commit it.
// A file is on the disk before the database names it, and goes after the database has stopped naming it. So a crash can
// only leave a file too many, which the next start removes.
const codeFolder = "code"

// Stage writes a new revision to a file, for PutCode. Unstage must follow.
func (s *Store) Stage(content io.Reader) (code Code, err error) {
	if err := s.allowFiles(); err != nil {
		return code, err
	}
	code.Revision = whisk.NewID()
	path, hash := s.codePath(code.Revision), sha256.New()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return code, err
	}
	w := bufio.NewWriterSize(io.MultiWriter(file, hash), 64<<10)
	code.Size, err = w.ReadFrom(content)
	if err := cmp.Or(err, w.Flush(), file.Sync(), file.Close(), syncFolder(filepath.Dir(path)), syncFolder(s.dir)); err != nil {
		return code, errors.Join(err, os.Remove(path))
	}
	code.Digest = fmt.Sprintf("%x", hash.Sum(nil))
	return code, nil
}

// Unstage removes the file unless the action has it. The database is asked, because a commit that fails may still stand.
func (s *Store) Unstage(name string, code Code) {
	// The next start removes a file that stays.
	_ = s.View(func(tx Tx) error {
		if code.InFile() && tx.Code(name).Revision != code.Revision {
			return os.Remove(s.codePath(code.Revision))
		}
		return nil
	})
}

// allowFiles changes the format before the first file, so that releases which know of none refuse the database.
func (s *Store) allowFiles() error {
	var allowed bool
	err := s.View(func(tx Tx) error { allowed = formatOf(tx.tx) == formatWithFiles; return nil })
	if err == nil && !allowed {
		err = s.Update(func(tx Tx) error { return tx.tx.Bucket(bucketMeta).Put(formatKey, []byte(formatWithFiles)) })
	}
	return cmp.Or(err, os.MkdirAll(filepath.Join(s.dir, codeFolder), 0o700))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// tidyFiles removes the files that no action has, once it has found those that actions do have.
func (t Tx) tidyFiles() error {
	folder := filepath.Join(t.store.dir, codeFolder)
	found, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(found) > 0 && formatOf(t.tx) != formatWithFiles {
		return fmt.Errorf("%s has the code of another database: put that one back, or move the folder away too", folder)
	}
	used := map[string]bool{}
	if err := t.tx.Bucket(bucketCode).ForEach(func(name, entry []byte) error {
		code := parseCode(entry)
		if code.Text != nil || string(entry) == spacer {
			return nil
		}
		used[code.Revision] = true
		path := t.store.codePath(code.Revision)
		if info, err := os.Stat(path); err != nil || !code.InFile() || info.Size() != code.Size {
			return fmt.Errorf("%s, the code of %q, is missing or cut short: put back the database and that folder from one backup", path, name)
		}
		return nil
	}); err != nil {
		return err
	}
	for _, file := range found {
		if !used[file.Name()] {
			_ = os.Remove(t.store.codePath(file.Name())) // One that stays only takes room.
		}
	}
	return nil
}
