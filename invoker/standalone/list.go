package standalone

import (
	"cmp"
	"io"
	"slices"

	"fireworks/invoker/standalone/store"
)

// listed is what orders a list. Each entity may have megabytes of parameters, so only this is read of all.
type listed struct {
	Namespace, Name string
	Updated         int64
}

func (l *listed) name() name { return name{l.Namespace, l.Name} }

// list answers with a page of the entities under a path of the caller's own, each as summarize shows it.
func list[T any](s *Server, c *call, collection store.Collection, path string, summarize func(*T) any) (reply, error) {
	return s.listPage(c, collection, func(tx store.Tx) ([]*listed, error) { return store.List[listed](tx, collection, path) },
		func(tx store.Tx, n name) (any, error) {
			doc := new(T)
			err := tx.Get(collection, n.String(), doc)
			return summarize(doc), err
		})
}

// listPage answers with a page of what find returns, the last changed first. Each entry is shown as it is being sent.
func (s *Server) listPage(c *call, collection store.Collection, find func(store.Tx) ([]*listed, error), show func(store.Tx, name) (any, error)) (reply, error) {
	var entries []*listed
	p, err := c.page(string(collection))
	if err := cmp.Or(s.store.View(func(tx store.Tx) (err error) { entries, err = find(tx); return err }), err); err != nil {
		return reply{}, err
	}
	slices.SortStableFunc(entries, func(a, b *listed) int { return cmp.Compare(b.Updated, a.Updated) })
	entries = entries[min(p.skip, len(entries)):]
	if p.count {
		return ok(map[store.Collection]int{collection: len(entries)})
	}
	entries = slices.Clone(entries[:min(p.limit, len(entries))])
	return ok(array{len(entries), func(w io.Writer, i int) error {
		var shown any
		err := s.store.View(func(tx store.Tx) (err error) { shown, err = show(tx, entries[i].name()); return err })
		if isForbidden(err) {
			return store.ErrNotFound // It has stopped being shared meanwhile, and is left out like one that was deleted.
		} else if err != nil {
			return err
		}
		return writeJSON(w, shown)
	}})
}
