package standalone

import (
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/catalog"
	"fireworks/invoker/standalone/store"
)

// A target is an action as a name leads to it: its parameters include those of its package and of the binding.
type target struct {
	actionDoc
	// binding is the full name of the one that the action was reached through, if any.
	binding string
	// builtin is set for an action that is not in the database.
	builtin *catalog.Action
	// code is set for a target that is built in or about to run.
	code *decodedCode
	// leave gives back the room for the call that the target was loaded for.
	leave func()
	// codeSize is what the code takes in the database.
	codeSize int64
	// epoch is from before the action was read.
	epoch invoker.Epoch
}

// A home is a package as a name leads to it.
type home struct {
	// packageDoc is the package or the binding that was named, with all the parameters that it passes on.
	*packageDoc
	// source is the package that holds the actions.
	source *packageDoc
}

// resolvePackage follows a binding, if the calling namespace may still read what it stands for.
func resolvePackage(tx store.Tx, caller string, n name) (*home, error) {
	doc, err := openPackage(tx, caller, n)
	if err != nil || !doc.isBinding() {
		return &home{doc, doc}, err
	}
	// The package may have been deleted since, and its name given to something else.
	source, err := openPackage(tx, caller, doc.Binding.name())
	if missing(err) || err == nil && source.isBinding() {
		return nil, store.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	doc.Parameters = whisk.Merge(source.Parameters, doc.Parameters)
	return &home{doc, source}, nil
}

// resolveHome returns nil for an action that is in no package. Only its own namespace may use such an action.
func resolveHome(tx store.Tx, caller string, action name) (*home, error) {
	if pkg, inPackage := action.pkg(); inPackage {
		return resolvePackage(tx, caller, pkg)
	} else if action.Path != caller {
		return nil, forbidden(action.String())
	}
	return nil, nil
}

// resolveAction returns an action that the calling namespace may read and run.
func resolveAction(tx store.Tx, caller string, n name) (*target, error) {
	h, err := resolveHome(tx, caller, n)
	if err != nil {
		return nil, err
	} else if h == nil {
		return storedAction(tx, n)
	}
	t, err := h.source.action(tx, n.Name)
	if err != nil {
		return nil, err
	}
	if h.isBinding() {
		t.binding = h.name().String()
	}
	t.Parameters = whisk.Merge(h.Parameters, t.Parameters)
	return t, nil
}

func storedAction(tx store.Tx, n name) (*target, error) {
	var t target
	if err := tx.Get(store.Actions, n.String(), &t.actionDoc); err != nil {
		return nil, err
	}
	t.Parameters = whisk.Merge(t.Parameters)
	return &t, nil
}

// action returns one that the package holds, without the package's parameters.
func (doc *packageDoc) action(tx store.Tx, action string) (*target, error) {
	if doc.builtin != nil {
		return doc.builtinAction(action)
	}
	return storedAction(tx, name{doc.name().String(), action})
}

// members returns the actions that the package holds, by name.
func (doc *packageDoc) members(tx store.Tx) (members []*entity, err error) {
	if doc.builtin == nil {
		return store.List[entity](tx, store.Actions, doc.name().String())
	}
	for _, a := range doc.builtin.Actions {
		t, err := doc.builtinAction(a.Name)
		if err != nil {
			return nil, err
		}
		members = append(members, &t.entity)
	}
	return members, nil
}

// marked reports whether an annotation is true. OpenWhisk takes no other value for final and those of web actions.
func (t *target) marked(annotation string) bool {
	return string(t.Annotations.Get(annotation)) == "true"
}

// checkFinal refuses parameters that would override those of an action that is marked final.
func (t *target) checkFinal(params whisk.KeyValues) error {
	if !t.marked("final") {
		return nil
	}
	final := map[string]bool{}
	for _, param := range t.Parameters {
		final[param.Key] = string(param.Value) != "null"
	}
	for _, param := range params {
		if final[param.Key] {
			return errReserved
		}
	}
	return nil
}
