package passer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"fireworks/internal/broker"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	netsetup "fireworks/netns-setup"
)

const (
	// maxRecord has room for a payload and the default parameters, at OpenWhisk's 1 MB each.
	maxRecord     = 4 << 20
	brokerTimeout = 15 * time.Second
)

// KafkaConfig says how to reach the broker.
type KafkaConfig struct {
	// Client names the brokers and how to log in.
	Client []kgo.Opt
	// Topic is this invoker's. It is created if it is missing.
	Topic       string
	Replication int16
	// Via is wire.Kafka or wire.Kcat: the client that guests use.
	Via wire.Via
}

// Kafka produces each VM's parameters to one topic, and lets that VM fetch them through a gateway in its slot.
type Kafka struct {
	config KafkaConfig
	client *kgo.Client
	route  atomic.Pointer[route]
}

// A route is what a Fetch needs to know about the topic.
type route struct {
	leader  int32
	topicID [16]byte
}

// OpenKafka connects and makes the topic, so that nothing of the sort is left for the start path.
func OpenKafka(ctx context.Context, config KafkaConfig) (*Kafka, error) {
	// Records are sealed, so they do not compress. A duplicate does no harm, as only one offset is ever read.
	client, err := broker.NewClient(append(config.Client,
		kgo.DefaultProduceTopic(config.Topic), kgo.ProducerLinger(0), kgo.DisableIdempotentWrite(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(maxRecord),
		kgo.RecordDeliveryTimeout(brokerTimeout), kgo.MetadataMinAge(100*time.Millisecond))...)
	if err != nil {
		return nil, fmt.Errorf("configure Kafka: %w", err)
	}
	k := &Kafka{config: config, client: client}
	if err := k.prepare(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("prepare the Kafka topic %s (--kafka-brokers names the brokers): %w", config.Topic, err)
	}
	return k, nil
}

func (k *Kafka) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*brokerTimeout)
	defer cancel()
	if err := broker.Ping(ctx, k.client); err != nil {
		return err
	}
	// Retention applies only to closed segments, so their age is bounded too. A record is needed for a moment, so one replica
	// will do, whatever the broker asks of other topics.
	_, err := broker.EnsureTopic(ctx, k.client, k.config.Topic, k.config.Replication, map[string]*string{
		"retention.ms": new("120000"), "segment.ms": new("60000"), "max.message.bytes": new(fmt.Sprint(maxRecord)), "min.insync.replicas": new("1"),
	})
	if err != nil {
		return fmt.Errorf("%w. Without the right to create it, have it made or use --params direct", err)
	}
	// One round trip opens the connections, and shows that we may write and read.
	record, err := k.client.ProduceSync(ctx, &kgo.Record{Key: []byte("hello")}).First()
	if err != nil {
		return err
	}
	_, err = k.fetch(ctx, "hello", record.Offset)
	return err
}

// Close ends the connections.
func (k *Kafka) Close() { k.client.Close() }

// Brokers names those that the client has learnt of.
func (k *Kafka) Brokers(ctx context.Context) (brokers []string, err error) {
	metadata, err := kadm.NewClient(k.client).BrokerMetadata(ctx)
	for _, b := range metadata.Brokers {
		brokers = append(brokers, net.JoinHostPort(b.Host, fmt.Sprint(b.Port)))
	}
	return brokers, err
}

// Pass starts producing the payload, and tells the guest to fetch it. It does not wait, so the record travels while
// the VM restores. It is for a VM's first activation only. A payload that the topic has no room for goes directly.
func (k *Kafka) Pass(slot *netsetup.Slot, vm string, payload []byte) (Delivery, error) {
	const framing = 4 << 10
	if len(payload) > maxRecord-framing {
		return Direct{}.Pass(slot, vm, payload)
	}
	key := make([]byte, wire.KeyLen)
	_, _ = rand.Read(key) // It cannot fail.
	sealed, err := wire.Seal(key, vm, payload)
	if err != nil {
		return Delivery{}, err
	}
	g := k.produce(vm, sealed)
	if err := slot.Serve(wire.GatewayIP, wire.KafkaPort, netsetup.FewClients, g.serve); err != nil {
		return Delivery{}, fmt.Errorf("open the Kafka gateway: %w", err)
	}
	var params rpc.Params = rpc.KafkaKey(key)
	if k.config.Via == wire.Kcat {
		params = rpc.KcatKey(key)
	}
	return Delivery{Params: params, MayTake: 2 * brokerTimeout, Failure: func(ctx context.Context) error {
		// A record expires only if its guest puts off asking for it.
		if _, err := g.fetch(ctx); !errors.Is(err, kerr.OffsetOutOfRange) {
			return err
		}
		return nil
	}}, nil
}

// produce returns a gateway to the new record.
func (k *Kafka) produce(vm string, value []byte) *gateway {
	stored := make(chan struct{})
	var offset int64
	var produceErr error
	k.client.Produce(context.Background(), &kgo.Record{Key: []byte(vm), Value: value}, func(r *kgo.Record, err error) {
		offset, produceErr = r.Offset, err
		close(stored)
	})
	return &gateway{vm: vm, fetch: once(func() ([]byte, error) {
		select {
		case <-stored:
		case <-time.After(brokerTimeout):
			return nil, fmt.Errorf("produce a VM's parameters: no answer within %v", brokerTimeout)
		}
		if produceErr != nil {
			return nil, fmt.Errorf("produce a VM's parameters: %w", produceErr)
		}
		return k.fetch(context.Background(), vm, offset)
	})}
}

// once fetches when it is first asked to, so that a guest costs the broker one request however many it sends.
func once(fetch func() ([]byte, error)) func(context.Context) ([]byte, error) {
	var value []byte
	var err error
	done := make(chan struct{})
	begin := sync.OnceFunc(func() { go func() { value, err = fetch(); close(done) }() })
	return func(ctx context.Context) ([]byte, error) {
		begin()
		select {
		case <-done:
			return value, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// fetch reads one record back from the broker, and tries again while the partition's leader changes.
func (k *Kafka) fetch(ctx context.Context, vm string, offset int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	for pause := time.Duration(0); ; pause = 250 * time.Millisecond {
		value, err := k.fetchOnce(ctx, vm, offset)
		if err == nil || errors.Is(err, kerr.OffsetOutOfRange) {
			return value, err
		}
		k.route.Store(nil)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("fetch a VM's parameters: %w", err)
		}
	}
}

func (k *Kafka) fetchOnce(ctx context.Context, vm string, offset int64) ([]byte, error) {
	r, err := k.findRoute(ctx)
	if err != nil {
		return nil, err
	}
	// A broker always returns one whole batch, however small the limit.
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, 1
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: k.config.Topic, TopicID: r.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition},
	}}
	// Cancelling a request closes its connection, which other VMs' fetches share.
	uncancelled, cancel := context.WithTimeout(context.WithoutCancel(ctx), brokerTimeout)
	defer cancel()
	response, err := request.RequestWith(uncancelled, k.client.Broker(int(r.leader)))
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		for _, raw := range topic.Partitions {
			parsed, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, &raw, kgo.DefaultDecompressor(), nil)
			if parsed.Err != nil {
				return nil, parsed.Err
			}
			// The batch may hold other VMs' records too.
			for _, record := range parsed.Records {
				if record.Offset == offset && string(record.Key) == vm {
					return bytes.Clone(record.Value), nil
				}
			}
		}
	}
	return nil, fmt.Errorf("the broker has no record for this VM at offset %d", offset)
}

func (k *Kafka) findRoute(ctx context.Context) (*route, error) {
	if r := k.route.Load(); r != nil {
		return r, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &k.config.Topic}}
	response, err := request.RequestWith(ctx, k.client)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, fmt.Errorf("the topic %s must exist, with one partition", k.config.Topic)
	}
	r := &route{response.Topics[0].Partitions[0].Leader, response.Topics[0].TopicID}
	k.route.Store(r)
	return r, nil
}
