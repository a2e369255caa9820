package openwhisk

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"fireworks/internal/kinds"
	"fireworks/invoker"
)

// A sequence is a place in a database's changes.
type sequence = json.RawMessage

func (d *Database) present(ctx context.Context) (sequence, error) {
	var info struct {
		UpdateSeq sequence `json:"update_seq"`
	}
	err := d.get(ctx, path(d.config.Actions), &info)
	return info.UpdateSeq, err
}

// followChanges tells the catalog of each change, and queues the actions whose snapshots are worth making here.
func (n *Node) followChanges(ctx context.Context, since sequence) {
	database := n.config.Database
	for ctx.Err() == nil {
		var changes struct {
			Results []struct {
				ID      string
				Deleted bool
				Changes []struct{ Rev string }
			}
			LastSeq sequence `json:"last_seq"`
		}
		query := "/_changes?feed=longpoll&timeout=30000&limit=500&since=" + url.QueryEscape(strings.Trim(string(since), `"`))
		if err := database.get(ctx, path(database.config.Actions)+query, &changes); err != nil {
			// watchDatabase reports an outage.
			pause(ctx, time.Second)
			continue
		}
		for _, change := range changes.Results {
			if len(change.Changes) > 0 && strings.Contains(change.ID, "/") && !strings.HasPrefix(change.ID, "_") {
				n.changed(ctx, change.ID, change.Changes[0].Rev, change.Deleted)
			}
		}
		since = changes.LastSeq
	}
}

func (n *Node) changed(ctx context.Context, id, revision string, deleted bool) {
	warmed := n.packages.changed(id)
	members := n.catalog.forgetMembers(id)
	n.catalog.changed(ctx, id, revision, deleted)
	for _, action := range slices.Concat(warmed, members, []string{id}) {
		if !deleted && (n.expects(action, false) || n.expects(action, true)) {
			n.deployed.add(action)
		}
	}
}

// expectedCallers lists the namespaces whose calls of an action will probably come here.
func (n *Node) expectedCallers(id string, blackbox bool) []string {
	namespaces := n.catalog.callers(id)
	if owner, _, _ := strings.Cut(id, "/"); !slices.Contains(namespaces, owner) && n.isHome(owner, id, blackbox) {
		namespaces = append(namespaces, owner)
	}
	return namespaces
}

// isHome reports whether a namespace's first call of an action will probably come here. The FPC scheduler chooses at random,
// so there it may come to any invoker that serves the namespace.
func (n *Node) isHome(namespace, id string, blackbox bool) bool {
	if fpc := n.config.FPC; fpc != nil {
		return len(fpc.DedicatedNamespaces) == 0 || slices.Contains(fpc.DedicatedNamespaces, namespace)
	}
	return n.peers.home(namespace, id, blackbox) == n.instance.ID
}

func (n *Node) expects(id string, blackbox bool) bool {
	return len(n.expectedCallers(id, blackbox)) > 0
}

// balancedAsBlackbox is false for a blackbox action on one of the manifest's images, as it is in a controller.
func (n *Node) balancedAsBlackbox(name, image string) bool {
	if name != kinds.Blackbox {
		return false
	}
	kind, _ := n.config.Kinds.ResolveAction(name, image) // The action's callers hear of an error.
	return kind.UsersOwn
}

// anticipate makes the snapshots of deployed actions, one at a time. One whose image is slow to come lets the others pass.
func (n *Node) anticipate(ctx context.Context) {
	var pulls sync.WaitGroup
	defer pulls.Wait()
	for id := n.deployed.next(ctx); id != ""; id = n.deployed.next(ctx) {
		err := n.anticipateOne(ctx, id)
		if pulling, ok := errors.AsType[*invoker.Pulling](err); ok {
			pulls.Go(func() {
				if pulling.Await(ctx) == nil {
					n.deployed.add(id)
				}
			})
			continue
		}
		_, refused := errors.AsType[*refusal](err)
		// The action's own faults are for its callers, and may quote its parameters.
		if _, faulty := errors.AsType[*invoker.CodeError](err); err != nil && !refused && !faulty && !errors.Is(err, context.Canceled) && ctx.Err() == nil {
			n.config.Log.Error("could not make a snapshot at deploy time", "action", id, "error", err)
		}
	}
}

func (n *Node) anticipateOne(ctx context.Context, id string) error {
	// Where the kind decides whether calls will come, it is read before any code is.
	if n.expects(id, false) != n.expects(id, true) {
		if doc, err := n.config.Database.document(ctx, id); err != nil || !n.expects(id, n.balancedAsBlackbox(doc.Exec.Kind, doc.Exec.Image)) {
			return err
		}
	}
	action, err := n.catalog.fetch(ctx, id)
	if err != nil {
		return err
	}
	// The epoch is from before the package is read, so that a change to the package outdates it.
	epoch := n.catalog.epochOf(id, action.revision)
	params, err := n.defaults(ctx, action, "")
	for _, namespace := range n.expectedCallers(id, n.balancedAsBlackbox(action.Kind, action.Image)) {
		if err == nil && !n.blocked.has(namespace) {
			err = n.config.Executor.Anticipate(ctx, invoker.Request{
				Action: action.Action, Namespace: namespace, Params: params.Object(), InitArgs: params.InitKeys(), Defaults: params,
				Epoch: epoch,
			})
		}
	}
	return err
}

// A backlog is a queue that holds each ID once.
type backlog struct {
	mu    sync.Mutex
	ids   []string
	added chan struct{}
}

func (b *backlog) add(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.ids, id) {
		b.ids = append(b.ids, id)
	}
	nudge(b.added)
}

// next returns nothing once ctx has ended.
func (b *backlog) next(ctx context.Context) (id string) {
	for ctx.Err() == nil {
		b.mu.Lock()
		if len(b.ids) > 0 {
			id, b.ids = b.ids[0], b.ids[1:]
		}
		b.mu.Unlock()
		if id != "" {
			return id
		}
		select {
		case <-b.added:
		case <-ctx.Done():
		}
	}
	return ""
}

// nudge wakes whoever waits on a channel with room for one.
func nudge(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
