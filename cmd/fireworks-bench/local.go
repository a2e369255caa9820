package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/benchmarks/measure"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/wire"
	"fireworks/invoker"
	passer "fireworks/param-passer"
	"fireworks/rig"
	"fireworks/runtimes"
	"fireworks/snapshotter"
)

// measureHere sets up every system in the namespaces that this process has been given.
func (s *benchSettings) measureHere(ctx context.Context) (run *results.Run, err error) {
	b := &measure.Bench{Plan: s.plan(), Run: &results.Run{Title: "This machine"}, Progress: os.Stderr}
	if s.part == peersPart {
		b.Plan, b.Run.Title = b.Plan.ForPeers(), "Firecracker and containers in an emulated host"
	} else if err := rig.AddServiceIP(); err != nil {
		return nil, err
	}
	// The benchmark ends VMs itself, and its snapshots all stay.
	s.SetLimits(invoker.PoolConfig{Grace: 24 * time.Hour, IdleTimeout: 24 * time.Hour, QueueTimeout: 5 * time.Minute, QueueLength: math.MaxInt}, 1<<20)
	s.SetApart(s.DataDir(), rig.ServiceIP)
	if images, err := s.tool("images"); err == nil {
		s.SetKindImage(workloads.Java, workloads.JavaImage, filepath.Join(images, workloads.JavaArchive))
	} else if b.Plan.HasMeasure(measure.Latency) && len(b.Plan.Choose([]workloads.Workload{{Name: workloads.JavaOrders}})) > 0 {
		b.Run.Skipped = append(b.Run.Skipped, results.Remark{What: workloads.JavaOrders, Why: err.Error()})
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	p, err := s.Open(ctx, platform.FrontEnd{APIAddress: systems.LocalAPI, OneShot: true, Log: log})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.Teardown()) }()
	if b.Run.Machine, err = describe(p); err != nil {
		return nil, err
	}

	b.Product = s.product(p)
	if b.Plan.HasMeasure(measure.Latency) && (b.Plan.HasSystem(systems.Kafka) || b.Plan.HasSystem(systems.Published)) {
		if err := s.addKafka(ctx, p, b.Product); err != nil {
			return nil, err
		}
	}
	b.Systems = append((&systems.Baselines{Host: p.InvokerConfig().Sandboxes, Snapshots: p.InvokerConfig().Snapshots}).Systems(), b.Product.Systems()...)
	// An emulated VM is never set against a native container.
	if p.Hypervisor().WhyEmulated == "" && b.Plan.WantsContainers() {
		containers, versions := (&systems.Containers{
			Images: &runtimes.Cache{Dir: s.CacheDir(), Progress: os.Stderr}, Dir: filepath.Join(s.DataDir(), "containers"),
		}).Systems(ctx)
		b.Systems, b.Run.Machine.Versions = append(b.Systems, containers...), append(b.Run.Machine.Versions, versions...)
	}
	b.OpenAPI = func(setup systems.Setup) (*systems.OpenWhisk, func() error, error) {
		config := b.Product.Config
		if config.Pool.Standby = platform.DefaultStandby; setup.NoStandby {
			config.Pool.Standby = 0
		}
		if setup.PoolMiB > 0 {
			var err error
			if config, err = b.Product.WithNewStore(); err != nil {
				return nil, nil, err
			}
			config.Pool.MemoryBytes = int64(setup.PoolMiB) << 20
		}
		config.ProfileOnly, config.Pool.Grace, config.Pool.Spares = false, platform.DefaultGrace, platform.DefaultSpares
		o, closeAPI, err := systems.Standalone(config, s.DataDir())
		if setup.PoolMiB == 0 || err != nil {
			return o, closeAPI, err
		}
		return o, func() error { return errors.Join(closeAPI(), config.Snapshots.Close()) }, nil
	}

	couchDB, whyNoCouchDB := s.tool("couchdb")
	if whyNoCouchDB == nil && b.Plan.WantsApplications() {
		if _, err := rig.StartCouchDB(couchDB, s.DataDir()); err != nil {
			return nil, err
		}
	}
	database, err := url.Parse(rig.CouchDBURL)
	if err != nil {
		return nil, err
	}
	database.User = url.UserPassword(rig.User, rig.Password)
	return b.Run, s.measureSuites(ctx, b, &workloads.Surroundings{CouchDB: database.String(), Host: rig.ServiceIP}, whyNoCouchDB)
}

// addInvoker returns another invoker on the platform, which ends with it.
func addInvoker(p *platform.Platform, config invoker.Config) *invoker.Invoker {
	added := invoker.New(config)
	_ = added.Settle() // Its spares are not to be made during a measure. It logs why they cannot be.
	p.OnTeardown(added.Close)
	return added
}

func (s *benchSettings) product(p *platform.Platform) *systems.Product {
	// One request at a time needs no more, and each would have to be made in an emulated host too.
	config := p.InvokerConfig()
	config.Pool.Spares = 2
	withStandby := config
	withStandby.Pool.Standby = 1
	// A trainee is saved only after its grace period.
	training := config
	training.ProfileOnly, training.Pool.Spares, training.Pool.Grace = false, 0, time.Second
	return &systems.Product{
		Direct: addInvoker(p, config), Standby: addInvoker(p, withStandby), Trainer: addInvoker(p, training),
		Config: config, DataDir: s.DataDir(),
		WithNewStore: func() (invoker.Config, error) {
			store, own := p.StoreConfig(), config
			store.DiskBytes, store.Builders = platform.DefaultSnapshotDiskBytes, runtime.NumCPU()
			var err error
			if store.DataDir, err = os.MkdirTemp(s.DataDir(), "store-"); err == nil {
				own.Snapshots, err = snapshotter.New(store)
			}
			return own, err
		},
	}
}

func (s *benchSettings) tool(name string) (string, error) {
	path := filepath.Join(s.tools, name)
	if _, err := os.Stat(path); err != nil || s.tools == "" {
		return "", fmt.Errorf("--tools names no folder with %s in it: `make bench` installs one", name)
	}
	return path, nil
}

// addKafka starts a broker, and an invoker for each way of fetching from it.
func (s *benchSettings) addKafka(ctx context.Context, p *platform.Platform, product *systems.Product) error {
	jars, err := s.tool("kafka")
	if product.WhyNoKafka = err; err != nil {
		return nil
	}
	if _, err := rig.StartKafka(jars, s.DataDir()); err != nil {
		return err
	}
	for via, into := range map[wire.Via]**invoker.Invoker{wire.Kafka: &product.Kafka, wire.Kcat: &product.Kcat} {
		kafka, err := passer.OpenKafka(ctx, passer.KafkaConfig{
			Client: []kgo.Opt{kgo.SeedBrokers(rig.KafkaAddress)}, Topic: "bench-" + string(via), Replication: 1, Via: via,
		})
		if err != nil {
			return err
		}
		p.OnTeardown(func() error { kafka.Close(); return nil })
		config := product.Config
		if config.Passer = kafka; via == wire.Kcat {
			config.Pool.Spares = 0
		}
		*into = addInvoker(p, config)
	}
	return nil
}

func describe(p *platform.Platform) (results.Machine, error) {
	machine, err := results.ThisMachine()
	if err != nil {
		return machine, err
	}
	machine.Hypervisor, machine.Emulation, machine.Emulated = p.Hypervisor().Version, "none: VMs run on KVM", false
	if rig.Nested() {
		machine.Emulation, machine.Emulated = "QEMU emulates this whole host, with its KVM", true
	} else if why := p.Hypervisor().WhyEmulated; why != "" {
		machine.Emulation, machine.Emulated = "QEMU emulates every VM, because "+why, true
	}
	for _, name := range []string{workloads.Node, workloads.Python} {
		kind := workloads.KindOf(name)
		machine.Versions = append(machine.Versions, fmt.Sprint(kind.Language, " ", kind.Version))
	}
	return machine, nil
}
