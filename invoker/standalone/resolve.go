package standalone

import (
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/store"
)

// A target is an action as a name leads to it: its parameters include those of its package and of the binding.
type target struct {
	actionDoc
	// binding is the full name of the one that the action was reached through, if any.
	binding string
	// code is set only for a target that is about to run.
	code *decodedCode
	// leave gives back the room for the call that the target was loaded for.
	leave func()
	// codeSize is what the code takes in the database.
	codeSize int64
	// epoch is from before the action was read.
	epoch invoker.Epoch
}

// resolvePackage returns a package or a binding with all the parameters that it passes on, and the name of the
// package that holds its actions.
func resolvePackage(tx store.Tx, n name) (*packageDoc, name, error) {
	var doc, source packageDoc
	if err := tx.Get(store.Packages, n.String(), &doc); err != nil || !doc.isBinding() {
		return &doc, n, err
	}
	// The package may have been deleted since, and its name given to something else.
	err := tx.Get(store.Packages, doc.Binding.name().String(), &source)
	if missing(err) || source.isBinding() {
		err = store.ErrNotFound
	}
	doc.Parameters = whisk.Merge(source.Parameters, doc.Parameters)
	return &doc, doc.Binding.name(), err
}

func resolveAction(tx store.Tx, n name) (*target, error) {
	var t target
	var inherited whisk.KeyValues
	if pkg, inPackage := n.pkg(); inPackage {
		doc, source, err := resolvePackage(tx, pkg)
		if err != nil {
			return nil, err
		}
		if doc.isBinding() {
			t.binding = pkg.String()
		}
		n.Path, inherited = source.String(), doc.Parameters
	}
	if err := tx.Get(store.Actions, n.String(), &t.actionDoc); err != nil {
		return nil, err
	}
	t.Parameters = whisk.Merge(inherited, t.Parameters)
	return &t, nil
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
