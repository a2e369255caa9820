package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// EnsureTopic creates a topic with one partition, unless it exists. It looks first, because a broker refuses a client without
// the right to create topics even if the topic is there.
func EnsureTopic(ctx context.Context, client *kgo.Client, name string, replication int16, settings map[string]*string) (existed bool, err error) {
	admin := kadm.NewClient(client)
	if topics, err := admin.ListTopics(ctx, name); err == nil && topics.Has(name) {
		return true, nil
	}
	_, err = admin.CreateTopic(ctx, 1, replication, settings, name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return true, nil
	}
	return false, err
}
