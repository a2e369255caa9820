package standalone

import (
	"errors"
	"net/http"

	"fireworks/invoker/standalone/catalog"
	"fireworks/invoker/standalone/store"
)

// forbidden has the same words whether or not the thing exists.
func forbidden(what string) error {
	return refuse(http.StatusForbidden, "The supplied authentication is not authorized to access '%s'.", what)
}

func isForbidden(err error) bool {
	refused, is := errors.AsType[*refusal](err)
	return is && refused.status == http.StatusForbidden
}

// isShared reports whether other namespaces may read the package and call its actions. A binding is never shared.
func (doc *packageDoc) isShared() bool { return doc.Publish && !doc.isBinding() }

// openPackage returns a package or a binding that the calling namespace may read. It is the only way into another
// namespace.
//
// A namespace may be called whisk.system. What it stores under the name of a built-in package is for itself alone, so
// that it loses nothing and cannot take over the others' feeds.
func openPackage(tx store.Tx, caller string, n name) (*packageDoc, error) {
	var doc packageDoc
	err := tx.Get(store.Packages, n.String(), &doc)
	own := n.Path == caller
	if builtin := builtinPackage(n); builtin != nil && (!own || errors.Is(err, store.ErrNotFound)) {
		return builtin, nil
	}
	switch {
	case own || err == nil && doc.isShared():
		return &doc, err
	case err != nil && !missing(err):
		return nil, err
	case n.Path == systemNamespace:
		return nil, lacking("shared package /" + n.String() + ": those built in are " + catalog.Names())
	}
	return nil, forbidden(n.String())
}

// checkComponents refuses a sequence before its first step if the caller may not run them all. Other faults are left to
// the step that meets them.
func (s *Server) checkComponents(caller string, components []string) error {
	return s.store.View(func(tx store.Tx) error {
		for _, component := range components {
			if n, err := parseName(component); err != nil {
				return err
			} else if _, err := resolveHome(tx, caller, n); isForbidden(err) {
				return err
			}
		}
		return nil
	})
}

// listSharedPackages lists another namespace's. One that does not exist shares none.
func (s *Server) listSharedPackages(c *call, owner string) (reply, error) {
	return s.listPage(c, store.Packages, func(tx store.Tx) (shared []*listed, err error) {
		type entry struct {
			listed
			Publish bool
			Binding binding
		}
		stored, err := store.List[entry](tx, store.Packages, owner)
		for _, e := range stored {
			if e.Publish && e.Binding == (binding{}) && builtinPackage(e.name()) == nil {
				shared = append(shared, &e.listed)
			}
		}
		if owner == systemNamespace {
			for _, p := range catalog.Packages {
				shared = append(shared, &listed{owner, p.Name, builtinsUpdated})
			}
		}
		return shared, err
	}, func(tx store.Tx, n name) (any, error) {
		doc, err := openPackage(tx, c.namespace, n)
		if err != nil {
			return nil, err
		}
		return doc.summary(), nil
	})
}
