package passer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"fireworks/internal/wire"
)

const (
	maxRequestBytes = 16 << 10
	maxFetchWait    = 5 * time.Second
)

// versions are the requests that a guest may send. None of these versions has tagged fields in its header.
var versions = []kmsg.ApiVersionsResponseApiKey{
	{ApiKey: kmsg.Fetch.Int16(), MinVersion: 4, MaxVersion: 11},
	{ApiKey: kmsg.ListOffsets.Int16(), MinVersion: 1, MaxVersion: 5},
	{ApiKey: kmsg.Metadata.Int16(), MinVersion: 1, MaxVersion: 8},
	{ApiKey: kmsg.ApiVersions.Int16(), MinVersion: 0, MaxVersion: 2},
	// librdkafka reads today's record format only from a broker that also offers this. The gateway hangs up on it.
	{ApiKey: kmsg.Produce.Int16(), MinVersion: 3, MaxVersion: 3},
}

// A gateway is the Kafka that one guest sees: one broker, with one topic that is named by the VM's ID and holds one
// record. The record comes from the real broker. Nothing that the guest writes is passed on to it.
type gateway struct {
	vm    string
	fetch func(context.Context) ([]byte, error)
}

func (g *gateway) serve(ctx context.Context, conn *net.TCPConn) {
	for {
		request, correlation, err := readRequest(conn)
		if err != nil {
			return
		}
		response := g.answer(ctx, request)
		if response == nil {
			return
		}
		frame := response.AppendTo(kbin.AppendInt32(make([]byte, 4), correlation))
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		if _, err := conn.Write(frame); err != nil {
			return
		}
	}
}

func readRequest(r io.Reader) (request kmsg.Request, correlation int32, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, 0, err
	}
	if size > maxRequestBytes {
		return nil, 0, fmt.Errorf("a request of %d bytes", size)
	}
	frame := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(r, frame.Src); err != nil {
		return nil, 0, err
	}
	key, version, correlation := frame.Int16(), frame.Int16(), frame.Int32()
	frame.NullableString() // the client's name
	if err := frame.Complete(); err != nil {
		return nil, 0, err
	}
	if key == kmsg.ApiVersions.Int16() {
		return &kmsg.ApiVersionsRequest{Version: version}, correlation, nil
	}
	for _, known := range versions {
		if key == known.ApiKey && version >= known.MinVersion && version <= known.MaxVersion {
			request = kmsg.RequestForKey(key)
			request.SetVersion(version)
			return request, correlation, request.ReadFrom(frame.Src)
		}
	}
	return nil, 0, errors.New("a request that guests may not send")
}

func (g *gateway) answer(ctx context.Context, request kmsg.Request) kmsg.Response {
	switch request := request.(type) {
	case *kmsg.ApiVersionsRequest:
		if request.Version < 0 || request.Version > 2 {
			return &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: versions}
		}
		return &kmsg.ApiVersionsResponse{Version: request.Version, ApiKeys: versions}
	case *kmsg.MetadataRequest:
		return g.metadata(request)
	case *kmsg.ListOffsetsRequest:
		return g.offsets(request)
	case *kmsg.FetchRequest:
		return g.records(ctx, request)
	}
	return nil
}

// refusal is the error code for a topic and partition. It is the same for another VM's topic as for none.
func (g *gateway) refusal(topic string, partition int32) int16 {
	switch {
	case topic != g.vm:
		return kerr.TopicAuthorizationFailed.Code
	case partition != 0:
		return kerr.UnknownTopicOrPartition.Code
	}
	return 0
}

func (g *gateway) metadata(request *kmsg.MetadataRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.MetadataResponse)
	response.Brokers = []kmsg.MetadataResponseBroker{{Host: wire.GatewayIP, Port: wire.KafkaPort}}
	if request.Topics == nil {
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &g.vm}}
	}
	for _, asked := range request.Topics {
		topic := kmsg.MetadataResponseTopic{Topic: asked.Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code}
		if asked.Topic != nil && *asked.Topic == g.vm {
			topic.ErrorCode = 0
			topic.Partitions = []kmsg.MetadataResponseTopicPartition{{Replicas: []int32{0}, ISR: []int32{0}}}
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (g *gateway) offsets(request *kmsg.ListOffsetsRequest) kmsg.Response {
	const latest = -1
	response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
	for _, asked := range request.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			partition := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: g.refusal(asked.Topic, p.Partition), Timestamp: -1}
			if p.Timestamp == latest {
				partition.Offset = 1
			}
			topic.Partitions = append(topic.Partitions, partition)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (g *gateway) records(ctx context.Context, request *kmsg.FetchRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.FetchResponse)
	// One request gets the record once, however often it names the partition.
	fetched, idle := false, true
	for _, asked := range request.Topics {
		topic := kmsg.FetchResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			partition := kmsg.NewFetchResponseTopicPartition()
			partition.Partition, partition.ErrorCode = p.Partition, g.refusal(asked.Topic, p.Partition)
			partition.HighWatermark, partition.LastStableOffset, partition.RecordBatches = 1, 1, []byte{}
			if partition.ErrorCode == 0 && p.FetchOffset == 0 && !fetched {
				fetched = true
				if value, err := g.fetch(ctx); err != nil {
					partition.ErrorCode = kerr.KafkaStorageError.Code
				} else {
					partition.RecordBatches = batchOf([]byte(g.vm), value)
				}
			}
			idle = idle && !fetched && partition.ErrorCode == 0
			topic.Partitions = append(topic.Partitions, partition)
		}
		response.Topics = append(response.Topics, topic)
	}
	// A consumer at the end of the topic would otherwise spin.
	if idle {
		select {
		case <-time.After(min(time.Duration(request.MaxWaitMillis)*time.Millisecond, maxFetchWait)):
		case <-ctx.Done():
		}
	}
	return response
}

// batchOf encodes one record at offset 0.
func batchOf(key, value []byte) []byte {
	const lengthEnd, crcAt, crcEnd = 12, 17, 21
	record := kmsg.Record{Key: key, Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // less the byte that a length of zero takes
	batch := kmsg.RecordBatch{Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil)}
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthEnd-4:], uint32(len(encoded)-lengthEnd))
	binary.BigEndian.PutUint32(encoded[crcAt:], crc32.Checksum(encoded[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
