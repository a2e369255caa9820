package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/benchmarks/measure"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/internal/kinds"
	"fireworks/internal/rig"
	"fireworks/internal/wire"
	"fireworks/invoker"
	passer "fireworks/param-passer"
	"fireworks/runtimes"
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
	s.pool = invoker.PoolConfig{Grace: 24 * time.Hour, IdleTimeout: 24 * time.Hour, QueueTimeout: 5 * time.Minute}
	s.params, s.allowEgress, s.snapshotDiskMiB = string(wire.Direct), []string{rig.ServiceIP}, 1<<20
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	p, err := s.open(ctx, frontEnd{apiAddress: systems.LocalAPI, oneShot: true, log: log})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	if b.Run.Machine, err = describe(p); err != nil {
		return nil, err
	}

	b.Product = &systems.Product{Direct: p.Invoker, DataDir: s.dataDir}
	if b.Plan.HasMeasure(measure.Latency) && (b.Plan.HasSystem(systems.Kafka) || b.Plan.HasSystem(systems.Published)) {
		if err := s.addKafka(ctx, p, b.Product); err != nil {
			return nil, err
		}
	}
	b.Systems = append((&systems.Baselines{Host: p.config.Sandboxes, Snapshots: p.config.Snapshots}).Systems(), b.Product.Systems()...)
	// An emulated VM is never set against a native container.
	if p.hypervisor.WhyEmulated == "" && b.Plan.WantsContainers() {
		containers, versions := (&systems.Containers{
			Images: &runtimes.Cache{Dir: s.hypervisor.CacheDir, Progress: os.Stderr}, Dir: filepath.Join(s.dataDir, "containers"),
		}).Systems(ctx)
		b.Systems, b.Run.Machine.Versions = append(b.Systems, containers...), append(b.Run.Machine.Versions, versions...)
	}
	b.OpenAPI = func(poolMiB int) (*systems.OpenWhisk, func() error, error) {
		config := p.config
		config.ProfileOnly, config.Pool.Grace = false, defaultGrace
		config.Pool.MemoryBytes = cmp.Or(int64(poolMiB)<<20, config.Pool.MemoryBytes)
		return systems.Standalone(config, s.dataDir)
	}

	couchDB, whyNoCouchDB := s.tool("couchdb")
	if whyNoCouchDB == nil && b.Plan.WantsApplications() {
		if _, err := rig.StartCouchDB(couchDB, s.dataDir); err != nil {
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

func (s *benchSettings) tool(name string) (string, error) {
	path := filepath.Join(s.tools, name)
	if _, err := os.Stat(path); err != nil || s.tools == "" {
		return "", fmt.Errorf("--tools names no folder with %s in it: `make bench` installs one", name)
	}
	return path, nil
}

// addKafka starts a broker, and an invoker for each way of fetching from it.
func (s *benchSettings) addKafka(ctx context.Context, p *platform, product *systems.Product) error {
	jars, err := s.tool("kafka")
	if product.WhyNoKafka = err; err != nil {
		return nil
	}
	if _, err := rig.StartKafka(jars, s.dataDir); err != nil {
		return err
	}
	for via, into := range map[wire.Via]**invoker.Invoker{wire.Kafka: &product.Kafka, wire.Kcat: &product.Kcat} {
		kafka, err := passer.OpenKafka(ctx, passer.KafkaConfig{
			Client: []kgo.Opt{kgo.SeedBrokers(rig.KafkaAddress)}, Topic: "bench-" + string(via), Replication: 1, Via: via, Log: p.config.Log,
		})
		if err != nil {
			return err
		}
		config := p.config
		config.Passer = kafka
		*into = invoker.New(config)
		p.undo = append(p.undo, func() error { (*into).Close(); kafka.Close(); return nil })
	}
	return nil
}

func describe(p *platform) (results.Machine, error) {
	machine, err := results.ThisMachine()
	if err != nil {
		return machine, err
	}
	machine.Hypervisor, machine.Emulation, machine.Emulated = p.hypervisor.Version, "none: VMs run on KVM", false
	if rig.Nested() {
		machine.Emulation, machine.Emulated = "QEMU emulates this whole host, with its KVM", true
	} else if why := p.hypervisor.WhyEmulated; why != "" {
		machine.Emulation, machine.Emulated = "QEMU emulates every VM, because "+why, true
	}
	for _, name := range []string{workloads.Node, workloads.Python} {
		kind, err := kinds.Aliases(nil).Resolve(name)
		if err != nil {
			return machine, err
		}
		machine.Versions = append(machine.Versions, fmt.Sprint(kind.Language, " ", kind.Version))
	}
	return machine, nil
}
