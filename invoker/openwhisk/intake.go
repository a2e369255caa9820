package openwhisk

import (
	"context"
	"sync"
	"time"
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

// take starts each activation of our topic. runs counts it until it has ended, and held until its outcome is delivered.
func (n *Node) take(taking, running, delivering context.Context, held, runs *sync.WaitGroup) {
	feed, err := n.bus.subscribe(func(owned bool) { n.health.set(partTopic, errUnless(owned, errNotOwner)) })
	if err != nil {
		n.config.Log.Error("could not subscribe", "error", err)
		return
	}
	defer feed.close()
	// A controller sends more than fits, on purpose. What stays in Kafka outlives this process.
	places, waiting := make(quota, MaxHeld), make(quota, max(1, n.config.MaxWaiting))
	for taking.Err() == nil {
		room := min(places.await(taking), waiting.await(taking))
		if room == 0 || !n.large.wait(taking) {
			return
		}
		for _, record := range feed.take(taking, room) {
			received := time.Now()
			runs.Add(1)
			free, placed, drop := places.add(), waiting.add(), n.large.add(len(record.Value))
			held.Go(func() {
				defer func() { drop(); free() }()
				m, activation := n.activate(running, record.Value, received, placed)
				placed()
				if runs.Done(); activation != nil {
					defer n.large.add(len(activation.Response.Result))()
					n.deliver(delivering, m, activation)
				}
			})
		}
	}
}
