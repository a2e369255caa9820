package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fireworks/internal/whisk"
)

// The spool is a folder of records on their way to the database. A commit waits for the disk, which is too slow for a
// reply. Writing a file does not, and still outlives the process. A file is named by its activation's ID and one of:
const (
	promised = ".promised"
	ended    = ".ended"
)

// Admits fails if the disk is too full for the record of one more activation.
func (s *Store) Admits() error { return s.reserve.admits() }

// Promise leaves the record that an activation will have if this process dies before it has called Record. It fails
// as Admits does.
func (s *Store) Promise(a *whisk.Activation) error {
	if err := s.Admits(); err != nil {
		return err
	}
	return s.write(a, promised)
}

// Record stores the record of an activation that has ended. It can be read as soon as Record returns.
func (s *Store) Record(a *whisk.Activation) error {
	if err := s.write(a, ended); err != nil {
		return err
	}
	s.mu.Lock()
	s.spooled = append(s.spooled, a.ID)
	s.mu.Unlock()
	signal(s.wake)
	return nil
}

func (s *Store) path(id, stage string) string { return filepath.Join(s.spool, id+stage) }

func (s *Store) write(a *whisk.Activation, stage string) error {
	text, err := whisk.Marshal(a)
	if err != nil {
		return err
	}
	return s.reserve.writeFile(s.path(a.ID, stage), text)
}

// read gives ErrNotFound for a file that is not whole, too: nobody has been told of that record.
func (s *Store) read(id, stage string) (*whisk.Activation, []byte, error) {
	text, err := os.ReadFile(s.path(id, stage))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	a := new(whisk.Activation)
	if json.Unmarshal(text, a) != nil {
		return nil, nil, ErrNotFound
	}
	return a, text, nil
}

// recoverSpool takes in all that the last process left. Its activations have ended with it.
func (s *Store) recoverSpool() error {
	entries, err := os.ReadDir(s.spool)
	for _, entry := range entries {
		id, _, _ := strings.Cut(entry.Name(), ".")
		s.spooled = append(s.spooled, id)
	}
	s.spooled = slices.Compact(s.spooled)
	if err != nil {
		return err
	}
	if err = s.flush(); IsFull(err) {
		s.endPromises()
	}
	return err
}

// endPromises makes the records of interrupted activations readable while they have to stay in the spool.
func (s *Store) endPromises() {
	for _, id := range s.spooled {
		if _, _, err := s.read(id, ended); errors.Is(err, ErrNotFound) {
			_ = os.Rename(s.path(id, promised), s.path(id, ended)) // A flush takes it in under either name.
		}
	}
}

// flush moves the records that have ended so far to the database. After an error the rest stay in the spool.
func (s *Store) flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	ids := slices.Clone(s.spooled)
	s.mu.Unlock()
	for len(ids) > 0 {
		count, err := s.commit(ids)
		if err != nil {
			return err
		}
		for _, id := range ids[:count] {
			for _, stage := range []string{promised, ended} {
				if err := os.Remove(s.path(id, stage)); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
		}
		ids = ids[count:]
		s.mu.Lock()
		s.spooled = s.spooled[count:]
		s.mu.Unlock()
	}
	return nil
}

// commit stores the first few of the records, and returns how many.
func (s *Store) commit(ids []string) (count int, err error) {
	err = s.Update(func(tx Tx) error {
		for ; count < len(ids) && *tx.weight < commitBytes; count++ {
			a, text, err := s.read(ids[count], ended)
			if errors.Is(err, ErrNotFound) {
				a, text, err = s.read(ids[count], promised)
			}
			if err == nil {
				err = putRecord(tx, a, text)
			}
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
		}
		return nil
	})
	return count, err
}
