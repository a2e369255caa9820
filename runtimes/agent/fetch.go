package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

var gatewayAddress = guest.AddressOf(wire.GatewayIP, wire.KafkaPort)

// fetch returns an activation's payload. Through the gateway it is the one record of the topic named by the VM's ID.
func (a *agent) fetch(m *wire.Message) ([]byte, error) {
	if m.Type == wire.Run {
		return m.Body, nil
	}
	var record []byte
	var err error
	id := string(a.id)
	// An OCI image has no kcat.
	if m.Type == wire.RunKafka || guest.OnOCI {
		record, err = fetchRecord(a.machine.kafka, id)
	} else {
		// Without -m it gives up after 5 s, which a burst on a busy host can take.
		record, err = guest.Output(fetchTimeout, "/usr/bin/kcat", "-C", "-q", "-c", "1", "-f", "%s", "-m", fmt.Sprint(fetchTimeout.Seconds()),
			"-b", fmt.Sprintf("%s:%d", wire.GatewayIP, wire.KafkaPort), "-t", id, "-p", "0", "-o", "beginning")
	}
	if err != nil {
		return nil, fmt.Errorf("fetch parameters: %w", err)
	}
	return wire.Unseal(m.Body, id, record)
}

// fetchRecord sends a single Fetch. The gateway is the only broker and its versions are known, so there is nothing to
// discover first.
func fetchRecord(conn guest.Socket, topic string) ([]byte, error) {
	if err := conn.Connect(gatewayAddress); err != nil {
		return nil, err
	}
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 4, 1, int32(fetchTimeout.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: guest.MaxRequest}},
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
	err := record.ReadFrom(batch.Records)
	return record.Value, err
}
