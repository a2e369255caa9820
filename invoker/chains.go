package invoker

import (
	"cmp"
	"slices"
	"sync"
)

const (
	// maxLeaders and maxSequences bound what is remembered. Beyond them, any entry makes way.
	maxLeaders, maxSequences = 2048, 2048
	maxFollowers             = 8
	// A follower is forgotten when its leader has run this often without it.
	forgetAfterRuns = 16
	// maxExpected bounds the walk through the followers of followers.
	maxExpected = 32
)

// chains learns which actions follow which, within one calling namespace. An action follows its leader if the leader has
// called it, or if it was the next step of a sequence that a controller runs. A wrong guess only costs a standby.
type chains struct {
	mu sync.Mutex
	// running has each namespace's activations, oldest first.
	running map[string][]*runner
	// leaders go by their key, and lastSteps has the key of each sequence's latest step.
	leaders   map[string]*leader
	lastSteps map[string]string
}

type runner struct {
	key, transaction string
	callsAPI         func() bool
}

type leader struct {
	runs      int
	followers []follower
}

type follower struct {
	*job
	// seenAt is the leader's count of runs when it last followed.
	seenAt int
}

func newChains() chains {
	return chains{running: map[string][]*runner{}, leaders: map[string]*leader{}, lastSteps: map[string]string{}}
}

func putWithin[V any](most int, entries map[string]V, key string, value V) {
	for other := range entries {
		if len(entries) < most {
			break
		}
		delete(entries, other)
	}
	entries[key] = value
}

// runs makes an activation a possible caller of others, until the result is called.
func (c *chains) runs(j *job, v *vm) (ended func()) {
	r := &runner{j.key, j.TransactionID, v.CallsAPI}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[j.Namespace] = append(c.running[j.Namespace], r)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.running[j.Namespace] = slices.DeleteFunc(c.running[j.Namespace], func(other *runner) bool { return other == r }); len(c.running[j.Namespace]) == 0 {
			delete(c.running, j.Namespace)
		}
	}
}

// arrives notes what an activation follows, if anything.
func (c *chains) arrives(j *job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if own, ok := c.leaders[j.key]; ok {
		own.runs++
		own.followers = slices.DeleteFunc(own.followers, func(f follower) bool { return own.runs-f.seenAt > forgetAfterRuns })
	}
	before, isLaterStep := c.lastSteps[j.Cause]
	if j.Cause != "" {
		putWithin(maxSequences, c.lastSteps, j.Cause, j.key)
	}
	if !isLaterStep {
		c.link(c.callerOf(j), j)
	} else if j.Later == nil {
		c.link(before, j)
	}
}

// callerOf returns a key, or nothing. OpenWhisk's client library passes the transaction on. Any other caller shows only by
// its connection to the API host. Of several, the one that began last is the innermost.
func (c *chains) callerOf(j *job) (key string) {
	best := 0
	for _, r := range c.running[j.Namespace] {
		signs := 0
		if r.transaction != "" && r.transaction == j.TransactionID {
			signs += 2
		}
		if r.callsAPI() {
			signs++
		}
		if signs > 0 && signs >= best {
			key, best = r.key, signs
		}
	}
	return key
}

func (c *chains) link(leaderKey string, j *job) {
	if leaderKey == "" || leaderKey == j.key {
		return
	}
	l, ok := c.leaders[leaderKey]
	if !ok {
		l = &leader{}
		putWithin(maxLeaders, c.leaders, leaderKey, l)
	}
	seen := follower{j.forStandby(), l.runs}
	if at := slices.IndexFunc(l.followers, func(f follower) bool { return f.key == j.key }); at >= 0 {
		l.followers[at] = seen
	} else if len(l.followers) < maxFollowers {
		l.followers = append(l.followers, seen)
	}
}

// followers returns those of a job and theirs, the nearest first, and of equals those that followed last.
func (c *chains) followers(j *job) []*job {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := []*job{j}
	for at := 0; at < len(found) && len(found) <= maxExpected; at++ {
		l, ok := c.leaders[found[at].key]
		if !ok {
			continue
		}
		for _, f := range slices.SortedStableFunc(slices.Values(l.followers), func(a, b follower) int { return cmp.Compare(b.seenAt, a.seenAt) }) {
			if !slices.ContainsFunc(found, func(other *job) bool { return other.key == f.key }) {
				found = append(found, f.job)
			}
		}
	}
	return found[1:]
}

// forget drops an action that has been changed, since a follower holds its init parameters.
func (c *chains) forget(action string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.leaders {
		l.followers = slices.DeleteFunc(l.followers, func(f follower) bool { return f.spec.Action == action })
	}
}
