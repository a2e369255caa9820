package passer

import (
	"bytes"
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzAGuestGetsItsOwnRecordOnceAndLearnsOfNoOtherTopic(f *testing.F) {
	const vm, sealed = "mine", "the sealed record"
	both := []kmsg.FetchRequestTopicPartition{{}, {Partition: 1}, {FetchOffset: 1}}
	for _, request := range []kmsg.Request{
		&kmsg.ApiVersionsRequest{}, &kmsg.ApiVersionsRequest{Version: 3}, &kmsg.ProduceRequest{Version: 3}, &kmsg.MetadataRequest{Version: 1},
		&kmsg.MetadataRequest{Version: 8, Topics: []kmsg.MetadataRequestTopic{{Topic: new(vm)}, {Topic: new("other")}}},
		&kmsg.ListOffsetsRequest{Version: 5, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "other", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1}}}}},
		&kmsg.FetchRequest{Version: 4, MaxWaitMillis: 1 << 30},
		&kmsg.FetchRequest{Version: 11, Topics: []kmsg.FetchRequestTopic{{Topic: "other", Partitions: both}, {Topic: vm, Partitions: both}, {Topic: vm, Partitions: both}}},
	} {
		f.Add(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1))
	}
	f.Add(bytes.Repeat([]byte{0x7f}, 2*maxRequestBytes))
	// This cuts short the wait of a consumer at the topic's end.
	ended, cancel := context.WithCancel(f.Context())
	cancel()
	f.Fuzz(func(t *testing.T, sent []byte) {
		r := bytes.NewReader(sent)
		request, _, err := readRequest(r)
		if taken := len(sent) - r.Len(); taken > 4+maxRequestBytes {
			t.Fatalf("took %d bytes", taken)
		} else if err != nil {
			return
		}
		fetches, records := 0, 0
		g := &gateway{vm: vm, fetch: func(context.Context) ([]byte, error) { fetches++; return []byte(sealed), nil }}
		response := g.answer(ended, request)
		if response == nil {
			return
		}
		// What counts is what a client would decode.
		encoded, decoded := response.AppendTo(nil), kmsg.ResponseForKey(request.Key())
		decoded.SetVersion(response.GetVersion())
		if err := decoded.ReadFrom(encoded); err != nil || len(encoded) > 256+8*len(sent) {
			t.Fatalf("%d bytes got %d, %v", len(sent), len(encoded), err)
		}
		granted := func(topic string, code int16, batches []byte) {
			if (code == 0 || len(batches) > 0) && topic != vm {
				t.Errorf("the topic %q was not refused", topic)
			}
			records += bytes.Count(batches, []byte(sealed))
		}
		switch decoded := decoded.(type) {
		case *kmsg.MetadataResponse:
			for _, topic := range decoded.Topics {
				granted(*topic.Topic, topic.ErrorCode, nil)
			}
		case *kmsg.ListOffsetsResponse:
			for _, topic := range decoded.Topics {
				for _, p := range topic.Partitions {
					granted(topic.Topic, p.ErrorCode, nil)
				}
			}
		case *kmsg.FetchResponse:
			for _, topic := range decoded.Topics {
				for _, p := range topic.Partitions {
					granted(topic.Topic, p.ErrorCode, p.RecordBatches)
				}
			}
		}
		if fetches > 1 || records != fetches {
			t.Errorf("%d fetches gave %d records", fetches, records)
		}
	})
}
