package standalone

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/store"
)

const sequenceKind = "sequence"

// An exec is what an action runs: code, an image, or other actions.
type exec struct {
	Kind  string    `json:"kind,omitempty"`
	Image string    `json:"image,omitempty"`
	Code  *codeText `json:"code,omitempty"`
	// Jar is the old name of Code. It is never stored.
	Jar        *codeText `json:"jar,omitempty"`
	Binary     *bool     `json:"binary,omitempty"`
	Main       string    `json:"main,omitempty"`
	Components []string  `json:"components,omitempty"`
}

func (e *exec) binary() bool { return e.Binary != nil && *e.Binary }

// An actionDoc is stored without its code.
type actionDoc struct {
	entity
	Exec       exec            `json:"exec"`
	Limits     whisk.Limits    `json:"limits"`
	Parameters whisk.KeyValues `json:"parameters,omitzero"`
}

func (doc *actionDoc) isSequence() bool { return doc.Exec.Kind == sequenceKind }

func (s *Server) listActions(c *call) (reply, error) {
	path := c.namespace
	if pkg := c.request.PathValue("package"); pkg != "" {
		if err := cmp.Or(checkName(pkg), s.store.View(func(tx store.Tx) error {
			_, source, err := resolvePackage(tx, name{c.namespace, pkg})
			path = source.String()
			return err
		})); err != nil {
			return reply{}, err
		}
	}
	return list(s, c, store.Actions, path, func(doc *actionDoc) any {
		doc.Exec, doc.Parameters = exec{Binary: new(doc.Exec.binary())}, nil
		return doc
	})
}

func (s *Server) getAction(c *call) (reply, error) {
	n, err := c.name()
	withCode, flagErr := c.flag("code", true)
	if err := cmp.Or(err, flagErr); err != nil {
		return reply{}, err
	}
	body := c.newBuffer()
	return reply{http.StatusOK, body}, s.store.View(func(tx store.Tx) error {
		found, err := resolveAction(tx, n)
		if err != nil {
			return err
		} else if withCode {
			return writeAction(body, tx, found.actionDoc)
		}
		return writeJSON(body, found.actionDoc)
	})
}

// checkHome refuses to change an action in a package that is missing or is a binding.
func checkHome(tx store.Tx, action name) error {
	pkg, inPackage := action.pkg()
	if !inPackage {
		return nil
	}
	var home packageDoc
	if err := tx.Get(store.Packages, pkg.String(), &home); err != nil || !home.isBinding() {
		return err
	}
	return badRequest("Operation not permitted on package binding.")
}

func (s *Server) deleteAction(c *call) (reply, error) {
	n, err := c.name()
	if err != nil {
		return reply{}, err
	}
	body := c.newBuffer()
	if err := s.store.Update(func(tx store.Tx) error {
		var doc actionDoc
		if err := cmp.Or(checkHome(tx, n), tx.Get(store.Actions, n.String(), &doc)); err != nil {
			return err
		}
		if err := writeAction(body, tx, doc); err != nil {
			return err
		}
		return tx.Delete(store.Actions, n.String())
	}); err != nil {
		return reply{}, err
	}
	s.redeploy(c.user, n)
	return ok(body)
}

type actionChange struct {
	change
	Exec           *exec
	Limits         json.RawMessage
	DelAnnotations []string

	// code takes the place of Exec's once that has been checked.
	code *store.Code
}

func (s *Server) putAction(c *call) (reply, error) {
	var ch actionChange
	// There is room for the largest archive in base64.
	if err := c.readChange(whisk.MaxCode/3*4+maxChange, &ch); err != nil {
		return reply{}, err
	}
	if ch.Exec != nil {
		if err := s.normalize(c.user, ch.Exec); err != nil {
			return reply{}, err
		}
	}
	if ch.Exec != nil && ch.Exec.Code != nil {
		var err error
		if ch.code, err = s.store.Stage(*ch.Exec.Code); err != nil {
			return reply{}, err
		}
		defer ch.code.Close()
		ch.Exec.Code = nil
	}
	doc, body := actionDoc{Limits: whisk.DefaultLimits}, c.newBuffer()
	if err := s.store.Update(func(tx store.Tx) error {
		if err := checkHome(tx, ch.target); err != nil {
			return err
		}
		created, err := s.revise(tx, store.Actions, &ch.change, &doc)
		if err != nil {
			return err
		}
		if err := ch.apply(&doc, created, &s.config); err != nil {
			return err
		}
		if err := ch.save(tx, doc); err != nil {
			return err
		}
		return writeAction(body, tx, doc)
	}); err != nil {
		return reply{}, err
	}
	s.redeploy(c.user, ch.target)
	return ok(body)
}

// normalize checks an exec that a client has sent, and puts it into the form that is stored.
func (s *Server) normalize(u user, e *exec) error {
	if e.Kind == sequenceKind {
		*e = exec{Kind: sequenceKind, Components: e.Components}
		return u.ownComponents(e.Components)
	}
	kind, err := s.config.Kinds.ResolveAction(e.Kind, e.Image)
	if err != nil {
		return malformed(err)
	}
	if e.Kind != kinds.Blackbox {
		e.Image, e.Code = "", cmp.Or(e.Code, e.Jar)
	} else if e.Code == nil || len(bytes.TrimSpace(*e.Code)) == 0 {
		e.Code = &codeText{}
	}
	if e.Code == nil {
		return malformed(fmt.Errorf("'code' must be a string defined in 'exec' for '%s' actions", e.Kind))
	} else if kind.RequiresMain && e.Main == "" {
		return malformed(fmt.Errorf("'main' must be a string defined in 'exec' for '%s' actions", e.Kind))
	}
	// As in OpenWhisk, an action keeps the version that was the default when its code was stored.
	if strings.HasSuffix(e.Kind, ":default") {
		e.Kind = kind.Name
	}
	size := len(*e.Code)
	archive, binary := fromBase64(*e.Code)
	if binary {
		size = len(archive)
	}
	if size > whisk.MaxCode {
		return tooLarge("exec", int64(size), whisk.MaxCode)
	}
	e.Binary, e.Components, e.Jar = &binary, nil, nil
	return nil
}

func (ch *actionChange) apply(doc *actionDoc, created bool, config *Config) error {
	if doc.isSequence() {
		doc.Parameters = nil
	}
	if ch.Exec != nil {
		doc.Exec = *ch.Exec
	} else if created {
		return badRequest("exec undefined")
	}
	doc.Parameters = given(ch.Parameters, doc.Parameters)
	if doc.isSequence() {
		// A sequence has no parameters of its own. Older clients look for its components here.
		doc.Parameters = whisk.KeyValues{}.With("_actions", doc.Exec.Components)
	}

	if ch.Limits != nil {
		if err := decodeJSON(ch.Limits, &doc.Limits); err != nil {
			return err
		}
	}
	if err := doc.Limits.Check(config.Highest); err != nil {
		return badRequest("requirement failed: %v", err)
	}

	// Unlike those of other entities, an action's annotations add up.
	doc.Annotations = whisk.Merge(without(doc.Annotations, ch.DelAnnotations...), ch.Annotations)
	if created && doc.Annotations.Get("provide-api-key") == nil {
		doc.Annotations = doc.Annotations.With("provide-api-key", false)
	}
	doc.Annotations = whisk.Merge(doc.Annotations, whisk.KeyValues{}.With("exec", doc.Exec.Kind))
	if doc.Annotations.Truthy("conductor", false) {
		return lacking("conductor actions: use a sequence, or invoke the actions from one that has the API key")
	}
	if err := invoker.CheckAnnotations(doc.Annotations, config.MaxCPUs); err != nil {
		return malformed(err)
	}
	return checkSize("annotations", doc.Annotations)
}

func (ch *actionChange) save(tx store.Tx, doc actionDoc) error {
	key := ch.target.String()
	switch {
	case ch.Exec == nil:
		return tx.Put(store.Actions, key, doc)
	case doc.isSequence():
		// The action may have had code so far.
		return cmp.Or(tx.Delete(store.Actions, key), tx.Put(store.Actions, key, doc), checkSequence(tx, &doc, &course{}))
	}
	return cmp.Or(tx.Put(store.Actions, key, doc), tx.PutCode(key, ch.code))
}
