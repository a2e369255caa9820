package openwhisk

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/internal/broker"
	"fireworks/internal/whisk"
)

// Discovered is what the controllers' topics show of their settings.
type Discovered struct {
	// MaxPayload is in bytes.
	MaxPayload int
	// EventsTopic has the cluster's prefix where Ansible has set the cluster up, and none where the Helm chart has.
	EventsTopic string
}

// Discover returns OpenWhisk's defaults for what it cannot find out, also with an error.
func Discover(ctx context.Context, kafka []kgo.Opt, prefix string) (found Discovered, err error) {
	found = Discovered{MaxPayload: whisk.MaxPayload, EventsTopic: "events"}
	client, err := broker.NewClient(kafka...)
	if err != nil {
		return found, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := broker.Ping(ctx, client); err != nil {
		return found, err
	}
	admin := kadm.NewClient(client)
	topics, listErr := admin.ListTopics(ctx, prefix+"events")
	if topics.Has(prefix + "events") {
		found.EventsTopic = prefix + "events"
	}
	described, err := admin.DescribeTopicConfigs(ctx, prefix+"completed0")
	for _, topic := range described {
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = topic.Err
		}
		for _, setting := range topic.Configs {
			if setting.Key == "max.message.bytes" {
				found.MaxPayload = payloadFor(setting.MaybeValue())
			}
		}
	}
	return found, errors.Join(listErr, err)
}

// payloadFor takes the cap on a controller's topic, which is its limit on payloads and a fixed amount more. A cap that does not
// leave whole kilobytes is an administrator's, and says nothing about payloads.
func payloadFor(largest string) int {
	bytes, _ := strconv.Atoi(largest)
	if payload := bytes - (maxBatch - whisk.MaxPayload); payload > whisk.MaxPayload && payload%1024 == 0 {
		return min(payload, whisk.HighestMaxPayload)
	}
	return whisk.MaxPayload
}
