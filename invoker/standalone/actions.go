package standalone

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/buffer"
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
	// Lossy is whisk.Code's. Only we set it.
	Lossy bool `json:"lossy,omitempty"`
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

func (doc *actionDoc) summary() any {
	doc.Exec, doc.Parameters = exec{Binary: new(doc.Exec.binary())}, nil
	return doc
}

func (s *Server) listActions(c *call) (reply, error) {
	return list(s, c, store.Actions, c.namespace, (*actionDoc).summary)
}

func (s *Server) getAction(c *call) (reply, error) {
	n, err := c.name()
	withCode, flagErr := c.flag("code", true)
	if err := cmp.Or(err, flagErr); err != nil {
		return reply{}, err
	}
	answer := reply{status: http.StatusOK}
	err = s.store.View(func(tx store.Tx) error {
		found, err := resolveAction(tx, c.namespace, n)
		if err == nil {
			answer.body, err = c.describeAction(tx, found, withCode)
		}
		return err
	})
	return answer, err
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
	var answer any
	if err := s.store.Update(func(tx store.Tx) (err error) {
		var doc actionDoc
		if err := cmp.Or(checkHome(tx, n), tx.Get(store.Actions, n.String(), &doc)); err != nil {
			return err
		}
		if answer, err = c.withCode(tx, doc); err != nil {
			return err
		}
		return tx.Delete(store.Actions, n.String())
	}); err != nil {
		return reply{}, err
	}
	s.redeploy(c.user, n)
	return ok(answer)
}

type actionChange struct {
	change
	Exec           *exec
	Limits         json.RawMessage
	DelAnnotations []string

	// code takes the place of Exec's once that has been checked.
	code store.Code
}

func (s *Server) putAction(c *call) (reply, error) {
	var ch actionChange
	sent := upload{newBuffer: c.newBuffer}
	if err := c.readChange(func() (body, error) { return c.receiveAction(&sent) }, &ch); err != nil {
		return reply{}, err
	}
	if ch.Exec != nil {
		text, err := s.normalize(c, ch.Exec, sent)
		ch.Exec.Lossy = sent.isLossy(c.request.UserAgent())
		if err == nil && text != nil {
			ch.code, err = s.stage(ch.Exec, text)
			text.Close()
		}
		if err != nil {
			return reply{}, err
		}
		defer s.store.Unstage(ch.target.String(), ch.code)
	}
	doc := actionDoc{Limits: whisk.DefaultLimits}
	var answer any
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
		answer, err = c.withCode(tx, doc)
		return err
	}); err != nil {
		return reply{}, err
	}
	s.redeploy(c.user, ch.target)
	return ok(answer)
}

// normalize checks an exec that a client has sent, and puts it into the form that is stored. It returns the code, unless
// the exec is a sequence.
func (s *Server) normalize(c *call, e *exec, sent upload) (code *buffer.Buffer, err error) {
	if e.Kind == sequenceKind {
		*e = exec{Kind: sequenceKind, Components: e.Components}
		return nil, c.ownComponents(e.Components)
	}
	kind, err := s.config.Kinds.ResolveAction(e.Kind, e.Image)
	switch {
	case err != nil:
		return nil, malformed(err)
	case e.Code != nil:
		code = sent.code
	case e.Kind == kinds.Blackbox:
		code = c.newBuffer()
	case e.Jar != nil:
		code = sent.jar
	}
	if code == nil {
		return nil, malformed(fmt.Errorf("'code' must be a string defined in 'exec' for '%s' actions", e.Kind))
	} else if kind.RequiresMain && e.Main == "" {
		return nil, malformed(fmt.Errorf("'main' must be a string defined in 'exec' for '%s' actions", e.Kind))
	}
	// As in OpenWhisk, an action keeps the version that was the default when its code was stored.
	if strings.HasSuffix(e.Kind, ":default") {
		e.Kind = kind.Name
	} else if e.Kind == kinds.Blackbox {
		*e = exec{Kind: e.Kind, Image: e.Image, Main: e.Main}
		return code, nil
	}
	*e = exec{Kind: e.Kind, Main: e.Main}
	return code, nil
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
	kind, err := config.Kinds.ResolveAction(doc.Exec.Kind, doc.Exec.Image)
	if err != nil {
		// It is a sequence, or its kind has gone since it was stored, which its callers hear of.
		language, _, _ := strings.Cut(doc.Exec.Kind, ":")
		kind = kinds.Kind{Name: doc.Exec.Kind, Language: kinds.Language(language)}
	}
	if _, err := invoker.CheckAnnotations(kind, doc.Annotations, config.MaxCPUs); err != nil {
		return malformed(err)
	}
	return checkSize("annotations", doc.Annotations, whisk.MaxPayload)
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
