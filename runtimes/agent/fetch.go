package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"fireworks/internal/wire"
)

// fetch returns an activation's payload. Through the gateway it is the one record of the topic named by the VM's ID.
func (a *agent) fetch(m *wire.Message) ([]byte, error) {
	var record []byte
	var err error
	switch m.Via {
	case wire.Kafka:
		record, err = fetchRecord(a.id)
	case wire.Kcat:
		record, err = a.children.output(fetchTimeout, "/usr/bin/kcat", "-C", "-q", "-c", "1", "-f", "%s",
			"-b", fmt.Sprintf("%s:%d", wire.GatewayIP, wire.KafkaPort), "-t", a.id, "-p", "0", "-o", "beginning")
	default:
		return m.Body, nil
	}
	if err != nil {
		return nil, fmt.Errorf("fetch parameters with %s: %w", m.Via, err)
	}
	return wire.Unseal(m.Key, a.id, record)
}

// fetchRecord sends a single Fetch. The gateway is the only broker and its versions are known, so there is nothing to
// discover first.
func fetchRecord(topic string) ([]byte, error) {
	conn, err := dial(wire.GatewayIP, wire.KafkaPort)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 4, 1, int32(fetchTimeout.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: maxRequest}},
	}}
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)); err != nil {
		return nil, err
	}
	var header [8]byte // size, then correlation ID
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	response := kmsg.FetchResponse{Version: request.Version}
	if err := response.ReadFrom(body); err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.New("the answer is not for one partition")
	}
	partition := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
		return nil, err
	}
	var batch kmsg.RecordBatch
	var record kmsg.Record
	if err := batch.ReadFrom(partition.RecordBatches); err != nil {
		return nil, err
	}
	err = record.ReadFrom(batch.Records)
	return record.Value, err
}
