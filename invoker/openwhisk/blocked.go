package openwhisk

import (
	"context"
	"sync/atomic"
	"time"
)

// A blocklist is the namespaces that an administrator has stopped. Controllers refuse their new calls, and invokers those
// that were queued before.
type blocklist struct {
	names atomic.Pointer[map[string]bool]
}

func (b *blocklist) has(namespace string) bool {
	names := b.names.Load()
	return names != nil && (*names)[namespace]
}

// refreshBlocked keeps the list that it has when it cannot get another.
func (n *Node) refreshBlocked(ctx context.Context) {
	asking, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var view struct{ Rows []struct{ Key string } }
	database := n.config.Database
	target := path(database.config.Subjects, "_design", "namespaceThrottlings", "_view", "blockedNamespaces") + "?reduce=false"
	if err := database.get(asking, target, &view); err != nil {
		if ctx.Err() == nil {
			n.config.Log.Error("could not list the blocked namespaces", "error", err)
		}
		return
	}
	names := map[string]bool{}
	for _, row := range view.Rows {
		names[row.Key] = true
	}
	n.blocked.names.Store(&names)
}
