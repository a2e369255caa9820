package openwhisk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// A part is something that running actions depends on.
type part string

const (
	partVMs      part = "VMs"
	partTopic    part = "topic"
	partKafka    part = "Kafka"
	partDatabase part = "CouchDB"
	partMember   part = "membership"
	partPings    part = "pings"
	partEtcd     part = "etcd"
)

// outage is how long Kafka or CouchDB may be away before we say so. Coming back takes a controller several health tests.
const outage = 10 * time.Second

var (
	errNotOwner = errors.New("not ours to read yet; if that lasts, another invoker has this ID")
	errDraining = errors.New("draining")
)

type health struct {
	// vmsHaveWorked is closed by the first good test of a VM, and doubt asks for another test.
	vmsHaveWorked, doubt chan struct{}

	mu       sync.Mutex
	problems map[part]error
}

func newHealth() *health {
	return &health{
		vmsHaveWorked: make(chan struct{}), doubt: make(chan struct{}, 1),
		problems: map[part]error{partVMs: errors.New("not tested yet"), partTopic: errNotOwner},
	}
}

func (h *health) set(p part, problem error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.problems[p] = problem
}

func (h *health) doubtVMs() { nudge(h.doubt) }

// Ready says why the node is not telling controllers to send it work, or nil if it is.
func (n *Node) Ready() error { return cmp.Or(n.health.unfit(), n.health.first(partPings, partEtcd)) }

// unfit says why the node should get no work.
func (h *health) unfit() error {
	return h.first(partMember, partKafka, partDatabase, partVMs, partTopic)
}

func (h *health) first(parts ...part) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range parts {
		if problem := h.problems[p]; problem != nil {
			return fmt.Errorf("%s: %w", p, problem)
		}
	}
	return nil
}

// testVMs runs an action in a new VM: at the start, after an activation has failed through our fault, and now and then.
func (n *Node) testVMs(ctx context.Context) {
	action := &whisk.Action{
		Path: "fireworks", Name: "self-test", Kind: "nodejs:default", Limits: whisk.DefaultLimits,
		Code:        whisk.NewCode([]byte("function main(params) { return params }"), false),
		Annotations: whisk.KeyValues{}.With("fireworks-snapshot", false).With("fireworks-reuse", false),
	}
	action.Limits.MemoryMB = 128
	for hasWorked := false; ctx.Err() == nil; {
		var placed atomic.Bool
		request := invoker.Request{Action: action, ActivationID: whisk.NewID(), Received: time.Now(), Placed: func() { placed.Store(true) }}
		response := n.config.Executor.Invoke(ctx, request).Response
		// An invoker that is too busy for its test is not unfit.
		if hasWorked && !placed.Load() {
			pause(ctx, 5*time.Second)
			continue
		}
		good := response.Status == whisk.Success
		n.health.set(partVMs, errUnless(good, fmt.Errorf("a test action gave %.200s; the log has the cause", response.Result)))
		if good {
			if !hasWorked {
				close(n.health.vmsHaveWorked)
			}
			hasWorked = true
			select {
			case <-n.health.doubt:
			case <-time.After(5 * time.Minute):
			case <-ctx.Done():
			}
		} else {
			pause(ctx, 5*time.Second)
		}
	}
}

// watch probes a service until ctx ends or it has been away for an outage with an error that is fatal.
func (n *Node) watch(ctx context.Context, p part, fatal error, probe func() error) error {
	for lastGood, reported := time.Now(), false; pause(ctx, 2*time.Second); {
		switch err := probe(); {
		case err == nil:
			lastGood, reported = time.Now(), false
			n.health.set(p, nil)
		case time.Since(lastGood) < outage || ctx.Err() != nil:
		case errors.Is(err, fatal):
			return err
		case !reported:
			reported = true
			n.health.set(p, err)
			n.config.Log.Error("lost a service", "service", p, "error", err)
		}
	}
	return nil
}

func (n *Node) watchDatabase(ctx context.Context) {
	_ = n.watch(ctx, partDatabase, nil, func() error {
		// A few do not count, or one record that CouchDB chokes on would take the invoker out.
		if overdue := n.records.overdue.Load(); overdue >= MaxHeld/2 {
			return fmt.Errorf("%d records wait for it", overdue)
		}
		probing, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, err := n.config.Database.do(probing, http.MethodHead, path(n.config.Database.config.Actions), nil)
		return err
	})
}

func (n *Node) watchBus(ctx context.Context) error {
	return n.watch(ctx, partKafka, errTopicGone, func() error { return n.bus.check(ctx) })
}
