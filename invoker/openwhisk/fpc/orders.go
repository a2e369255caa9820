package fpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"

	"fireworks/internal/whisk"
)

const (
	// ackTime is how long a scheduler waits for one.
	ackTime = 20 * time.Second
	// keyTime is how long an ack waits for its container's key. Without the key, a scheduler may order one too many.
	keyTime = 2 * time.Second
)

var validScheduler = regexp.MustCompile(`^[\w.-]{1,200}$`)

// An order is a creation, or without a CreationID a deletion.
type order struct {
	CreationID, InvocationNamespace, Revision string
	// Action goes back unchanged, since a scheduler compares its version and binding.
	Action              json.RawMessage
	RootSchedulerIndex  struct{ AsString string }
	SchedulerHost       string
	RPCPort             int
	WhiskActionMetaData struct {
		Exec        struct{ Kind, Image string }
		Limits      whisk.Limits
		Annotations whisk.KeyValues
	}

	// action has no code, and fields is the whole message.
	action *whisk.Action
	fields map[string]json.RawMessage
}

func parseOrder(text []byte) (*order, error) {
	o := &order{}
	var name struct{ Path, Name string }
	if json.Unmarshal(text, o) != nil || json.Unmarshal(text, &o.fields) != nil || json.Unmarshal(o.Action, &name) != nil ||
		o.InvocationNamespace == "" || o.CreationID != "" && !validScheduler.MatchString(o.RootSchedulerIndex.AsString) {
		return nil, errors.New("it is no scheduler's order; do the controllers use the FPC scheduler?")
	}
	meta := o.WhiskActionMetaData
	o.action = &whisk.Action{Path: name.Path, Name: name.Name, Kind: meta.Exec.Kind, Image: meta.Exec.Image, Limits: meta.Limits, Annotations: meta.Annotations}
	return o, nil
}

// queue names the scheduler's queue of one namespace's calls of the action.
func (o *order) queue() string { return o.InvocationNamespace + "/" + o.action.FullName() }

func (o *order) scheduler() string { return net.JoinHostPort(o.SchedulerHost, strconv.Itoa(o.RPCPort)) }

// Obey carries out one message of the invoker's topic. It does not wait.
func (m *Member) Obey(text []byte) {
	switch o, err := parseOrder(text); {
	case err != nil:
		m.config.Log.Error("dropped a message", "bytes", len(text), "error", err)
	case o.action.FullName() == "whisk.system/warmUp":
		// A scheduler sends that only to open its connection to Kafka.
	case o.CreationID == "":
		m.change(func() {
			m.endAll(func(c *container) bool {
				return c.queue() == o.queue() && whisk.Generation(c.Revision) <= whisk.Generation(o.Revision)
			})
		})
	default:
		concurrency := m.host.Concurrency(o.action)
		written := m.change(func() { err = m.create(o, concurrency) })
		m.working.Go(func() { m.acknowledge(o, err, written) })
	}
}

// create resumes a paused container or adds one. It reads no code, so an action's own faults come with its activations.
func (m *Member) create(o *order, concurrency int) error {
	if m.status != Up {
		return fmt.Errorf("invoker%d is not up", m.config.ID)
	}
	needed := o.action.Limits.MemoryMB
	if free := m.config.MemoryMB - m.memoryMB((*container).holdsMemory); needed > free {
		return fmt.Errorf("invoker%d has %d MB free, and %s needs %d", m.config.ID, free, o.action.FullName(), needed)
	}
	at := slices.IndexFunc(m.containers, func(c *container) bool {
		return c.state == paused && c.queue() == o.queue() && c.Revision == o.Revision
	})
	c := &container{order: o, id: whisk.NewID(), address: o.scheduler(), lastUsed: time.Now()}
	if at >= 0 {
		c.id, c.warmed = m.containers[at].id, true
		m.containers = slices.Delete(m.containers, at, at+1)
	}
	m.containers = append(m.containers, c)
	// A scheduler sends a creation to a paused container without asking for room, so each must keep its own.
	m.endAll(func(other *container) bool {
		return other.state == paused && m.memoryMB(func(*container) bool { return true }) > m.config.MemoryMB
	})
	m.working.Go(func() { m.pull(c, concurrency) })
	return nil
}

// acknowledge gives every refusal as a lack of room, since a scheduler then tries another invoker.
func (m *Member) acknowledge(o *order, refusal error, written <-chan struct{}) {
	ack := map[string]any{"actionMetaData": o.fields["whiskActionMetaData"], "rootInvokerIndex": m.config.Instance}
	for _, name := range []string{"transid", "creationId", "invocationNamespace", "action", "revision", "schedulerHost", "rpcPort", "retryCount"} {
		ack[name] = o.fields[name]
	}
	if refusal != nil {
		ack["error"], ack["reason"] = "ResourceNotEnoughError", refusal.Error()
	}
	select {
	case <-written:
	case <-time.After(keyTime):
	}
	ctx, cancel := context.WithTimeout(context.Background(), ackTime)
	defer cancel()
	text, _ := whisk.Marshal(ack) // It is made of JSON that has been parsed.
	if err := m.host.Send(ctx, "creationAck"+o.RootSchedulerIndex.AsString, text); err != nil {
		m.config.Log.Error("could not answer a creation", "action", o.action.FullName(), "error", err)
	}
}
