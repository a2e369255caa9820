package openwhisk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/internal/broker"
	"fireworks/internal/whisk"
)

const (
	// maxBatch is OpenWhisk's usual cap on its topics, and maxMessage what that leaves beside Kafka's framing.
	maxBatch   = 1054644
	maxMessage = maxBatch - 512
)

var errTopicGone = errors.New("our Kafka topic has been deleted, and a restart will make it again")

// A bus is our connections to the cluster's Kafka.
type bus struct {
	config Config
	topic  string
	// acks tries until its messages are stored. pings gives up early, since a late ping would be a lie.
	acks, pings *kgo.Client
	// largeAcks is for those above the usual cap, if that is raised. A topic's refusal fails all that its client has queued.
	largeAcks *kgo.Client
	topicID   kadm.TopicID
	known     atomic.Pointer[[]string]
}

// raisedBy is how much larger than usual the cluster's messages may be.
func (c Config) raisedBy() int { return c.MaxPayload - whisk.MaxPayload }

func openBus(ctx context.Context, config Config) (_ *bus, err error) {
	b := &bus{config: config, topic: fmt.Sprint(config.TopicPrefix, "invoker", config.ID)}
	if b.acks, err = b.client(kgo.ProducerBatchMaxBytes(maxBatch), kgo.UnknownTopicRetries(30)); err != nil {
		return nil, fmt.Errorf("configure Kafka: %w", err)
	}
	health := config.TopicPrefix + "health"
	if b.pings, err = b.client(kgo.DefaultProduceTopic(health), kgo.RecordDeliveryTimeout(3*time.Second),
		kgo.ConsumeTopics(health), kgo.ConsumeResetOffset(kgo.NewOffset().AfterMilli(time.Now().Add(-offlineAfter).UnixMilli()))); err != nil {
		b.acks.Close()
		return nil, fmt.Errorf("configure Kafka: %w", err)
	}
	if config.raisedBy() > 0 {
		if b.largeAcks, err = b.client(kgo.ProducerBatchMaxBytes(int32(maxBatch+config.raisedBy())), kgo.RecordDeliveryTimeout(30*time.Second)); err != nil {
			b.close()
			return nil, fmt.Errorf("configure Kafka: %w", err)
		}
	}
	if err := b.makeTopic(ctx); err != nil {
		b.close()
		return nil, fmt.Errorf("make the Kafka topic %s (--kafka-brokers names the brokers): %w", b.topic, err)
	}
	return b, nil
}

// client makes one that never compresses, since a controller may lack the native libraries to undo that. Like OpenWhisk's own, it
// waits only for the leader and is not idempotent, because clusters' replicas and rights are set up for that.
func (b *bus) client(options ...kgo.Opt) (*kgo.Client, error) {
	return broker.NewClient(slices.Concat(b.config.Kafka, options, []kgo.Opt{
		kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(250 * time.Millisecond),
	})...)
}

// makeTopic uses the stock invoker's settings, so that either can follow the other under one ID.
func (b *bus) makeTopic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := broker.Ping(ctx, b.acks); err != nil {
		return err
	}
	admin, largest := kadm.NewClient(b.acks), new(strconv.Itoa(maxBatch+b.config.raisedBy()))
	existed, err := broker.EnsureTopic(ctx, b.acks, b.topic, b.config.Replication, map[string]*string{
		"max.message.bytes": largest, "retention.ms": new("172800000"),
		"retention.bytes": new("1073741824"), "segment.bytes": new("536870912"),
	})
	if err != nil {
		return err
	} else if existed && b.config.raisedBy() > 0 {
		altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: largest}}, b.topic)
		if _, refused := altered.On(b.topic, func(r *kadm.AlterConfigsResponse) error { return r.Err }); cmp.Or(err, refused) != nil {
			b.config.Log.Warn("could not set our topic's max.message.bytes for --max-payload", "bytes", *largest, "error", cmp.Or(err, refused))
		}
	}
	for err = b.check(ctx); err != nil && pause(ctx, 250*time.Millisecond); {
		err = b.check(ctx)
	}
	return err
}

// check asks the brokers about themselves and our topic.
func (b *bus) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	metadata, err := kadm.NewClient(b.pings).Metadata(ctx, b.topic)
	if err != nil {
		return err
	}
	var brokers []string
	for _, known := range metadata.Brokers {
		brokers = append(brokers, net.JoinHostPort(known.Host, fmt.Sprint(known.Port)))
	}
	b.known.Store(&brokers)
	switch topic := metadata.Topics[b.topic]; {
	case errors.Is(topic.Err, kerr.UnknownTopicOrPartition), topic.Err == nil && b.topicID != kadm.TopicID{} && b.topicID != topic.ID:
		return errTopicGone
	case topic.Err == nil:
		// With its leader away, only the partition shows it.
		b.topicID = topic.ID
		return errUnless(topic.Partitions[0].Leader >= 0, kerr.LeaderNotAvailable)
	default:
		return topic.Err
	}
}

func (b *bus) brokers() []string { return *b.known.Load() }

func (b *bus) send(ctx context.Context, topic string, value []byte) error {
	// A record that is on its way is kept past its context, until the broker says what became of it.
	done := make(chan error, 1)
	client := b.acks
	if len(value) > maxMessage && b.largeAcks != nil {
		client = b.largeAcks
	}
	client.Produce(ctx, &kgo.Record{Topic: topic, Value: value}, func(_ *kgo.Record, err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *bus) close() {
	b.acks.Close()
	b.pings.Close()
	if b.largeAcks != nil {
		b.largeAcks.Close()
	}
}

// encode is for values that are made of text, numbers and JSON that has been parsed.
func encode(value any) []byte {
	text, err := whisk.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
