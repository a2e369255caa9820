// Package snapshotter owns snapshots: it decides which are due, makes them in turn, and stores and expires them.
package snapshotter

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"fireworks/internal/wire/rpc"
	"fireworks/microvm"
	"fireworks/runtimes"
)

const snapshotsDir = "snapshots"

// Config is what a Snapshotter works with.
type Config struct {
	Host    Host
	Images  Images
	Roots   Roots
	DataDir string
	// DiskBytes is the budget for snapshots that are not in use: half for those at rest, and half for merged files.
	DiskBytes int64
	// ShareBases gives an action with a small difference a merged file only if it is restored often.
	ShareBases bool
	// Builders is how many first snapshots of actions are made at once.
	Builders int
	// MaxAge is how long after its guest's boot a snapshot is renewed. With 0 none is.
	MaxAge time.Duration
	Log    *slog.Logger
}

// A Snapshotter is the way to the parts that do the work.
type Snapshotter struct {
	// Published is told of each new action snapshot that can be restored, and whether it is better than a VM that has served
	// already. Set it before first use.
	Published func(specKey string, info Info, beatsHot bool)

	config   Config
	builds   *builds
	maker    maker
	store    *store
	profiles *profiles
	failures failures
	variants variants
	// machine is what a snapshot depends on besides its image and spec.
	machine string
}

// New opens the store.
func New(config Config) (*Snapshotter, error) {
	cpu, err := microvm.CPU()
	if err != nil {
		return nil, err
	}
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return nil, err
	}
	s := &Snapshotter{
		Published: func(string, Info, bool) {},
		config:    config,
		builds:    newBuilds(config.Builders),
		store:     openStore(filepath.Join(config.DataDir, snapshotsDir), config.Host.Dir, config.DiskBytes),
		profiles:  &profiles{dir: filepath.Join(config.DataDir, "profiles"), scratch: config.Host.Dir},
		failures:  failures{filepath.Join(config.DataDir, failuresDir), config.Host.Dir},
		variants:  variants{recent: map[family][]string{}},
		machine:   digest(config.Host.Hypervisor, microvm.KernelArgs, cpu["model name"], cpu["flags"], kernel),
	}
	s.store.patches, s.store.shareBases = config.Host.Patches, config.ShareBases
	s.maker = maker{config.Host, config.Images, config.Roots, s.store, newBoots(config.Builders), &builders{}, config.Log}
	return s, errors.Join(os.MkdirAll(s.store.dir, 0o700), os.MkdirAll(s.profiles.dir, 0o700), s.failures.open())
}

// Close abandons the builds under way, and waits until they have cleaned up.
func (s *Snapshotter) Close() error {
	s.builds.close()
	return s.store.close()
}

func (s *Snapshotter) actionKey(spec *Spec) string {
	return digest(s.machine, runtimes.ID(spec.Kind), spec)
}

func (s *Snapshotter) baseKey(spec *Spec) string {
	return digest(s.machine, runtimes.ID(spec.Kind), spec.imageDigest(), spec.GuestMiB(), spec.codeRoomMiB(), max(1, spec.CPUs))
}

// Find leases the action's newest snapshot, or returns nil. It never waits.
func (s *Snapshotter) Find(spec *Spec) *Snapshot { return s.store.newest(s.actionKey(spec)) }

// BootGuest is what a VM boots from when it uses no snapshot. It builds the image if that is missing.
func (s *Snapshotter) BootGuest(ctx context.Context, spec *Spec) (microvm.Boot, error) {
	image, err := s.config.Images.Get(ctx, spec.Kind)
	if err == nil && spec.Image != nil {
		image.Root, err = s.config.Roots.Root(ctx, *spec.Image)
	}
	return bootGuest(image, spec), err
}

// Observe adds what an activation saw to the action's profile.
func (s *Snapshotter) Observe(spec *Spec, seen rpc.Trace) {
	if _, err := s.profiles.extend(spec, seen, s.IsCurrent); err != nil {
		s.config.Log.Error("could not store a JIT profile", "action", spec.Action, "error", err)
	}
}

// Discard gives up the snapshot in that folder, so that it is made again.
func (s *Snapshotter) Discard(dir string, why error) {
	s.config.Log.Warn("discarding a snapshot", "snapshot", dir, "error", errors.Join(why, s.store.retire(dir)))
}

// Epoch returns the present one.
func (s *Snapshotter) Epoch() Epoch { return s.builds.epochs.now() }

// IsCurrent reports whether the spec's action has been left alone since the spec's epoch.
func (s *Snapshotter) IsCurrent(spec *Spec) bool {
	return s.builds.epochs.isCurrent(spec.Action, spec.Epoch)
}

// Outdate begins a new epoch for an action that has been changed or deleted. No spec from before gets a snapshot any more.
func (s *Snapshotter) Outdate(action string) {
	s.variants.forget(action)
	s.builds.abandon(action)
}

// Forget removes the action's snapshots, failures and profiles, but for the profiles of the code with that digest.
func (s *Snapshotter) Forget(action, keptCode string) error {
	return errors.Join(s.failures.forget(action), s.profiles.forget(action, keptCode),
		s.store.forget(func(e Entry) bool { return e.Action == action }))
}

// ForgetImage removes the snapshots of guests on an OCI image, since they link its file.
func (s *Snapshotter) ForgetImage(digest string) error {
	return s.store.forget(func(e Entry) bool { return e.Image == digest })
}

// Actions names those that have snapshots or a stored failure, each with the time at which its oldest was made.
func (s *Snapshotter) Actions() map[string]time.Time {
	actions := map[string]time.Time{}
	add := func(action string, made time.Time) {
		if oldest, seen := actions[action]; action != "" && (!seen || made.Before(oldest)) {
			actions[action] = made
		}
	}
	for _, entry := range s.store.index.entries() {
		add(entry.Action, time.Unix(0, entry.Generation))
	}
	for _, failure := range s.failures.all() {
		add(failure.Action, failure.Since)
	}
	return actions
}

// Usage is what the store holds, and what is on its way there.
type Usage struct {
	Bases, Actions, Merged int
	// Bytes includes MergedBytes.
	Bytes, MergedBytes, LimitBytes int64
	// Builds counts the builds that are under way, and those whose outcome is to be tried again.
	Builds map[State]int
}

// Usage reads no disk.
func (s *Snapshotter) Usage() Usage {
	merged, bytes := s.store.merged.usage()
	usage := Usage{Merged: merged, Bytes: bytes, MergedBytes: bytes, LimitBytes: s.config.DiskBytes, Builds: s.builds.census()}
	for _, entry := range s.store.index.entries() {
		usage.Bytes += entry.DiskBytes
		if !entry.IsBase() {
			usage.Actions++
		} else if !entry.isRetired() {
			usage.Bases++
		}
	}
	return usage
}

// MergedFile returns the path of an entry's merged file and the disk that it takes, or nothing. No clone may be starting.
func (s *Snapshotter) MergedFile(entry Entry) (path string, bytes int64) {
	return s.store.merged.lookUp(entry.Dir)
}

// AwaitMerges waits for the merged files that are being made.
func (s *Snapshotter) AwaitMerges() { s.store.merged.awaitMerges() }

// Merge gives an action's entry the merged file that it would get by being restored often, if there is room.
func (s *Snapshotter) Merge(entry Entry) {
	s.store.merged.mergeAhead(entry.Dir, entry.Info)
	s.AwaitMerges()
}

// Unmerge removes an entry's merged file, so that the next restore has to make it or do without.
func (s *Snapshotter) Unmerge(entry Entry) {
	s.AwaitMerges()
	s.store.merged.drop(entry.Dir)
	s.store.merged.removing.Wait()
}

// MergedOverBudget reports whether VMs keep more merged files than the budget has room for.
func (s *Snapshotter) MergedOverBudget() bool {
	_, bytes := s.store.merged.usage()
	return bytes > s.store.merged.limitBytes
}
