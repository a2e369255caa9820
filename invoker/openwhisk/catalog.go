package openwhisk

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

const (
	// maxCachedCode bounds the sizes of the actions that are kept.
	maxCachedCode = 256 << 20
	// fetchTime lets an activation outlast a restart of the database.
	fetchTime = time.Minute
	// uploadTime is how long a controller may take over an action's attachment.
	uploadTime = 15 * time.Second
	// lately is how long after serving an action we still expect its callers.
	lately = time.Hour
)

// A catalog knows the newest revision of each action that may have VMs or snapshots here, and has those of older
// revisions removed, whether it hears of a change from the database or from an activation.
type catalog struct {
	database *Database
	executor Executor
	codeDir  string
	log      *slog.Logger
	fetches  singleflight.Group

	mu      sync.Mutex
	entries map[string]*entry
	bytes   int
}

type entry struct {
	// revision is empty until the first fetch has ended.
	revision string
	// action is nil when its code has made room for another's.
	action *storedAction
	used   time.Time
	// callers has the time of each namespace's last activation.
	callers map[string]time.Time
}

func newCatalog(database *Database, executor Executor, codeDir string, log *slog.Logger) *catalog {
	return &catalog{database: database, executor: executor, codeDir: codeDir, log: log, entries: map[string]*entry{}}
}

// reconcile removes the snapshots of actions that were changed or deleted while no invoker ran here.
func (c *catalog) reconcile(ctx context.Context) error {
	for id, made := range c.executor.Snapshotted() {
		doc, err := c.database.document(ctx, id)
		if _, gone := errors.AsType[*refusal](err); gone || err == nil && doc.Updated > made.UnixMilli() {
			c.forget(id, nil)
		} else if err != nil {
			return err
		} else {
			c.entries[id] = &entry{revision: doc.Rev, callers: map[string]time.Time{}}
		}
	}
	return nil
}

// use returns the action for a namespace's activation. As in the stock invoker, that is the named revision if it is at
// hand, and otherwise the newest.
func (c *catalog) use(ctx context.Context, id, revision, namespace string) (*storedAction, error) {
	action := c.cached(id, revision)
	if action == nil {
		fetched, err, _ := c.fetches.Do(id+" "+revision, func() (any, error) { return c.fetch(ctx, id) })
		if err != nil {
			return nil, err
		}
		action = fetched.(*storedAction)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		e.used = time.Now()
		e.callers[namespace] = e.used
	}
	return action, nil
}

func (c *catalog) cached(id, revision string) *storedAction {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil && e.revision == revision {
		return e.action
	}
	return nil
}

// fetch returns the newest revision. While it waits for code that is being uploaded, the revision before still serves.
func (c *catalog) fetch(ctx context.Context, id string) (*storedAction, error) {
	for began := time.Now(); ; {
		action, err := c.fetchOnce(ctx, id)
		if !errors.Is(err, errNoAttachment) || time.Since(began) > uploadTime || !pause(ctx, 100*time.Millisecond) {
			return action, err
		}
	}
}

func (c *catalog) fetchOnce(ctx context.Context, id string) (*storedAction, error) {
	// The entry is there before the request, so that a deletion which overtakes the answer is noticed.
	e := c.entryFor(id)
	doc, err := c.database.document(ctx, id)
	if _, gone := errors.AsType[*refusal](err); gone {
		c.dropIfEmpty(id)
	}
	if err != nil {
		return nil, err
	}
	action := c.cached(id, doc.Rev)
	if action == nil {
		action = &storedAction{revision: doc.Rev, parameters: doc.Parameters}
		if action.Action, err = c.database.action(ctx, doc, c.codeDir); err != nil {
			return nil, err
		}
		c.learn(id, e, doc.Rev, action)
	}
	return action, nil
}

func (c *catalog) entryFor(id string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[id] == nil {
		c.entries[id] = &entry{callers: map[string]time.Time{}}
	}
	return c.entries[id]
}

func (c *catalog) dropIfEmpty(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil && e.revision == "" {
		delete(c.entries, id)
	}
}

// epochOf returns the present epoch for the newest revision, and a stale one for any other.
func (c *catalog) epochOf(id, revision string) invoker.Epoch {
	epoch := c.executor.Epoch()
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e == nil || e.revision != revision {
		return snapshotter.StaleEpoch
	}
	return epoch
}

// learn notes a revision, with its action if that could be fetched.
func (c *catalog) learn(id string, e *entry, revision string, action *storedAction) {
	c.mu.Lock()
	changed := e.revision != revision && e.revision != ""
	if c.entries[id] != e || whisk.Generation(revision) < whisk.Generation(e.revision) || !changed && action == nil {
		c.mu.Unlock()
		return
	}
	e.revision, e.used = revision, time.Now()
	c.hold(e, nil)
	c.mu.Unlock()
	if changed {
		// Until this is done no activation finds the new revision at hand, so none has its VM taken for an old one.
		c.forget(id, action)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[id] == e && e.revision == revision {
		c.hold(e, action)
	}
}

// hold keeps an entry's code, and lets go of the least recently used to stay within the bound.
func (c *catalog) hold(e *entry, action *storedAction) {
	if e.action != nil {
		c.bytes -= e.action.size()
	}
	if e.action = action; action != nil {
		c.bytes += action.size()
	}
	for action != nil && c.bytes > maxCachedCode {
		oldest := e
		for _, other := range c.entries {
			if other.action != nil && other.used.Before(oldest.used) {
				oldest = other
			}
		}
		c.hold(oldest, nil)
		action = e.action
	}
}

// changed takes the database's word of a change to a document.
func (c *catalog) changed(ctx context.Context, id, revision string, deleted bool) {
	c.mu.Lock()
	e := c.entries[id]
	news := e != nil && e.revision != revision && whisk.Generation(revision) >= whisk.Generation(e.revision)
	if news && deleted {
		c.hold(e, nil)
		delete(c.entries, id)
	}
	c.mu.Unlock()
	if news && deleted {
		c.forget(id, nil)
	} else if news {
		if _, err := c.fetch(ctx, id); err != nil {
			c.learn(id, e, revision, nil)
		}
	}
}

// forgetMembers removes the snapshots of the actions in a package that has changed, since they may hold its parameters.
// It returns those actions, and none for a document that is no package.
func (c *catalog) forgetMembers(id string) []string {
	members, prefix := map[string]*storedAction{}, id+"/"
	c.mu.Lock()
	for member, e := range c.entries {
		if strings.HasPrefix(member, prefix) {
			members[member] = e.action
		}
	}
	c.mu.Unlock()
	for member, action := range members {
		c.forget(member, action)
	}
	return slices.Collect(maps.Keys(members))
}

func (c *catalog) forget(id string, successor *storedAction) {
	var next *whisk.Action
	if successor != nil {
		next = successor.Action
	}
	if err := c.executor.Forget(id, next); err != nil {
		c.log.Error("could not remove an action's snapshots", "action", id, "error", err)
	}
}

// callers lists the namespaces that this invoker has served the action to lately.
func (c *catalog) callers(id string) (namespaces []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil {
		maps.DeleteFunc(e.callers, func(_ string, last time.Time) bool { return time.Since(last) > lately })
		for namespace := range e.callers {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}
