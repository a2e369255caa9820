package openwhisk

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// offlineAfter is how long a controller believes a ping.
	offlineAfter = 10 * time.Second
	// maxInvokers bounds the IDs that are believed.
	maxInvokers = 10_000
)

// peers follows all invokers' pings, to work out as a controller does where an action will be sent.
type peers struct {
	managedFraction, blackboxFraction float64

	mu sync.Mutex
	// count includes gaps and invokers that are down, as a controller's does.
	count  int
	lastUp map[int]time.Time
}

type ping struct {
	Name      instance `json:"name"`
	IsEnabled bool     `json:"isEnabled"`
}

func (p *peers) listen(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		for _, record := range client.PollFetches(ctx).Records() {
			if heard := (ping{IsEnabled: true}); json.Unmarshal(record.Value, &heard) == nil {
				p.hear(heard)
			}
		}
	}
}

func (p *peers) hear(heard ping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id := heard.Name.ID; id >= 0 && id < maxInvokers {
		p.count = max(p.count, id+1)
		if p.lastUp[id] = time.Now(); !heard.IsEnabled {
			delete(p.lastUp, id)
		}
	}
}

// home is the invoker that gets a namespace's calls of an action while it has room, or -1 if none is up. Blackbox
// actions have the last invokers, and others the first.
func (p *peers) home(namespace, action string, blackbox bool) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, count := 0, max(1, int(math.Ceil(float64(p.count)*p.managedFraction)))
	if blackbox {
		count = max(1, int(float64(p.count)*max(1-p.managedFraction, p.blackboxFraction)))
		first = p.count - count
	}
	hash := int(javaHash(namespace) ^ javaHash(action))
	hash = max(hash, -hash)
	steps := stepSizes(count)
	for n := range count {
		if id := first + (hash+n*steps[hash%len(steps)])%count; time.Since(p.lastUp[id]) < offlineAfter {
			return id
		}
	}
	return -1
}

// javaHash is String.hashCode, for names, which are ASCII.
func javaHash(name string) (hash int32) {
	for _, r := range name {
		hash = 31*hash + r
	}
	return hash
}

// stepSizes are the numbers up to count that share no factor with it or with each other.
func stepSizes(count int) (steps []int) {
	shareFactor := func(a, b int) bool {
		for b != 0 {
			a, b = b, a%b
		}
		return a != 1
	}
	for n := 1; n <= count; n++ {
		if !shareFactor(n, count) && !slices.ContainsFunc(steps, func(step int) bool { return shareFactor(n, step) }) {
			steps = append(steps, n)
		}
	}
	return steps
}
