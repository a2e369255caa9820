package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/internal/whisk"
	"fireworks/rig"
)

// A Controller stands in for OpenWhisk's two controllers "0" and "1": it owns their databases and topics, sends
// activations, and keeps what invokers send back. Kafka and CouchDB must be running.
type Controller struct {
	// Prefix comes before the name of every topic, and of the databases whisks, activations and subjects.
	Prefix string
	client *kgo.Client

	mu   sync.Mutex
	seen map[string][]json.RawMessage
}

const blockedView = `function (doc) {
	if (doc.blocked) doc.namespaces.forEach(function (namespace) { emit(namespace.name, 1); });
}`

// NewController makes the databases and topics.
func NewController(prefix string) (c *Controller, err error) {
	c = &Controller{Prefix: prefix, seen: map[string][]json.RawMessage{}}
	for _, database := range []string{"whisks", "activations", "subjects"} {
		err = errors.Join(err, rig.Couch("PUT", prefix+database, nil, nil))
	}
	view := map[string]any{"blockedNamespaces": map[string]string{"map": blockedView, "reduce": "_sum"}}
	if err := errors.Join(err, rig.Couch("PUT", prefix+"subjects/_design/namespaceThrottlings", map[string]any{"views": view}, nil)); err != nil {
		return nil, err
	}
	topics := []string{prefix + "health", prefix + "completed0", prefix + "completed1", prefix + "events", prefix + "creationAck0"}
	c.client, err = kgo.NewClient(kgo.SeedBrokers(rig.KafkaAddress), kgo.ConsumeTopics(topics...), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(1054644), kgo.MetadataMinAge(200*time.Millisecond))
	if err != nil {
		return nil, err
	}
	created, err := kadm.NewClient(c.client).CreateTopics(context.Background(), 1, 1, map[string]*string{"max.message.bytes": new("1054644")}, topics...)
	if err := errors.Join(err, created.Error()); err != nil {
		return nil, err
	}
	go func() {
		for fetches := (kgo.Fetches{}); !fetches.IsClientClosed(); fetches = c.client.PollFetches(context.Background()) {
			c.mu.Lock()
			for _, record := range fetches.Records() {
				topic := strings.TrimPrefix(record.Topic, prefix)
				c.seen[topic] = append(c.seen[topic], record.Value)
			}
			c.mu.Unlock()
		}
	}()
	return c, nil
}

// Close ends the connections.
func (c *Controller) Close() { c.client.Close() }

// Seen returns the messages so far on a topic, such as "health".
func (c *Controller) Seen(topic string) []json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.seen[topic])
}

// Up reports whether the last ping of that invoker said that it is enabled.
func (c *Controller) Up(invoker int) bool {
	for _, text := range slices.Backward(c.Seen("health")) {
		var ping struct {
			Name      struct{ Instance int }
			IsEnabled bool
		}
		if json.Unmarshal(text, &ping) == nil && ping.Name.Instance == invoker {
			return ping.IsEnabled
		}
	}
	return false
}

// An Ack is any of the three kinds. A completion has an Instance, and a result a Response.
type Ack struct {
	Transid       json.RawMessage
	ActivationID  string
	IsSystemError bool
	Instance      map[string]any
	Response      json.RawMessage
}

// Acks returns those so far that a controller has got for an activation.
func (c *Controller) Acks(controller, id string) (acks []Ack) {
	for _, text := range c.Seen("completed" + controller) {
		var ack Ack
		if strings.Contains(string(text), `"`+id+`"`) && json.Unmarshal(text, &ack) == nil {
			acks = append(acks, ack)
		}
	}
	return acks
}

// Store writes an action in the namespace guest, over any of that name, and returns its revision. The members of changes
// replace those of the document.
func (c *Controller) Store(name, kind, code string, changes map[string]any) (string, error) {
	path := c.Prefix + "whisks/" + url.PathEscape("guest/"+name)
	var old struct {
		Rev string `json:"_rev"`
	}
	doc := map[string]any{
		"entityType": "action", "namespace": "guest", "name": name, "version": "0.0.1", "parameters": []any{},
		"exec":        map[string]any{"kind": kind, "code": code, "binary": false},
		"annotations": whisk.KeyValues{}.With("provide-api-key", false), "limits": whisk.DefaultLimits,
	}
	if rig.Couch("GET", path, nil, &old) == nil {
		doc["_rev"] = old.Rev
	}
	maps.Copy(doc, changes)
	var stored struct{ Rev string }
	err := rig.Couch("PUT", path, doc, &stored)
	return stored.Rev, err
}

// Message returns a blocking activation of an action in guest from controller "0", and its ID.
func Message(name, revision string, content any) (map[string]any, string) {
	id := whisk.NewID()
	return map[string]any{
		"action": map[string]any{"path": "guest", "name": name, "version": "0.0.1"}, "revision": revision,
		"activationId": id, "transid": []any{whisk.NewID(), time.Now().UnixMilli()}, "blocking": true, "content": content,
		"rootControllerIndex": map[string]any{"asString": "0", "instanceType": "controller"},
		"initArgs":            []string{}, "lockedArgs": map[string]any{},
		"user": map[string]any{
			"subject": "guest", "namespace": map[string]any{"name": "guest", "uuid": "made-up-uuid"},
			"authkey": map[string]any{"api_key": "made-up-uuid:made-up-key"}, "limits": map[string]any{},
		},
	}, id
}

// Send returns once the broker has a message for that invoker.
func (c *Controller) Send(ctx context.Context, invoker int, message any) error {
	value, err := whisk.Marshal(message)
	if err != nil {
		return err
	}
	return c.client.ProduceSync(ctx, &kgo.Record{Topic: fmt.Sprint(c.Prefix, "invoker", invoker), Value: value}).FirstErr()
}

// Invoke sends a blocking activation and waits for the record in its result.
func (c *Controller) Invoke(ctx context.Context, invoker int, name, revision string, content any) (*whisk.Activation, error) {
	message, id := Message(name, revision, content)
	if err := c.Send(ctx, invoker, message); err != nil {
		return nil, err
	}
	return c.Await(ctx, id)
}

// Await returns the record in the result of a blocking activation.
func (c *Controller) Await(ctx context.Context, id string) (*whisk.Activation, error) {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		for _, ack := range c.Acks("0", id) {
			if record := new(whisk.Activation); ack.Response != nil {
				return record, json.Unmarshal(ack.Response, record)
			}
		}
	}
	return nil, fmt.Errorf("wait for the result of %s: %w", id, context.Cause(ctx))
}
