package openwhisk

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxHeld bounds the activations that have been taken and are not yet answered and stored. The rest wait in Kafka.
const MaxHeld = 1024

// A quota counts things of which there may be only so many. Only one goroutine adds to it.
type quota chan struct{}

// await returns how many more there is room for, or 0 if ctx ends first.
func (q quota) await(ctx context.Context) int {
	select {
	case q <- struct{}{}:
		<-q
		return cap(q) - len(q)
	case <-ctx.Done():
		return 0
	}
}

// add counts one more until the result is called, which can be repeated.
func (q quota) add() (remove func()) {
	q <- struct{}{}
	return sync.OnceFunc(func() { <-q })
}

// underSharding is the protocol of the ShardingContainerPoolBalancer, which sends activations through the node's topic.
type underSharding struct {
	*Node
	work *work
}

func (underSharding) services(context.Context) []string { return nil }

func (underSharding) close() {}

func (n underSharding) take(taking context.Context, feed *feed) {
	w := n.work
	// A controller sends more than fits, on purpose. What stays in Kafka outlives this process.
	places, waiting := make(quota, MaxHeld), make(quota, max(1, n.config.MaxWaiting))
	for taking.Err() == nil {
		room := min(places.await(taking), waiting.await(taking))
		if room == 0 || !n.large.wait(taking) {
			return
		}
		for _, record := range feed.take(taking, room) {
			received := time.Now()
			w.runs.Add(1)
			free, placed, drop := places.add(), waiting.add(), n.large.add(len(record.Value))
			w.held.Go(func() {
				defer func() { drop(); free() }()
				m, activation := n.activate(w.running, record.Value, received, placed)
				placed()
				if w.runs.Done(); activation != nil {
					defer n.large.add(len(activation.Response.Result))()
					n.deliver(w.delivering, m, activation)
				}
			})
		}
	}
}

// announce pings each second while the node is ready. An unready node says so once and is then silent, since the
// controller of OpenWhisk 1.0 takes any ping for a good one.
func (n underSharding) announce(ctx context.Context) {
	for enabled := false; ; pause(ctx, time.Second) {
		leaving := ctx.Err() != nil
		if leaving {
			n.health.set(partMember, errDraining)
		}
		if problem := n.health.unfit(); problem == nil || enabled {
			sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
			err := n.bus.pings.ProduceSync(sending, &kgo.Record{Value: encode(ping{n.instance, problem == nil})}).FirstErr()
			cancel()
			n.health.set(partPings, errUnless(err == nil, fmt.Errorf("write to the topic %shealth (is --topic-prefix the controllers'?): %w", n.config.TopicPrefix, err)))
			if err != nil {
				n.config.Log.Error("could not ping", "error", err)
			} else if enabled != (problem == nil) {
				enabled = !enabled
				n.config.Log.Info("told the controllers", "invoker", n.instance.ID, "enabled", enabled, "why", problem)
			}
		}
		if leaving {
			return
		}
	}
}
