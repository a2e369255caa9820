package openwhisk

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// maxCachedParameters bounds the packages' parameters kept in memory. Each package counts with packageBytes besides.
const maxCachedParameters, packageBytes = 64 << 20, 1 << 10

// defaults are what a controller merges into each call of an action: its own parameters, over those of the binding that it
// is called through, over its package's. A message cannot tell them, since it has the caller's parameters mixed in.
func (n *Node) defaults(ctx context.Context, action *storedAction, binding string) (whisk.KeyValues, error) {
	var layers []parameters
	for _, id := range []string{action.Path, binding} {
		if strings.Contains(id, "/") {
			inherited, err := n.packages.parameters(ctx, id, action.Action)
			if err != nil {
				return nil, err
			}
			layers = append(layers, inherited)
		}
	}
	var all []whisk.KeyValues
	for _, layer := range append(layers, action.parameters) {
		params, err := layer.open(n.config.Keys)
		if err != nil {
			return nil, err
		}
		all = append(all, params)
	}
	return whisk.Merge(all...), nil
}

// packages keeps the parameters of packages and bindings until the database announces a change.
type packages struct {
	database *Database

	mu      sync.Mutex
	entries map[string]*packageEntry
	bytes   int
}

type packageEntry struct {
	fetch func() (parameters, error)
	bytes int
	// warmed has the actions whose warm-ups have been given these parameters.
	warmed map[string]bool
}

func (p *packages) parameters(ctx context.Context, id string, user *whisk.Action) (parameters, error) {
	p.mu.Lock()
	e := p.entries[id]
	if e == nil {
		if p.bytes > maxCachedParameters {
			clear(p.entries)
			p.bytes = 0
		}
		// The entry is there before the request, so a change that overtakes the answer removes it too.
		e = &packageEntry{warmed: map[string]bool{}}
		e.fetch = sync.OnceValues(func() (parameters, error) { return p.fetch(ctx, id, e) })
		p.entries[id] = e
	}
	if invoker.WarmsUp(user.Annotations) {
		e.warmed[user.FullName()] = true
	}
	p.mu.Unlock()
	return e.fetch()
}

func (p *packages) fetch(ctx context.Context, id string, e *packageEntry) (params parameters, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	doc, err := p.database.document(ctx, id)
	if err == nil {
		params = doc.Parameters
	} else if errors.Is(err, errDeleted) {
		err = nil // A call that was sent before the deletion still runs.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries[id] == e && err != nil {
		delete(p.entries, id)
	} else if p.entries[id] == e {
		e.bytes = packageBytes + params.size()
		p.bytes += e.bytes
	}
	return params, err
}

// changed takes the database's word of a change to a document, and returns the actions that may now need other snapshots.
func (p *packages) changed(id string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[id]
	if e == nil {
		return nil
	}
	delete(p.entries, id)
	p.bytes -= e.bytes
	return slices.Collect(maps.Keys(e.warmed))
}
