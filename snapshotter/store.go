package snapshotter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
	"fireworks/microvm"
)

const (
	infoFile = "info.json"
	logsFile = "logs"
	// noBudget has a sweep remove only what is of no more use.
	noBudget = math.MaxInt64
)

// Info describes a snapshot.
type Info struct {
	// Action is empty for a base snapshot.
	Action    string `json:"action,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Kind      string `json:"kind"`
	GuestMiB  int    `json:"guestMiB"`
	// Generation grows with each snapshot that is made under one key. It is the time of making, in nanoseconds.
	Generation int64 `json:"generation"`
	// Base is the generation of the base snapshot that an action's is a difference from.
	Base int64 `json:"base,omitempty"`
	// JIT names the compiled functions, and Candidates counts those that clones observe.
	JIT        []string `json:"jit"`
	Candidates int      `json:"candidates,omitempty"`
	// Profiled is how many entries the JIT profile had.
	Profiled int `json:"profiled,omitempty"`
	// Declined says why the action has to be loaded anew in each VM. Such an entry has no memory.
	Declined string `json:"declined,omitempty"`
	Sums     Sums   `json:"sums"`
	// RootSum is the checksum of a base snapshot's root, which those of actions link.
	RootSum string `json:"rootSum,omitempty"`
}

// An Entry is a snapshot in the store.
type Entry struct {
	Info
	Dir       string    `json:"dir"`
	DiskBytes int64     `json:"diskBytes"`
	LastUsed  time.Time `json:"lastUsed"`
}

// A store keeps each snapshot in dir/<key>/<generation>. The file system is its only state, and leases are locks, so
// several processes can share it.
type store struct {
	dir string
	// scratch is where snapshots are made before they are published, and moved before they are removed.
	scratch    string
	merged     *mergedCache
	memorySums memorySums
}

func (s *store) path(key string, generation int64) string {
	return filepath.Join(s.dir, key, strconv.FormatInt(generation, 10))
}

func readInfo(dir string) (info Info, err error) {
	text, err := os.ReadFile(filepath.Join(dir, infoFile))
	if err == nil {
		err = json.Unmarshal(text, &info)
	}
	return info, err
}

// newest leases the latest generation under a key, or returns nil.
func (s *store) newest(key string) *Snapshot {
	generations, _ := os.ReadDir(filepath.Join(s.dir, key))
	for _, generation := range slices.Backward(generations) {
		dir := filepath.Join(s.dir, key, generation.Name())
		lease, err := files.TryLock(dir, unix.LOCK_SH)
		if err != nil {
			continue
		}
		// This fails too if the folder was removed between being opened and being locked.
		if info, err := readInfo(dir); err == nil {
			_ = os.Chtimes(filepath.Join(dir, infoFile), time.Time{}, time.Now()) // It only orders evictions.
			return &Snapshot{Info: info, Dir: dir, lease: lease, store: s}
		}
		lease.Close()
	}
	return nil
}

// publish makes a finished folder visible in one rename, after its files are on disk.
func (s *store) publish(key, dir string, info Info, logs []byte) error {
	text, err := json.Marshal(info)
	if err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join(dir, infoFile), text, 0o600)
	if len(logs) > 0 {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, logsFile), logs, 0o600))
	}
	names, _ := os.ReadDir(dir)
	for _, name := range names {
		err = errors.Join(err, syncFile(filepath.Join(dir, name.Name())))
	}
	if err != nil {
		return err
	}
	// Removing a key's last generation removes its folder, which can fall between these two steps.
	for range 3 {
		err = errors.Join(os.MkdirAll(filepath.Join(s.dir, key), 0o700),
			os.Rename(dir, s.path(key, info.Generation)))
		if !errors.Is(err, os.ErrNotExist) {
			break
		}
	}
	return err
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// List returns the snapshots under a data folder, least recently used first.
func List(dataDir string) []Entry {
	return (&store{dir: filepath.Join(dataDir, snapshotsDir)}).list()
}

func (s *store) list() []Entry {
	var entries []Entry
	keys, _ := os.ReadDir(s.dir)
	for _, key := range keys {
		generations, _ := os.ReadDir(filepath.Join(s.dir, key.Name()))
		for _, generation := range generations {
			entry := Entry{Dir: filepath.Join(s.dir, key.Name(), generation.Name())}
			// An entry without its description is listed with none, and the next sweep removes it.
			entry.Info, _ = readInfo(entry.Dir)
			if stat, err := os.Stat(filepath.Join(entry.Dir, infoFile)); err == nil {
				entry.LastUsed = stat.ModTime()
			}
			entry.DiskBytes = ownBytes(entry.Dir)
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.LastUsed.Compare(b.LastUsed), cmp.Compare(a.Dir, b.Dir)) })
	return entries
}

// ownBytes leaves out the links to the image and to the base.
func ownBytes(dir string) (bytes int64) {
	for _, name := range []string{microvm.StateFile, microvm.MemoryFile, differenceFile, logsFile} {
		bytes += files.DiskBytes(filepath.Join(dir, name))
	}
	return bytes
}

// retire keeps a snapshot from being leased again. It goes with its last lease, or with the next sweep.
func retire(dir string) error {
	if err := os.Remove(filepath.Join(dir, infoFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("retire a snapshot: %w", err)
	}
	return nil
}

// sweep removes what is retired or superseded, and then the least recently used until the rest fits the budget. It
// passes over what is leased, and a base whose memory other snapshots hold on to.
func (s *store) sweep(budget int64) error {
	entries := s.list()
	var total int64
	latest, dependents := map[string]int64{}, map[int64]int{}
	for _, entry := range entries {
		total += entry.DiskBytes
		dependents[entry.Base]++
		latest[filepath.Dir(entry.Dir)] = max(latest[filepath.Dir(entry.Dir)], entry.Generation)
	}
	delete(dependents, 0)
	var failures error
	outdated := func(entry Entry) bool {
		return entry.Generation == 0 || entry.Generation < latest[filepath.Dir(entry.Dir)]
	}
	// held are the bases that were due to go, and go with their last dependent.
	held := map[int64]Entry{}
	var try func(Entry)
	try = func(entry Entry) {
		if !outdated(entry) && total <= budget {
			return
		} else if dependents[entry.Generation] > 0 {
			held[entry.Generation] = entry
		} else if err := s.remove(entry.Dir); err == nil {
			total -= entry.DiskBytes
			dependents[entry.Base]--
			if base, due := held[entry.Base]; due {
				try(base)
			}
		} else if !errors.Is(err, files.ErrLocked) && !errors.Is(err, os.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	for _, useless := range []bool{true, false} {
		for _, entry := range entries {
			if outdated(entry) == useless {
				try(entry)
			}
		}
	}
	return failures
}

func (s *store) remove(dir string) error {
	lock, err := files.TryLock(dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	doomed := filepath.Join(s.scratch, "removed-"+digest(dir))
	if err := os.Rename(dir, doomed); err != nil {
		return err
	}
	s.merged.drop(dir)
	_ = os.Remove(filepath.Dir(dir)) // It fails while other generations remain.
	return os.RemoveAll(doomed)
}
