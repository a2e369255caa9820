package openwhisk

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"fireworks/internal/whisk"
)

// A feed hands out each message of our topic at most once, across restarts too: its offset is committed first. The
// consumer group is the stock invoker's, and keeps two processes with one ID from both reading.
type feed struct {
	client *kgo.Client
	log    *slog.Logger
	// mark is on this process's commits, and takenByOthers is the highest committed offset seen without it.
	mark          string
	takenByOthers atomic.Int64
	owned         atomic.Bool
	// late is the last batch that was committed only after rejoining the group, which makes the broker send it again.
	late []*kgo.Record
}

// subscribe tells onOwned whenever the topic's one partition becomes ours, or stops being so.
func (b *bus) subscribe(onOwned func(bool)) (f *feed, err error) {
	f = &feed{log: b.config.Log, mark: whisk.NewID()}
	own := func(owned bool) { f.owned.Store(owned); onOwned(owned) }
	lose := func(context.Context, *kgo.Client, map[string][]int32) { own(false) }
	f.client, err = b.client(
		kgo.ConsumerGroup(b.topic), kgo.ConsumeTopics(b.topic), kgo.Balancers(kgo.RangeBalancer()),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(10*time.Second), kgo.HeartbeatInterval(time.Second),
		kgo.OnPartitionsRevoked(lose), kgo.OnPartitionsLost(lose),
		kgo.OnOffsetsFetched(func(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
			for _, topic := range response.Topics {
				for _, partition := range topic.Partitions {
					if partition.Metadata == nil || *partition.Metadata != f.mark {
						f.takenByOthers.Store(partition.Offset)
					}
					own(true)
				}
			}
			return nil
		}))
	return f, err
}

// take waits for messages, and returns those that are now ours alone to run.
func (f *feed) take(ctx context.Context, most int) []*kgo.Record {
	fetches := f.client.PollRecords(ctx, most)
	defer f.client.AllowRebalance()
	fetches.EachError(func(_ string, _ int32, err error) {
		if !errors.Is(err, context.Canceled) {
			f.log.Warn("could not read activations", "error", err)
		}
	})
	records := slices.DeleteFunc(fetches.Records(), func(r *kgo.Record) bool {
		return slices.ContainsFunc(f.late, func(old *kgo.Record) bool { return old.Offset == r.Offset && old.Timestamp.Equal(r.Timestamp) })
	})
	if len(records) == 0 {
		return nil
	}
	// A commit that fails may still have been stored, so the batch is held until one succeeds.
	err := f.commit(ctx, records)
	if err != nil {
		f.log.Warn("holding activations until Kafka takes their offset", "count", len(records), "error", err)
		f.client.AllowRebalance()
	}
	for leaveBy := time.Now().Add(deliveryTime); err != nil; {
		if time.Sleep(250 * time.Millisecond); ctx.Err() == nil {
			leaveBy = time.Now().Add(deliveryTime)
		} else if time.Now().After(leaveBy) {
			f.log.Error("left without knowing whether Kafka took an offset", "count", len(records), "error", err)
			return nil
		}
		if f.owned.Load() {
			records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset < f.takenByOthers.Load() })
			f.late, err = records, f.commit(ctx, records)
		}
	}
	return records
}

func (f *feed) commit(ctx context.Context, records []*kgo.Record) error {
	// It is not cut short by our leaving, which would leave it unknown whose the messages are.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return f.client.CommitRecords(kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].Metadata = &f.mark
			}
		}
		return nil
	}), records...)
}

func (f *feed) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = f.client.LeaveGroupContext(ctx) // Without it, the next owner waits for our session to end.
	f.client.Close()
}
