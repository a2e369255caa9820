// Package platform owns the flags of the commands that run VMs, and wires an invoker together from them.
package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"fireworks/cmd/internal/cli"
	"fireworks/internal/cgroup"
	"fireworks/internal/files"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/microvm/choose"
	"fireworks/microvm/firecracker"
	netsetup "fireworks/netns-setup"
	"fireworks/oci"
	passer "fireworks/param-passer"
	"fireworks/runtimes"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

const (
	defaultDataDir         = "/var/lib/fireworks"
	defaultCacheDir        = "/var/cache/fireworks"
	defaultGrace           = 10 * time.Second
	defaultSpares          = 8
	defaultStandby         = 8
	defaultMaxCPUs         = 4
	defaultSnapshotDiskMiB = 10 << 10
	defaultImageDiskMiB    = 20 << 10
)

// maxWaitingVMs leaves half of the slots to activations.
const maxWaitingVMs = 1024

// mostCPUs is Firecracker's limit.
const mostCPUs = 32

// Settings are the flags of every command that runs VMs.
type Settings struct {
	dataDir                     string
	hypervisor                  choose.Options
	bootTimeout, snapshotMaxAge time.Duration
	params, kafkaTopic          string
	kafka                       kafkaSettings
	allowEgress, denyEgress     []string
	kinds                       kindSettings
	pulls                       imageSettings
	askManifest                 func() (kinds.Manifest, error)
	maxCPUs                     int
	shareBases                  bool
	memoryMiB, snapshotDiskMiB  int64
	pool                        invoker.PoolConfig
}

// AddDataDirFlag adds --data-dir.
func AddDataDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "data-dir", defaultDataDir, "folder for snapshots, JIT profiles, actions and activations")
}

// AddCacheDirFlag adds --cache-dir.
func AddCacheDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "cache-dir", defaultCacheDir, "folder for guest images and Firecracker")
}

// AddMachineFlags adds those that say where and in what VMs run.
func (s *Settings) AddMachineFlags(flags *pflag.FlagSet) {
	AddDataDirFlag(flags, &s.dataDir)
	AddCacheDirFlag(flags, &s.hypervisor.CacheDir)
	flags.StringVar(&s.hypervisor.Name, "hypervisor", "auto", "auto, firecracker or qemu")
	flags.StringVar(&s.hypervisor.FirecrackerBin, "firecracker-bin", "", "Firecracker binary, with its jailer beside it (default: download the official release)")
	flags.StringVar(&s.hypervisor.ReleaseURL, "firecracker-url", firecracker.ReleaseURL, "where Firecracker's releases are downloaded from")
	flags.DurationVar(&s.bootTimeout, "boot-timeout", 2*time.Minute, "how long a guest may take to boot")
	flags.BoolVar(&s.shareBases, "share-bases", true, "run small actions that are seldom restored on their base snapshot's memory, which saves memory and disk, and slows those restores a little")
	s.hypervisor.Progress = os.Stderr
}

// AddFlags adds them all.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	s.AddMachineFlags(flags)
	flags.StringVar(&s.params, "params", cmp.Or(s.params, "direct"), "how parameters reach a new VM: direct, kafka or kcat")
	s.kafka.addFlags(flags)
	flags.StringVar(&s.kafkaTopic, "kafka-topic", "", "topic for parameters (default: fireworks-params-<host name>)")
	flags.StringSliceVar(&s.allowEgress, "allow-egress", nil, "private `CIDR` that guests may reach; can be repeated")
	flags.StringSliceVar(&s.denyEgress, "deny-egress", nil, "`CIDR` that guests may not reach, be it public or allowed; can be repeated")
	s.kinds.addFlags(flags)
	s.pulls.addFlags(flags)
	flags.IntVar(&s.maxCPUs, "max-action-cpus", defaultMaxCPUs, "most processors that an action may ask for with the annotation fireworks-cpus")
	flags.Int64Var(&s.memoryMiB, "memory", 0, "`MiB` of memory for the VMs that run activations (default: 70% of the machine's)")
	flags.Int64Var(&s.snapshotDiskMiB, "snapshot-disk", defaultSnapshotDiskMiB, "`MiB` of disk for snapshots: half for those at rest, and half for merged ones")
	flags.DurationVar(&s.snapshotMaxAge, "snapshot-max-age", 24*time.Hour, "age at which a snapshot is made again from a new boot, so that its addresses change; 0 for never")
	flags.IntVar(&s.pool.Spares, "spares", defaultSpares, "slots and hypervisors that are kept ready for a restore")
	flags.IntVar(&s.pool.Standby, "standby", defaultStandby, "restored VMs that may wait for a caller, for all actions together")
	flags.DurationVar(&s.pool.Grace, "grace", defaultGrace, "how long work left running after a reply may go on")
	flags.DurationVar(&s.pool.IdleTimeout, "idle-timeout", 10*time.Minute, "how long a frozen VM is kept for reuse")
	flags.DurationVar(&s.pool.QueueTimeout, "queue-timeout", time.Minute, "how long an activation waits for memory")
	flags.IntVar(&s.pool.QueueLength, "queue-length", cmp.Or(s.pool.QueueLength, 1000), "how many activations may wait for memory")
}

func parsePrefixes(flag string, texts []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, text := range texts {
		cidr := strings.TrimSpace(text)
		if !strings.Contains(cidr, "/") {
			cidr += "/32"
		}
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil || !prefix.Addr().Is4() {
			return nil, fmt.Errorf("%s %q is no IPv4 address or range, such as 10.1.0.0/16", flag, text)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}

// A Platform is an invoker with all that it stands on.
type Platform struct {
	*invoker.Invoker
	config     invoker.Config
	store      snapshotter.Config
	images     *runtimes.Cache
	hypervisor choose.Choice
	network    *netsetup.Network
	undo       []func() error
}

// FrontEnd is what a command adds to the flags.
type FrontEnd struct {
	// APIAddress is where the host reaches the API, if there is one.
	APIAddress string
	// OneShot is for a command that ends with its activation.
	OneShot bool
	// HasController is for a cluster's invoker.
	HasController bool
	// QueuesLikeController is invoker.Config's.
	QueuesLikeController bool
	// MostHeld is set by a front end that keeps --queue-length itself. It is how many activations it has under way at most.
	MostHeld int
	// Grants open services to some namespaces' actions.
	Grants []netsetup.Grant
	// ActionMiB is the highest memory limit that an action may have, if it is above OpenWhisk's usual one.
	ActionMiB int
	// MaxPayload is the most that a result may have, in bytes, if it is not OpenWhisk's usual limit.
	MaxPayload int
	Log        *slog.Logger
}

// Open checks all that it can before it changes anything on the host.
func (s *Settings) Open(ctx context.Context, front FrontEnd) (_ *Platform, err error) {
	config := invoker.Config{Pool: s.pool, Passer: passer.Direct{}, ProfileOnly: front.OneShot, HasController: front.HasController, MaxPayload: front.MaxPayload, MaxCPUs: s.maxCPUs, Log: front.Log}
	if config.Kinds, err = s.Kinds(); err != nil {
		return nil, err
	}
	allowed, allowErr := parsePrefixes("--allow-egress", s.allowEgress)
	denied, denyErr := parsePrefixes("--deny-egress", s.denyEgress)
	kafkaClient, kafkaErr := s.kafka.options()
	pulls, pullsErr := s.pulls.config()
	if err := errors.Join(allowErr, denyErr, kafkaErr, pullsErr); err != nil {
		return nil, err
	}
	if s.pool.Spares < 0 || s.pool.Standby < 0 || s.pool.Spares+s.pool.Standby > maxWaitingVMs {
		return nil, fmt.Errorf("--spares and --standby must be 0 or more, and at most %d together", maxWaitingVMs)
	}
	if s.pool.QueueLength < 0 || s.snapshotMaxAge < 0 || s.memoryMiB < 0 || s.snapshotDiskMiB < 0 {
		return nil, errors.New("--queue-length, --snapshot-max-age, --memory and --snapshot-disk must be 0 or more")
	}
	if s.maxCPUs < 0 || s.maxCPUs > mostCPUs {
		return nil, fmt.Errorf("--max-action-cpus must be from 1 to %d", mostCPUs)
	}
	config.QueuesLikeController, config.Pool.QueueLength = front.QueuesLikeController, cmp.Or(front.MostHeld, s.pool.QueueLength)
	if front.OneShot {
		config.Pool.Spares, config.Pool.Standby = 0, 0
	}
	via := wire.Via(s.params)
	if !slices.Contains([]wire.Via{wire.Direct, wire.Kafka, wire.Kcat}, via) {
		return nil, fmt.Errorf("unknown --params %q: use direct, kafka or kcat", s.params)
	}
	config.Pool.MemoryBytes = s.memoryBytes()
	if err := errors.Join(cli.NeedRoot(), s.MakeAbsolute()); err != nil {
		return nil, err
	}
	p := &Platform{}
	if p.hypervisor, err = choose.Hypervisor(ctx, s.hypervisor); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Teardown())
		}
	}()
	var kafka *passer.Kafka
	if via != wire.Direct {
		kafka, err = passer.OpenKafka(ctx, passer.KafkaConfig{
			Client: kafkaClient, Topic: s.topic(), Replication: s.kafka.replication, Via: via,
		})
		if err != nil {
			return nil, err
		}
		config.Passer = kafka
		p.undo = append(p.undo, func() error { kafka.Close(); return nil })
	}
	// Only wskprops is for others to read. All else in there is root's alone.
	if err := os.MkdirAll(s.dataDir, 0o755); err != nil {
		return nil, err
	}
	scratch, err := files.NewScratch(ctx, filepath.Join(s.dataDir, "run"))
	if err != nil {
		return nil, err
	}
	p.undo = append(p.undo, scratch.Close)
	// Snapshots link the images' files, so both are on one file system.
	pulls.Dir, pulls.Progress = filepath.Join(s.dataDir, "images"), s.hypervisor.Progress
	pulls.Evicted = func(digest string) {
		if err := config.Snapshots.ForgetImage(digest); err != nil {
			front.Log.Error("could not remove the snapshots of an image", "image", digest, "error", err)
		}
	}
	pulled, err := oci.Open(pulls)
	if err != nil {
		return nil, err
	}
	config.Pulled, p.undo = pulled, append(p.undo, pulled.Close)
	// Half of the processors are left to activations.
	builders := max(1, runtime.NumCPU()/2)
	cgroups, err := cgroup.Open(ctx, allVMsBytes(config.Pool, builders, front.ActionMiB))
	if err != nil {
		return nil, err
	}
	p.undo = append(p.undo, cgroups.Close)
	p.network, err = netsetup.Open(ctx, netsetup.Config{AllowEgress: allowed, DenyEgress: denied, Grants: front.Grants, APIAddress: front.APIAddress, Log: front.Log})
	if err != nil {
		return nil, err
	}
	p.undo = append(p.undo, p.network.Close)
	if kafka != nil {
		stop, err := s.kafka.guard(ctx, kafka, p.network, front.Log)
		if err != nil {
			return nil, err
		}
		p.undo = append(p.undo, stop)
	}
	config.Sandboxes = &sandbox.Host{Network: p.network, Hypervisor: p.hypervisor, Cgroups: cgroups, Dir: scratch.Path, BootTimeout: s.bootTimeout}
	p.images = &runtimes.Cache{Dir: s.hypervisor.CacheDir, Progress: s.hypervisor.Progress}
	p.store = snapshotter.Config{
		Host: snapshotter.On(config.Sandboxes), Images: p.images, Roots: pulled,
		DataDir: s.dataDir, DiskBytes: s.snapshotDiskMiB << 20, Builders: builders, MaxAge: s.snapshotMaxAge, Log: front.Log,
		ShareBases: s.shareBases,
	}
	if !front.OneShot {
		p.undo = append(p.undo, mendImages(p.images, front.Log))
	}
	if config.Snapshots, err = snapshotter.New(p.store); err != nil {
		return nil, err
	}
	if front.APIAddress != "" {
		config.APIHost = fmt.Sprintf("http://%s:%d", wire.GatewayIP, wire.APIPort)
	}
	p.Invoker, p.config = invoker.New(config), config
	p.undo = append(p.undo, config.Snapshots.Close, p.Close)
	fmt.Fprintln(s.hypervisor.Progress, "Using", p.hypervisor)
	if p.hypervisor.WhySlow != "" {
		front.Log.Warn("this host creates VMs slowly", "why", p.hypervisor.WhySlow)
	}
	return p, nil
}

// Teardown ends the invoker and all that it stands on, in reverse. Close would end only the invoker.
func (p *Platform) Teardown() (err error) {
	for _, undo := range slices.Backward(p.undo) {
		err = errors.Join(err, undo())
	}
	if err != nil {
		return cli.TeardownError{Err: err}
	}
	return nil
}

// MachineBytes is the size of this machine's memory.
func MachineBytes() int64 {
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine) // It cannot fail.
	return int64(machine.Totalram)
}

// memoryBytes leaves room by default for the page cache and for the VMs that make snapshots.
func (s *Settings) memoryBytes() int64 { return cmp.Or(s.memoryMiB<<20, MachineBytes()*7/10) }

// allVMsBytes is where the kernel stops VMs that use more than admission counts on, as guests' files or a hostile guest
// can. Besides the pool there are spares, builders, and a base snapshot that may be made alongside.
func allVMsBytes(pool invoker.PoolConfig, builders, actionMiB int) int64 {
	const spareBytes = 16 << 20
	builderBytes := int64(max(actionMiB, whisk.HighestLimits.MemoryMB))<<20 + snapshotter.BuilderBytes
	return min(pool.MemoryBytes+int64(pool.Spares)*spareBytes+int64(snapshotter.MaxVMs(builders)+1)*builderBytes, MachineBytes()*9/10)
}

func (s *Settings) topic() string {
	if s.kafkaTopic != "" {
		return s.kafkaTopic
	}
	host, _ := os.Hostname()
	return "fireworks-params-" + host
}
