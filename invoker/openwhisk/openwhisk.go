// Package openwhisk is the front end for a stock OpenWhisk cluster. It owns this invoker's side of the
// ShardingContainerPoolBalancer's protocol: its identity and health, its Kafka topic, and what it reads and writes in CouchDB.
package openwhisk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

const (
	// lastCall is how long after leaving we still take what controllers sent before they knew.
	lastCall = 2 * time.Second
	// deliveryTime is what acks and records get once the last activation has ended.
	deliveryTime = 20 * time.Second
)

// An Executor runs actions. It is an *invoker.Invoker.
type Executor interface {
	Invoke(context.Context, invoker.Request) *whisk.Activation
	Anticipate(context.Context, invoker.Request) error
	Epoch() invoker.Epoch
	Forget(fullName string, successor *whisk.Action) error
	Snapshotted() map[string]time.Time
}

// Config says which cluster to join, and as what.
type Config struct {
	Executor Executor
	Database *Database
	Keys     Keys
	Kinds    kinds.Table

	ID   int
	Name string
	// UserMemoryBytes is the sum of memory limits that controllers may have under way here.
	UserMemoryBytes int64
	// These are the controllers' shares of invokers for actions that are not blackbox, and for those that are.
	ManagedFraction, BlackboxFraction float64

	// Kafka names the brokers and how to log in.
	Kafka       []kgo.Opt
	TopicPrefix string
	Replication int16
	// EventsTopic gets user events, unless it is empty.
	EventsTopic string

	// Services are the host:port addresses of the platform that guests must not reach, besides the database and the
	// brokers that Kafka names. Deny is told of them all before any guest runs, and again from time to time.
	Services []string
	Deny     func(context.Context, []string) error

	// MaxPayload is the controllers' limit on parameters and results, in bytes. With 0 it is OpenWhisk's usual one.
	MaxPayload int

	// MaxWaiting is how many activations may wait for memory before no more are taken from Kafka.
	MaxWaiting int
	// These say which records are stored, of blocking calls and of others.
	BlockingLevel, NonBlockingLevel StoreLevel

	// CodeDir is where large code is kept, in files without a name.
	CodeDir string
	// SpoolDir keeps each record until the database has it.
	SpoolDir     string
	DrainTimeout time.Duration
	Log          *slog.Logger
}

// A Node is one invoker of a cluster.
type Node struct {
	config   Config
	instance instance
	bus      *bus
	health   *health
	peers    *peers
	catalog  *catalog
	packages *packages
	records  *records
	blocked  blocklist
	large    ballast
	// deployed has the actions whose snapshots are still to be made.
	deployed backlog
}

// An instance is how an invoker names itself. A controller drops a message in which any of it is missing.
type instance struct {
	ID                  int      `json:"instance"`
	Type                string   `json:"instanceType"`
	UniqueName          string   `json:"uniqueName"`
	DisplayedName       string   `json:"displayedName"`
	UserMemory          string   `json:"userMemory"`
	Tags                []string `json:"tags"`
	DedicatedNamespaces []string `json:"dedicatedNamespaces"`
}

// New makes a node that has not joined yet.
func New(config Config) *Node {
	config.MaxPayload = cmp.Or(config.MaxPayload, whisk.MaxPayload)
	return &Node{
		config: config,
		instance: instance{
			ID: config.ID, Type: "invoker", UniqueName: config.Name, DisplayedName: config.Name,
			UserMemory: fmt.Sprint(config.UserMemoryBytes, " B"), Tags: []string{}, DedicatedNamespaces: []string{},
		},
		health:   newHealth(),
		large:    ballast{most: max(64<<20, 4*int64(config.MaxPayload)), lighter: make(chan struct{}, 1)},
		deployed: backlog{added: make(chan struct{}, 1)},
		peers:    &peers{managedFraction: config.ManagedFraction, blackboxFraction: config.BlackboxFraction, lastUp: map[int]time.Time{}},
		catalog:  newCatalog(config.Database, config.Executor, config.CodeDir, config.Log),
		packages: &packages{database: config.Database, entries: map[string]*packageEntry{}},
		records:  &records{database: config.Database, spool: config.SpoolDir, raised: config.raisedBy() > 0, log: config.Log},
	}
}

// Run serves the cluster until ctx ends. It then leaves, and returns when it has finished what it holds.
func (n *Node) Run(ctx context.Context) (err error) {
	if n.bus, err = openBus(ctx, n.config); err != nil {
		return err
	}
	defer n.bus.close()

	// Each of these outlives the one before: being a member, taking activations, running them, and delivering their outcome.
	member, leave := context.WithCancelCause(ctx)
	delivering, stopDelivering := context.WithCancel(context.WithoutCancel(ctx))
	running, stopRunning := context.WithCancel(delivering)
	taking, stopTaking := context.WithCancel(running)
	var background, held, runs sync.WaitGroup
	defer func() { leave(nil); stopTaking(); stopRunning(); stopDelivering(); background.Wait() }()

	guard := func(ctx context.Context) error {
		return n.config.Deny(ctx, slices.Concat([]string{n.config.Database.address}, n.config.Services, n.bus.brokers()))
	}
	if err := guard(ctx); err != nil {
		return err
	}
	since, err := n.config.Database.present(ctx)
	if err := errors.Join(err, n.records.recover(delivering, &held), n.catalog.reconcile(ctx)); err != nil {
		return err
	}
	n.refreshBlocked(ctx)
	background.Go(func() { n.testVMs(member) })
	background.Go(func() { n.watchDatabase(member) })
	background.Go(func() { leave(n.watchBus(member)) })
	background.Go(func() { n.peers.listen(member, n.bus.pings) })
	background.Go(func() { n.followChanges(member, since) })
	background.Go(func() { n.anticipate(member) })
	background.Go(func() {
		for pause(member, 30*time.Second) {
			n.refreshBlocked(member)
			if err := guard(member); err != nil {
				n.config.Log.Error("could not update the guests' rules", "error", err)
			}
		}
	})

	taken := make(chan struct{})
	go func() {
		defer close(taken)
		// What has waited in the topic is left there until it can be run.
		select {
		case <-n.health.vmsHaveWorked:
			n.take(taking, running, delivering, &held, &runs)
		case <-member.Done():
		}
	}()

	n.ping(member)
	n.config.Log.Info("left the cluster, and finishing what is held")
	pause(taking, lastCall)
	stopTaking()
	<-taken
	impatience := time.AfterFunc(n.config.DrainTimeout, stopRunning)
	runs.Wait()
	impatience.Stop()
	defer time.AfterFunc(deliveryTime, stopDelivering).Stop()
	held.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(member)
}

// pause reports whether ctx has outlasted the time.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func errUnless(good bool, err error) error {
	if good {
		return nil
	}
	return err
}
