package standalone

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/catalog"
	"fireworks/invoker/standalone/store"
)

// defaultPackage stands for no package in a web action's URL.
const defaultPackage = "default"

// A binding names the package that another one stands for. It is empty for an ordinary package.
type binding struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

func (b binding) name() name { return name{b.Namespace, b.Name} }

type packageDoc struct {
	entity
	Binding    binding         `json:"binding"`
	Parameters whisk.KeyValues `json:"parameters"`

	// builtin is set for a package that is not in the database.
	builtin *catalog.Package
}

func (doc *packageDoc) isBinding() bool { return doc.Binding != binding{} }

func (doc *packageDoc) summary() any {
	summary := struct {
		entity
		Binding any `json:"binding"`
	}{doc.entity, false}
	if doc.isBinding() {
		summary.Binding = doc.Binding
	}
	return summary
}

func (s *Server) listPackages(c *call) (reply, error) {
	if owner := c.owner(); owner != c.namespace {
		return s.listSharedPackages(c, owner)
	}
	return list(s, c, store.Packages, c.namespace, (*packageDoc).summary)
}

// viewPackage reads the package that a name leads to, and the actions in it.
func (c *call) viewPackage(tx store.Tx, pkg string) (*home, []*entity, error) {
	if err := checkName(pkg); err != nil {
		return nil, nil, err
	}
	h, err := resolvePackage(tx, c.namespace, name{c.owner(), pkg})
	if err != nil {
		return nil, nil, err
	}
	members, err := h.source.members(tx)
	return h, members, err
}

func (s *Server) getPackage(c *call) (reply, error) {
	type member struct {
		Name        string          `json:"name"`
		Version     string          `json:"version"`
		Annotations whisk.KeyValues `json:"annotations"`
	}
	shown := struct {
		*packageDoc
		Actions []member `json:"actions"`
		Feeds   []member `json:"feeds"`
	}{nil, []member{}, []member{}}
	err := s.store.View(func(tx store.Tx) error {
		h, members, err := c.viewPackage(tx, c.request.PathValue("name"))
		if err != nil {
			return err
		}
		shown.packageDoc = h.packageDoc
		for _, e := range members {
			group := &shown.Actions
			if e.Annotations.Get("feed") != nil {
				group = &shown.Feeds
			}
			*group = append(*group, member{e.Name, e.Version, e.Annotations})
		}
		return nil
	})
	return reply{http.StatusOK, shown}, err
}

func (s *Server) listPackageActions(c *call) (reply, error) {
	return s.listPage(c, store.Actions, func(tx store.Tx) (entries []*listed, err error) {
		_, members, err := c.viewPackage(tx, c.request.PathValue("package"))
		for _, e := range members {
			entries = append(entries, &listed{e.Namespace, e.Name, e.Updated})
		}
		return entries, err
	}, func(tx store.Tx, n name) (any, error) {
		t, err := resolveAction(tx, c.namespace, n)
		if err != nil {
			return nil, err
		}
		return t.summary(), nil
	})
}

func (s *Server) putPackage(c *call) (reply, error) {
	var ch struct {
		change
		Binding binding
	}
	if err := c.readChange(c.receiveChange, &ch); err != nil {
		return reply{}, err
	}
	if ch.target.Name == defaultPackage {
		return reply{}, badRequest("Package name '%s' is reserved.", defaultPackage)
	}
	var doc packageDoc
	var outdated []*entity
	if err := s.store.Update(func(tx store.Tx) error {
		created, err := s.revise(tx, store.Packages, &ch.change, &doc)
		if err != nil {
			return err
		}
		before := doc
		if ch.Binding != (binding{}) {
			if !created && !doc.isBinding() {
				return refuse(http.StatusConflict, "Resource is a package and cannot be converted into a binding.")
			}
			if doc.Binding, err = c.bind(tx, ch.Binding); err != nil {
				return err
			}
		}
		doc.Parameters = given(ch.Parameters, doc.Parameters)
		doc.Annotations = without(given(ch.Annotations, doc.Annotations), "binding")
		if doc.isBinding() {
			doc.Annotations = doc.Annotations.With("binding", doc.Binding)
		}
		if !created {
			outdated, err = before.outdatedBy(tx, &doc)
		}
		return cmp.Or(err, tx.Put(store.Packages, ch.target.String(), doc))
	}); err != nil {
		return reply{}, err
	}
	for _, action := range outdated {
		s.redeploy(c.user, action.name())
	}
	return ok(doc)
}

// outdatedBy lists the actions whose snapshots may hold parameters that the package or binding no longer passes on once it
// has been replaced by next.
func (doc *packageDoc) outdatedBy(tx store.Tx, next *packageDoc) ([]*entity, error) {
	source, kept := doc.name(), next.Parameters
	if doc.isBinding() {
		source = doc.Binding.name()
	}
	// Forgetting is for all of an action's callers at once, which no other namespace may bring about. The binding's own
	// snapshots have their parameters in their keys, so they are not used again.
	if source.Path != doc.Namespace {
		return nil, nil
	}
	if next.Binding != doc.Binding {
		kept = nil
	}
	if reflect.DeepEqual(whisk.Merge(doc.Parameters), whisk.Merge(kept)) {
		return nil, nil
	}
	actions, err := store.List[entity](tx, store.Actions, source.String())
	// Snapshots hold the init parameters, and the others only after a warm-up.
	if reflect.DeepEqual(initParameters(doc.Parameters), initParameters(kept)) {
		actions = slices.DeleteFunc(actions, func(action *entity) bool { return !invoker.WarmsUp(action.Annotations) })
	}
	return actions, err
}

func initParameters(parameters whisk.KeyValues) whisk.KeyValues {
	return slices.DeleteFunc(whisk.Merge(parameters), func(entry whisk.KeyValue) bool { return !entry.Init })
}

// bind checks a binding that the user has sent, and returns it as it is stored.
func (u user) bind(tx store.Tx, b binding) (binding, error) {
	if err := cmp.Or(checkName(b.Namespace), checkName(b.Name)); err != nil {
		return b, err
	}
	b.Namespace = u.spell(b.Namespace)
	switch source, err := openPackage(tx, u.namespace, b.name()); {
	case errors.Is(err, store.ErrNotFound):
		return b, badRequest("Binding references a package that does not exist.")
	case missing(err):
		return b, refuse(http.StatusConflict, "Cannot bind to a resource that is not a package.")
	case err == nil && source.isBinding():
		return b, badRequest("Cannot bind to another package binding.")
	default:
		return b, err
	}
}

func (s *Server) deletePackage(c *call) (reply, error) {
	force, err := c.flag("force", false)
	if err != nil {
		return reply{}, err
	}
	var actions []*entity
	answer, err := withEntity(c, s.store.Update, store.Packages, func(tx store.Tx, doc *packageDoc) (_ any, err error) {
		if doc.isBinding() {
			actions, err = doc.outdatedBy(tx, &packageDoc{})
			return doc, cmp.Or(err, tx.Delete(store.Packages, doc.name().String()))
		}
		if actions, err = store.List[entity](tx, store.Actions, doc.name().String()); err != nil {
			return nil, err
		}
		if len(actions) > 0 && !force {
			noun := "entities"
			if len(actions) == 1 {
				noun = "entity"
			}
			return nil, refuse(http.StatusConflict, "Package not empty (contains %d %s). Set force param or delete package contents.", len(actions), noun)
		}
		for _, action := range actions {
			err = cmp.Or(err, tx.Delete(store.Actions, action.name().String()))
		}
		return doc, cmp.Or(err, tx.Delete(store.Packages, doc.name().String()))
	})
	if err != nil {
		return reply{}, err
	}
	for _, action := range actions {
		s.redeploy(c.user, action.name())
	}
	return answer, nil
}
