package passer

import (
	"bytes"
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAFetchGetsTheVMsOwnRecordOnceAndNoOther(t *testing.T) {
	fetches := 0
	g := &gateway{vm: "mine", fetch: func(context.Context) ([]byte, error) { fetches++; return []byte("sealed"), nil }}
	request := &kmsg.FetchRequest{Version: 11}
	for _, topic := range []string{"other", "mine", "mine"} {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{}}})
	}
	read, _, err := readRequest(bytes.NewReader(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)))
	if err != nil {
		t.Fatal(err)
	}
	topics := g.answer(t.Context(), read).(*kmsg.FetchResponse).Topics
	if other := topics[0].Partitions[0]; other.ErrorCode != kerr.TopicAuthorizationFailed.Code || len(other.RecordBatches) > 0 {
		t.Errorf("another VM's topic gave %+v", other)
	}
	// This checks the batch's length and CRC too.
	own, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &topics[1].Partitions[0], kgo.DefaultDecompressor(), nil)
	if own.Err != nil || len(own.Records) != 1 || string(own.Records[0].Value) != "sealed" || fetches != 1 {
		t.Errorf("its own gave %+v after %d fetches", own, fetches)
	}
}

func TestOtherRequestsGetNoAnswer(t *testing.T) {
	for _, request := range []kmsg.Request{
		&kmsg.ProduceRequest{Version: 3}, &kmsg.CreateTopicsRequest{}, &kmsg.DeleteTopicsRequest{}, &kmsg.FetchRequest{Version: 13},
		&kmsg.MetadataRequest{Version: 1, Topics: make([]kmsg.MetadataRequestTopic, maxRequestBytes)},
	} {
		read, _, err := readRequest(bytes.NewReader(kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)))
		if err == nil && (&gateway{}).answer(t.Context(), read) != nil {
			t.Errorf("%T was answered", request)
		}
	}
}

func TestAGuestCostsTheBrokerOneFetchHoweverOftenItAsks(t *testing.T) {
	fetches, answer := 0, make(chan []byte, 1)
	fetch := once(func() ([]byte, error) { fetches++; return <-answer, nil })
	gone, leave := context.WithCancel(t.Context())
	leave()
	if _, err := fetch(gone); err == nil {
		t.Error("a guest that has gone was waited for")
	}
	answer <- []byte("sealed")
	for range 3 {
		if value, err := fetch(t.Context()); string(value) != "sealed" || fetches != 1 {
			t.Errorf("%q and %v after %d fetches", value, err, fetches)
		}
	}
}
