// Package fpc is an invoker's side of the protocol of OpenWhisk's FPC scheduler. A scheduler orders containers through
// Kafka, each container fetches its activations over gRPC, and etcd shows the schedulers what there is.
//
// A container here is no VM. It is the right to run one action's activations with its memory limit, and each activation
// takes a lease in the pool as any other does. The memory of all containers fits the pool, so none waits there.
package fpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"fireworks/internal/whisk"
)

// Settings are the operator's.
type Settings struct {
	// Endpoints are etcd's, as host:port.
	Endpoints      []string
	TLS            *tls.Config
	User, Password string
	// Cluster starts every key.
	Cluster                   string
	Tags, DedicatedNamespaces []string
	// PauseAfter is how long a container fetches in vain, and KeepPaused how long it can then be resumed.
	PauseAfter, KeepPaused time.Duration
}

// A Host is the invoker, with all that does not depend on the protocol.
type Host interface {
	// Run runs the activation of a controller's message, and delivers its outcome. If that is a failure of the invoker's
	// before any of the action ran, it first offers the activation to handBack.
	Run(message []byte, handBack func(id string) bool) (took time.Duration)
	// Concurrency is how many activations one VM of such an action takes.
	Concurrency(*whisk.Action) int
	// Send writes to a Kafka topic, which is named without the cluster's prefix.
	Send(ctx context.Context, topic string, value []byte) error
	// Deny keeps guests from these host:port addresses.
	Deny(ctx context.Context, services []string) error
}

// Config says as what to join.
type Config struct {
	Settings
	ID int
	// Instance names the invoker in acks.
	Instance any
	MemoryMB int
	Log      *slog.Logger
}

// A Status is the invoker's health, in the schedulers' words.
type Status string

// Schedulers place containers only on an invoker that is Up.
const (
	Up        Status = "up"
	Unhealthy Status = "unhealthy"
	Down      Status = "down"
)

// A Member is one invoker among the schedulers' own.
type Member struct {
	config     Config
	host       Host
	registry   *registry
	schedulers *schedulers
	// working counts the containers that pull, and the acks that are under way.
	working sync.WaitGroup

	mu sync.Mutex
	// status is empty until the invoker has first been fit. Until then its ID may be another process's.
	status Status
	// containers has the oldest first.
	containers []*container
	// handedBack has the IDs of the latest activations that were.
	handedBack []string
}

// Join checks that etcd answers. It writes nothing there before the first SetStatus(Up).
func Join(ctx context.Context, config Config, host Host) (*Member, error) {
	registry, err := openRegistry(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("reach etcd (see --etcd-endpoints, --etcd-ca-file and --etcd-user): %w", err)
	}
	return &Member{config: config, host: host, registry: registry, schedulers: newSchedulers(host.Deny)}, nil
}

// Services returns the addresses of etcd and of the schedulers, as far as they can be had.
func (m *Member) Services(ctx context.Context) []string {
	return slices.Concat(m.config.Endpoints, m.registry.services(ctx))
}

// SetStatus tells the schedulers. Down is for good. Any but Up ends all containers, each once it has run what it has fetched,
// so that other invokers get the rest.
func (m *Member) SetStatus(status Status) {
	m.change(func() {
		if m.status == "" && status != Up || m.status == Down {
			return
		}
		if m.status = status; status != Up {
			m.endAll(func(*container) bool { return true })
		}
	})
}

// Err says why the schedulers may not know the invoker's status.
func (m *Member) Err() error { return m.registry.err() }

// Wait returns when no container runs anything. It is for after Down and the last Obey.
func (m *Member) Wait() { m.working.Wait() }

// Close removes the invoker's keys.
func (m *Member) Close() error { return errors.Join(m.registry.close(), m.schedulers.close()) }

// change runs do under the lock, and has etcd follow. The result is closed when it has.
func (m *Member) change(do func()) (written <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
	return m.registry.want(m.keys(), m.status == Up)
}

func statusKey(id int) string { return fmt.Sprint("invokers/", id) }

// keys is all that etcd should have of ours, without the cluster's name.
func (m *Member) keys() map[string]string {
	if m.status == "" {
		return nil
	}
	busy := m.memoryMB((*container).holdsMemory)
	report, _ := whisk.Marshal(map[string]any{ // It is made of text and numbers.
		"status": m.status, "freeMemory": m.config.MemoryMB - busy, "busyMemory": busy, "inProgressMemory": 0,
		"tags": append([]string{}, m.config.Tags...), "dedicatedNamespaces": append([]string{}, m.config.DedicatedNamespaces...),
	})
	keys := map[string]string{statusKey(m.config.ID): string(report)}
	for _, c := range m.containers {
		switch c.state {
		case pulling:
			keys[fmt.Sprintf("namespace/%s/%s/invoker%d/container/%s", c.queue(), c.Revision, m.config.ID, c.id)] = ""
		case paused:
			keys[fmt.Sprintf("warmed/%s/%s/invoker/%d/container/%s", c.queue(), c.Revision, m.config.ID, c.id)] = ""
		case pausing, ending:
		}
	}
	return keys
}

func (m *Member) memoryMB(counts func(*container) bool) (sum int) {
	for _, c := range m.containers {
		if counts(c) {
			sum += c.action.Limits.MemoryMB
		}
	}
	return sum
}
