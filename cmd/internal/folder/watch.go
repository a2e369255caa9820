package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"fireworks/runtimes/agent/archive"
)

// quiet is how long nothing must change before a save counts as done. One save can be several writes and renames.
const quiet = 150 * time.Millisecond

// A Watch notices the first save after its start. So one that starts before the files are read misses none.
type Watch struct {
	watcher *fsnotify.Watcher
	ours    Ours
	// named has the paths that matter themselves, and whole the folders in which every entry does.
	named, whole map[string]bool
}

// NewWatch watches files, and folders with all that Pack takes from them. One that is missing may still come.
func NewWatch(paths []string, ours Ours) (*Watch, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch for saves: %w", err)
	}
	w := &Watch{watcher, ours, map[string]bool{}, map[string]bool{}}
	for _, path := range paths {
		if err := w.add(path); errors.Is(err, syscall.ENOSPC) {
			return nil, errors.Join(fmt.Errorf("%s has too many folders to watch: raise the sysctl fs.inotify.max_user_watches", path), w.Close())
		} else if err != nil {
			return nil, errors.Join(fmt.Errorf("watch %s: %w", path, err), w.Close())
		}
	}
	return w, nil
}

func (w *Watch) add(path string) error {
	if err := w.addName(filepath.Clean(path)); err != nil {
		return err
	}
	// The path may be a link, and then either end of it can be saved.
	end, err := resolve(path)
	if err != nil {
		return nil // Reading it will say what is wrong.
	} else if err := w.addName(end); err != nil {
		return err
	} else if info, err := os.Stat(end); err != nil || !info.IsDir() {
		return nil
	}
	if err := w.addWhole(end); err != nil {
		return err
	}
	entries := 0
	return w.ours.walk(end, func(path string, info fs.FileInfo) error {
		// Pack will refuse it.
		if entries++; entries > archive.MaxEntries {
			return filepath.SkipAll
		} else if !info.IsDir() {
			return nil
		}
		return w.addWhole(path)
	})
}

// addName watches the nearest folder above path that exists, since editors and builds put a new file in the old one's place.
func (w *Watch) addName(path string) error {
	above, err := resolve(filepath.Dir(path))
	if err == nil {
		w.named[filepath.Join(above, filepath.Base(path))] = true
		err = w.watcher.Add(above)
	}
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		return w.addName(filepath.Dir(path))
	}
	return err
}

func (w *Watch) addWhole(dir string) error {
	w.whole[dir] = true
	if err := w.watcher.Add(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (w *Watch) matters(path string) bool {
	info, _ := os.Lstat(path) // It may have gone.
	return w.named[path] || w.whole[filepath.Dir(path)] && !w.ours.leavesOut(path, info)
}

// Wait returns when something has been saved, with the path that changed last.
func (w *Watch) Wait(ctx context.Context) (changed string, err error) {
	var settled <-chan time.Time
	for {
		select {
		case event := <-w.watcher.Events:
			if w.matters(event.Name) {
				changed, settled = event.Name, time.After(quiet)
			}
		case err := <-w.watcher.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return "", fmt.Errorf("watch for saves: %w", err)
			}
			settled = time.After(quiet)
		case <-settled:
			return changed, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// Close ends the watch.
func (w *Watch) Close() error { return w.watcher.Close() }
