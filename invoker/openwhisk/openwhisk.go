// Package openwhisk is the front end for a stock OpenWhisk cluster. It owns this invoker's identity and health, its Kafka
// topic, what it reads and writes in CouchDB, and its side of the ShardingContainerPoolBalancer's protocol. fpc has the other protocol.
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
	"fireworks/invoker/openwhisk/fpc"
	"fireworks/invoker/tracing"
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
	// Tracer is nil unless activations are traced.
	Tracer *tracing.Tracer

	ID   int
	Name string
	// UserMemoryBytes is the sum of memory limits that controllers may have under way here.
	UserMemoryBytes int64
	// FPC is set where that scheduler places the activations, and not the sharding balancer.
	FPC *fpc.Settings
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
	tags, dedicated := []string{}, []string{}
	if config.FPC != nil {
		tags, dedicated = append(tags, config.FPC.Tags...), append(dedicated, config.FPC.DedicatedNamespaces...)
	}
	return &Node{
		config: config,
		instance: instance{
			ID: config.ID, Type: "invoker", UniqueName: config.Name, DisplayedName: config.Name,
			UserMemory: fmt.Sprint(config.UserMemoryBytes, " B"), Tags: tags, DedicatedNamespaces: dedicated,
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

// A protocol is how activations come to a node.
type protocol interface {
	// announce keeps the cluster told whether the node is fit. It returns when ctx has ended, and the cluster knows of that.
	announce(ctx context.Context)
	// take acts on the messages of the node's topic until ctx ends.
	take(ctx context.Context, feed *feed)
	// services are the protocol's own servers, which guests must not reach.
	services(ctx context.Context) []string
	close()
}

// work is the activations that a node has taken. Each is in runs until it has ended, and in held until its outcome is delivered.
type work struct {
	running, delivering context.Context
	runs, held          sync.WaitGroup
}

func (n *Node) join(ctx context.Context, w *work) (protocol, error) {
	if n.config.FPC != nil {
		return n.joinFPC(ctx, w)
	}
	n.health.set(partPings, errors.New("none sent yet"))
	return underSharding{n, w}, nil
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
	var background sync.WaitGroup
	defer func() { leave(nil); stopTaking(); stopRunning(); stopDelivering(); background.Wait() }()
	w := &work{running: running, delivering: delivering}
	cluster, err := n.join(ctx, w)
	if err != nil {
		return err
	}
	defer cluster.close()

	guard := func(ctx context.Context) error {
		return n.config.Deny(ctx, slices.Concat([]string{n.config.Database.address}, n.config.Services, n.bus.brokers(), cluster.services(ctx)))
	}
	if err := guard(ctx); err != nil {
		return err
	}
	since, err := n.config.Database.present(ctx)
	if err := errors.Join(err, n.records.recover(delivering, &w.held), n.catalog.reconcile(ctx)); err != nil {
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
			feed, err := n.bus.subscribe(func(owned bool) { n.health.set(partTopic, errUnless(owned, errNotOwner)) })
			if err != nil {
				n.config.Log.Error("could not subscribe", "error", err)
				return
			}
			defer feed.close()
			cluster.take(taking, feed)
		case <-member.Done():
		}
	}()

	cluster.announce(member)
	n.config.Log.Info("left the cluster, and finishing what is held")
	pause(taking, lastCall)
	stopTaking()
	<-taken
	impatience := time.AfterFunc(n.config.DrainTimeout, stopRunning)
	w.runs.Wait()
	impatience.Stop()
	defer time.AfterFunc(deliveryTime, stopDelivering).Stop()
	w.held.Wait()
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
