package snapshotter

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/microvm"
)

const (
	infoFile = "info.json"
	logsFile = "logs"
)

// Info describes a snapshot.
type Info struct {
	// Action is empty for a base snapshot.
	Action    string `json:"action,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Kind      string `json:"kind"`
	GuestMiB  int    `json:"guestMiB"`
	CPUs      int    `json:"cpus,omitempty"`
	// Image is the digest of the OCI image that the guest runs on, if it does.
	Image string `json:"image,omitempty"`
	// Unstarted is set if each clone has to start the image's server. WhyUnstarted says why, if more was tried.
	Unstarted    bool   `json:"unstarted,omitempty"`
	WhyUnstarted string `json:"whyUnstarted,omitempty"`
	// Generation grows with each snapshot that is made under one key. It is the time of making, in nanoseconds.
	Generation int64 `json:"generation"`
	// Base is the generation of the base snapshot that an action's is a difference from.
	Base int64 `json:"base,omitempty"`
	// ChangedBytes is the size of that difference when it is unpacked.
	ChangedBytes int64 `json:"changedBytes,omitempty"`
	// JIT names the compiled functions, and Candidates counts those that clones observe.
	JIT        []string `json:"jit"`
	Candidates int      `json:"candidates,omitempty"`
	// Profiled is how many entries the JIT profile had.
	Profiled int `json:"profiled,omitempty"`
	// Dropped is the code that was left out because it never answered when it was compiled, and why.
	Dropped []wire.Verdict `json:"dropped,omitempty"`
	// Learned is how many names of modules and functions it had.
	Learned int `json:"learned,omitempty"`
	// Traffic is set for a snapshot of a VM that has served callers.
	Traffic *Warmth `json:"traffic,omitempty"`
	// Declined says why the action has to be loaded anew in each VM. Such an entry has no memory.
	Declined string `json:"declined,omitempty"`
	Sums     Sums   `json:"sums"`
	// RootSum is the checksum of a base snapshot's root, which those of actions link.
	RootSum string `json:"rootSum,omitempty"`
}

// IsBase tells a base snapshot from an action's.
func (i Info) IsBase() bool { return i.Action == "" }

// isRetired is for an entry that has lost its description.
func (i Info) isRetired() bool { return i.Generation == 0 }

// booted is when the guest's kernel and runtime chose the addresses that all of its clones share.
func (i Info) booted() time.Time { return time.Unix(0, cmp.Or(i.Base, i.Generation)) }

// An Entry is a snapshot in the store.
type Entry struct {
	Info
	Dir       string    `json:"dir"`
	DiskBytes int64     `json:"diskBytes"`
	LastUsed  time.Time `json:"lastUsed"`
}

// A store keeps each snapshot in dir/<key>/<generation>. Leases are locks, so several processes can share it.
type store struct {
	dir string
	// scratch is where snapshots are made before they are published, and moved before they are removed.
	scratch string
	// limitBytes is the budget for snapshots at rest.
	limitBytes int64
	index      *index
	pinned     sync.Map
	merged     *mergedCache
	memorySums memorySums
	// patches is set if a clone can start on its base's memory, and shareBases if it is to do so even where a file has room.
	patches, shareBases bool
	demand              demand
}

// openStore gives half of the disk to snapshots at rest, and half to merged files.
func openStore(dir, scratch string, diskBytes int64) *store {
	return &store{dir: dir, scratch: scratch, limitBytes: diskBytes / 2, index: readIndex(dir), merged: newMergedCache(scratch, diskBytes/2)}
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
			s.index.touch(dir)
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
	s.index.touch(s.path(key, info.Generation))
	return err
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// ownBytes leaves out the links to the image and to the base.
func ownBytes(dir string) (bytes int64) {
	for _, name := range []string{microvm.StateFile, microvm.MemoryFile, differenceFile, logsFile, notesFile} {
		bytes += files.DiskBytes(filepath.Join(dir, name))
	}
	return bytes
}

// retire keeps a snapshot from being leased again. It goes with its last lease, or with the next sweep.
func (s *store) retire(dir string) error {
	defer s.index.reread(keyOf(dir))
	if err := os.Remove(filepath.Join(dir, infoFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("retire a snapshot: %w", err)
	}
	return nil
}

func (s *store) remove(dir string) error {
	defer s.index.reread(keyOf(dir))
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
