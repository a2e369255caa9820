package openwhisk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/inspect"
)

// An outline is what LookUp needs of a document that may be a sequence or a binding, which no activation names.
type outline struct {
	Namespace, Name, Version string
	Annotations              whisk.KeyValues
	Exec                     struct {
		Kind       string
		Components []string
	}
	Binding struct{ Namespace, Name string }
}

// outline is empty for a document that does not exist.
func (d *Database) outline(ctx context.Context, id string) (doc outline, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	// CouchDB keeps such names for its own routes.
	if strings.HasPrefix(id, "_") || !isPlain(id) {
		return doc, nil
	}
	if err = d.get(ctx, path(d.config.Actions, id), &doc); err != nil && statusOf(err) != http.StatusNotFound {
		return doc, fmt.Errorf("read %s from CouchDB: %w", id, err)
	}
	return doc, nil
}

// LookUp implements inspect.Catalog.
func (n *Node) LookUp(ctx context.Context, id, caller string) (none inspect.Stored, err error) {
	database, binding := n.config.Database, ""
	if parts := strings.Split(id, "/"); len(parts) == 3 {
		pkg, err := database.outline(ctx, parts[0]+"/"+parts[1])
		if err != nil {
			return none, err
		} else if pkg.Binding.Name != "" {
			binding, id = parts[0]+"/"+parts[1], pkg.Binding.Namespace+"/"+pkg.Binding.Name+"/"+parts[2]
		}
	}
	doc, err := database.outline(ctx, id)
	if err != nil {
		return none, err
	} else if doc.Exec.Kind == "" {
		return none, inspect.ErrNoSuchAction
	} else if doc.Exec.Kind == "sequence" {
		action := &whisk.Action{Path: doc.Namespace, Name: doc.Name, Version: doc.Version, Kind: doc.Exec.Kind, Annotations: doc.Annotations}
		return inspect.Stored{Request: invoker.Request{Action: action, Namespace: caller}, Components: append([]string{}, doc.Exec.Components...)}, nil
	}
	action, err := n.catalog.fetch(ctx, id)
	if errors.Is(err, errDeleted) {
		return none, inspect.ErrNoSuchAction
	} else if err != nil {
		return none, err
	}
	// The epoch is from before the package is read, so that a change to the package outdates it.
	epoch := n.catalog.epochOf(id, action.revision)
	params, err := n.defaults(ctx, action, binding)
	return inspect.Stored{Request: invoker.Request{
		Action: action.Action, Namespace: caller, Params: params.Object(), InitArgs: params.InitKeys(), Defaults: params, Epoch: epoch,
	}}, err
}
