package store

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

const largeSize = mostOnHeap + 1

func largeCode(name string) string { return name + strings.Repeat("x", largeSize-len(name)) }

// copies makes a change and returns how many pieces of large code its commit wrote.
func copies(t *testing.T, s *Store, change func(Tx) error) int {
	before := s.db.Stats()
	check(t, s.Update(change))
	after := s.db.Stats()
	return int(after.TxStats.GetPageAlloc()-before.TxStats.GetPageAlloc()) / largeSize
}

func TestAChangeToLargeCodeCopiesFewOfItsNeighbours(t *testing.T) {
	s := open(t, t.TempDir(), ample)
	s.stop()
	s.keeping.Wait()
	s.db.NoSync = true
	random := rand.New(rand.NewPCG(1, 2))
	const actions = 24
	for range 3 {
		// The second pass replaces what the first has stored.
		for _, i := range append(random.Perm(actions), random.Perm(actions)...) {
			name := fmt.Sprint("n/", i)
			if n := copies(t, s, func(tx Tx) error { return tx.PutCode(name, staged(t, s, largeCode(name))) }); n > 2 {
				t.Errorf("storing %s wrote the code of %d actions", name, n)
			}
		}
		for _, i := range random.Perm(actions) {
			name := fmt.Sprint("n/", i)
			if n := copies(t, s, func(tx Tx) error { return tx.Delete(Actions, name) }); n > 3 {
				t.Errorf("deleting %s wrote the code of %d actions", name, n)
			}
		}
	}
	check(t, s.View(func(tx Tx) error {
		if key, _ := tx.tx.Bucket(bucketCode).Cursor().First(); key != nil {
			t.Errorf("the key %q stays", key)
		}
		return nil
	}))
}

func TestLargeCodeOpensWholeWithOrWithoutSpacers(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, ample)
	names := strings.Fields("n/a n/c n/a0 n/b")
	for i, name := range names {
		check(t, s.Update(func(tx Tx) error {
			if i < 2 {
				return tx.tx.Bucket(bucketCode).Put([]byte(name), []byte("revision "+largeCode(name)))
			}
			return tx.PutCode(name, staged(t, s, largeCode(name)))
		}))
	}
	check(t, s.Close())
	check(t, open(t, dir, ample).View(func(tx Tx) error {
		for _, name := range names {
			if _, code := tx.Code(name); string(code) != largeCode(name) {
				t.Errorf("%s has the code %.20q", name, code)
			}
		}
		return nil
	}))
}
