package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

func TestACommitOfALargeRecordCopiesFewOfItsNeighbours(t *testing.T) {
	s := open(t, t.TempDir(), ample)
	s.stop()
	s.keeping.Wait()
	s.db.NoSync = true
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(24) {
		before := s.db.Stats()
		check(t, s.Record(record("n", i, time.Now(), strings.Repeat("x", mostUnspaced))), s.flush())
		after := s.db.Stats()
		if n := (after.TxStats.GetPageAlloc() - before.TxStats.GetPageAlloc()) / mostUnspaced; n > 2 {
			t.Errorf("storing record %d wrote %d", i, n)
		}
	}
	check(t, s.expire(time.Now().Add(2*ample.Age)), s.View(func(tx Tx) error {
		if key, _ := tx.tx.Bucket(bucketRecords).Bucket([]byte("n")).Cursor().First(); key != nil {
			t.Errorf("the key %q stays", key)
		}
		return nil
	}))
}

// Earlier releases kept all code in the database.
func TestLargeCodeInTheDatabaseOpensWholeWithOrWithoutSpacers(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, ample)
	names, padding := strings.Fields("n/a n/c n/a0 n/b"), strings.Repeat("x", mostUnspaced)
	for i, name := range names {
		check(t, s.Update(func(tx Tx) error {
			if i < 2 {
				return tx.tx.Bucket(bucketCode).Put([]byte(name), []byte("revision "+name+padding))
			}
			return tx.PutCode(name, Inline([]byte(name+padding)))
		}))
	}
	check(t, s.Close())
	check(t, open(t, dir, ample).View(func(tx Tx) error {
		for _, name := range names {
			if code := tx.Code(name).Text; string(code) != name+padding {
				t.Errorf("%s has the code %.20q", name, code)
			}
		}
		return nil
	}))
}

func TestAViewThatAnUpdateHasRobbedOfItsFileReadsAgain(t *testing.T) {
	s := open(t, t.TempDir(), ample)
	format := func() (found string) {
		check(t, s.View(func(tx Tx) error { found = formatOf(tx.tx); return nil }))
		return found
	}
	put := func(content string) {
		code, err := s.Stage(strings.NewReader(content))
		check(t, err, s.Update(func(tx Tx) error { return tx.PutCode("n/a", code) }))
	}
	before := format()
	if put("old"); before != firstFormat || format() != formatWithFiles {
		t.Errorf("the first file changed the format from %s to %s", before, format())
	}
	var sizes []int64
	var file *os.File
	read := func(tx Tx) (err error) {
		if sizes = append(sizes, tx.Code("n/a").Size); len(sizes) == 1 {
			put("newer")
		}
		file, err = tx.OpenCode(tx.Code("n/a"))
		return err
	}
	check(t, s.View(read))
	check(t, file.Close(), os.Remove(file.Name()))
	if err := s.View(read); !errors.Is(err, errCodeGone) || fmt.Sprint(sizes) != "[3 5 5 5]" {
		t.Errorf("it read code of the sizes %v, and then gave %v", sizes, err)
	}
}
