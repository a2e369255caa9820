package platform

import (
	"cmp"
	"errors"
	"io"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/microvm/choose"
)

// The defaults that the benchmark measures a server with.
const (
	DefaultGrace             = defaultGrace
	DefaultSpares            = defaultSpares
	DefaultStandby           = defaultStandby
	DefaultSnapshotDiskBytes = defaultSnapshotDiskMiB << 20
)

// DataDir is --data-dir.
func (s *Settings) DataDir() string { return s.dataDir }

// CacheDir is --cache-dir.
func (s *Settings) CacheDir() string { return s.hypervisor.CacheDir }

// Hypervisor says how to choose one.
func (s *Settings) Hypervisor() choose.Options { return s.hypervisor }

// MaxCPUs is --max-action-cpus.
func (s *Settings) MaxCPUs() int { return s.maxCPUs }

// SharesBases is --share-bases.
func (s *Settings) SharesBases() bool { return s.shareBases }

// MemoryBytes is --memory, or its default on this machine.
func (s *Settings) MemoryBytes() int64 { return s.memoryBytes() }

// Kafka returns the brokers to ask first, the replicas of a new topic, and a client's options.
func (s *Settings) Kafka() (seeds []string, replication int16, client []kgo.Opt, err error) {
	client, err = s.kafka.options()
	return s.kafka.seeds(), s.kafka.replication, client, err
}

// MakeAbsolute frees the two folders from the working directory, which hypervisors do not share.
func (s *Settings) MakeAbsolute() error {
	var dataErr, cacheErr error
	s.dataDir, dataErr = filepath.Abs(s.dataDir)
	s.hypervisor.CacheDir, cacheErr = filepath.Abs(s.hypervisor.CacheDir)
	return errors.Join(dataErr, cacheErr)
}

// DefaultParams sets the default of --params, and so comes before AddFlags.
func (s *Settings) DefaultParams(via wire.Via) { s.params = string(via) }

// DefaultQueueLength sets the default of --queue-length, and so comes before AddFlags.
func (s *Settings) DefaultQueueLength(length int) { s.pool.QueueLength = length }

// Pool has the flags about VMs that wait.
func (s *Settings) Pool() invoker.PoolConfig { return s.pool }

// DefaultTopic names the topic for parameters, unless --kafka-topic has.
func (s *Settings) DefaultTopic(name string) { s.kafkaTopic = cmp.Or(s.kafkaTopic, name) }

// SetProgress redirects what downloads and image builds print, from standard error.
func (s *Settings) SetProgress(to io.Writer) { s.hypervisor.Progress = to }

// SetLimits takes the place of the pool's flags and of --snapshot-disk. Images get their usual room.
func (s *Settings) SetLimits(pool invoker.PoolConfig, snapshotDiskMiB int64) {
	s.pool, s.snapshotDiskMiB, s.pulls.diskMiB = pool, snapshotDiskMiB, defaultImageDiskMiB
}

// SetApart is for a platform that runs beside a server's. It keeps its data in a folder of its own and needs no broker,
// and its guests reach one private range.
func (s *Settings) SetApart(dataDir, reachable string) {
	s.dataDir, s.params, s.allowEgress, s.denyEgress = dataDir, string(wire.Direct), []string{reachable}, nil
}

// SetKindImage runs one kind on an image from an archive, in the place of --kind-image and --image-archive.
func (s *Settings) SetKindImage(kind, reference, archive string) {
	s.kinds.images, s.pulls.archives = map[string]string{kind: reference}, []string{archive}
}
