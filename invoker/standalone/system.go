package standalone

import (
	"slices"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/catalog"
	"fireworks/invoker/standalone/store"
)

// The built-in packages are in the program and not in the database, so nothing can change them and no upgrade has to.
const builtinKind = "nodejs:default"

var builtinsUpdated = time.Now().UnixMilli()

func builtinEntity(path, name, description string) entity {
	return entity{
		Namespace: path, Name: name, Version: "0.0.1", Updated: builtinsUpdated,
		Annotations: whisk.KeyValues{}.With("description", description),
	}
}

// builtinPackage returns nil if there is none of that name.
func builtinPackage(n name) *packageDoc {
	at := slices.IndexFunc(catalog.Packages, func(p catalog.Package) bool { return n == name{systemNamespace, p.Name} })
	if at < 0 {
		return nil
	}
	p := &catalog.Packages[at]
	doc := &packageDoc{entity: builtinEntity(n.Path, n.Name, p.Description), Parameters: whisk.Merge(p.Defaults), builtin: p}
	doc.Publish = true
	return doc
}

// builtinAction returns an action of a built-in package, with its code.
func (doc *packageDoc) builtinAction(action string) (*target, error) {
	at := slices.IndexFunc(doc.builtin.Actions, func(a catalog.Action) bool { return a.Name == action })
	if at < 0 {
		return nil, store.ErrNotFound
	}
	a := &doc.builtin.Actions[at]
	t := &target{builtin: a, actionDoc: actionDoc{
		entity: builtinEntity(doc.name().String(), a.Name, a.Description),
		Exec:   exec{Kind: builtinKind, Binary: new(false)}, Limits: whisk.DefaultLimits, Parameters: a.Defaults,
	}}
	t.Annotations = t.Annotations.With("parameters", a.Inputs).With("provide-api-key", false).With("exec", builtinKind)
	if a.Feed {
		t.Annotations = t.Annotations.With("feed", true)
	}
	t.code = &decodedCode{t.name(), "/" + t.name().String(), whisk.NewCode(doc.builtin.Source(a), false)}
	return t, nil
}

// isAlarmFeed reports whether the server answers the action itself, without a VM.
func (t *target) isAlarmFeed() bool { return t.builtin != nil && t.builtin.Feed }

// describeAction is the action as a GET shows it.
func (c *call) describeAction(tx store.Tx, t *target, withCode bool) (any, error) {
	if withCode && t.builtin == nil {
		return c.withCode(tx, t.actionDoc)
	} else if withCode {
		t.Exec.Code = new(codeText(t.code.Bytes))
	}
	return &t.actionDoc, nil
}
