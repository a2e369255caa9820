package snapshotter

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/microvm"
)

// accept publishes what has been made in the guest's folder. It declines an action's snapshot that is too large.
func (s *store) accept(key string, made microvm.Capture, d *draft) error {
	switch {
	case d.info.IsBase():
		return s.add(key, made.Into, d)
	case d.info.Declined != "":
		return s.addDecline(key, made.Into, d)
	}
	// Of an action's memory only what its base lacks is kept, and the whole is offered to the merged cache.
	memory, dir := filepath.Join(made.Into, microvm.MemoryFile), s.path(key, d.info.Generation)
	changed, err := writeDifference(filepath.Join(made.Into, differenceFile), memory, baseMemoryOf(made))
	if err != nil {
		return fmt.Errorf("compare the snapshot with its base: %w", err)
	}
	if d.info.Declined = s.whyTooLarge(d.besideBytes + files.DiskBytes(filepath.Join(made.Into, differenceFile))); d.info.Declined != "" {
		return s.addDecline(key, made.Into, d)
	}
	if d.info.ChangedBytes = files.SizeOf(changed); !s.shareBases || !s.isPatchable(d.info) {
		s.merged.adopt(dir, d.info, memory, changed)
	}
	if err = errors.Join(os.RemoveAll(memory), os.Link(baseMemoryOf(made), filepath.Join(made.Into, baseFile))); err == nil {
		err = s.add(key, made.Into, d)
	}
	if err != nil {
		s.merged.drop(dir)
	}
	return err
}

func (s *store) whyTooLarge(bytes int64) string {
	if bytes > s.familyBytes() {
		return fmt.Sprintf("its snapshot would take %d MiB, which is more than an eighth of --snapshot-disk", bytes>>20)
	} else if bases := s.pinnedBytes(); bases+bytes > s.limitBytes {
		return fmt.Sprintf("half of --snapshot-disk has no room for its snapshot beside %d MiB of base snapshots", bases>>20)
	}
	return ""
}

// addDecline stores the reason alone, unless the key has a snapshot that can still be restored.
func (s *store) addDecline(key, dir string, d *draft) error {
	if old := s.newest(key); old != nil {
		defer old.Release()
		if old.Declined == "" {
			return nil
		}
	}
	// Each VM will print its own logs as it loads.
	d.info.Base, d.info.JIT, d.info.Candidates, d.logs, d.notes = 0, []string{}, 0, nil, wire.Notes{}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	return s.add(key, dir, d)
}

// add makes room first, so that the sweep cannot take the new snapshot.
func (s *store) add(key, dir string, d *draft) error {
	if err := writeNotes(dir, d.notes); err != nil {
		return err
	}
	if err := s.sweep(s.limitBytes - ownBytes(dir) - int64(len(d.logs))); err != nil {
		return err
	}
	return s.publish(key, dir, d.info, d.logs)
}
