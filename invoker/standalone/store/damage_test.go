package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// contents is all that a filled store holds.
func contents(t *testing.T, s *Store) string {
	var text strings.Builder
	for i := range 20 {
		a, err := s.Activation("n", fmt.Sprintf("%032x", i))
		check(t, err, s.View(func(tx Tx) error {
			var doc any
			err := tx.Get(Actions, fmt.Sprint("n/", i), &doc)
			code := tx.Code(fmt.Sprint("n/", i)).Text
			fmt.Fprintln(&text, doc, string(code))
			return err
		}))
		text.Write(a.Response.Result)
	}
	return text.String() + listed(t, s, "n")
}

// filled returns a database without the room that bbolt has allocated ahead, and its contents.
func filled(t *testing.T) (file []byte, want string) {
	dir := t.TempDir()
	s := open(t, dir, ample)
	for i := range 20 {
		name, text := fmt.Sprint("n/", i), strings.Repeat("QUJD", 1+i%4*i*50)
		check(t, s.Record(record("n", i, time.Now(), text)), s.Update(func(tx Tx) error {
			check(t, tx.Put(Actions, name, map[string]any{"exec": map[string]bool{"binary": true}, "text": text}))
			return tx.PutCode(name, Inline([]byte(text)))
		}))
	}
	want = contents(t, s)
	var size int64
	check(t, s.View(func(tx Tx) error { size = tx.tx.Size(); return nil }), s.Close())
	file, err := os.ReadFile(filepath.Join(dir, FileName))
	check(t, err)
	return file[:size], want
}

// openDamaged returns nil if the file is refused, which must name it and leave the folder as it was.
func openDamaged(t *testing.T, file []byte) *Store {
	t.Helper()
	dir := t.TempDir()
	path, waiting := filepath.Join(dir, FileName), filepath.Join(dir, "spool", strings.Repeat("f", 32)+ended)
	check(t, os.WriteFile(path, file, 0o600), os.Mkdir(filepath.Dir(waiting), 0o700),
		os.WriteFile(waiting, []byte(`{"activationId":"f","namespace":"other"}`), 0o600))
	s, err := Open(dir, ample, slog.Default())
	if err == nil {
		return s
	}
	if !strings.Contains(err.Error(), path+" is damaged") {
		t.Errorf("the refusal is %q", err)
	}
	after, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if _, err := os.Stat(waiting); err != nil || !bytes.Equal(after, file) || len(entries) != 2 {
		t.Errorf("the refusal changed the folder: %v, %v", entries, err)
	}
	return nil
}

func TestACutDatabaseIsRefused(t *testing.T) {
	file, _ := filled(t)
	page := os.Getpagesize()
	for _, size := range []int{0, 1, page, 2 * page, 4 * page, len(file) / 2, len(file) - page, len(file) - 1} {
		if s := openDamaged(t, file[:size]); s != nil {
			t.Errorf("%d of %d bytes were accepted", size, len(file))
			check(t, s.Close())
		}
	}
}

func TestZerosInADatabaseAreRefusedUnlessTheyCostNothing(t *testing.T) {
	file, want := filled(t)
	page := os.Getpagesize()
	for from := 0; from < len(file); from += page {
		for _, to := range []int{from + page, len(file)} {
			damaged := slices.Clone(file)
			clear(damaged[from:to])
			if s := openDamaged(t, damaged); s != nil {
				if from < 2*page || contents(t, s) != want {
					t.Errorf("zeros from %d to %d were accepted", from, to)
				}
				check(t, s.Close())
			}
		}
	}
}

func TestZerosInSourceCodeAreNoDamage(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, ample)
	check(t, s.Update(func(tx Tx) error {
		check(t, tx.Put(Actions, "n/a", map[string]any{"exec": map[string]bool{"binary": false}}))
		return tx.PutCode("n/a", Inline(make([]byte, 20_000)))
	}), s.Close())
	open(t, dir, ample)
}
