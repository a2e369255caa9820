package standalone

import (
	"cmp"
	"errors"
	"net/http"

	"fireworks/invoker/standalone/store"
)

// A rule's statuses.
const (
	active   = "active"
	inactive = "inactive"
)

// A ruleDoc is stored and listed without its status.
type ruleDoc struct {
	entity
	Trigger name   `json:"trigger"`
	Action  name   `json:"action"`
	Status  string `json:"status,omitempty"`
}

// status reads the rule's from its trigger. A rule whose trigger has been deleted is inactive.
func (doc *ruleDoc) status(tx store.Tx) (string, error) {
	var trigger triggerDoc
	if err := tx.Get(store.Triggers, doc.Trigger.String(), &trigger); err != nil && !missing(err) {
		return "", err
	}
	return cmp.Or(trigger.Rules[doc.name().String()].Status, inactive), nil
}

func (doc *ruleDoc) editTrigger(tx store.Tx, edit func(links map[string]link)) error {
	var trigger triggerDoc
	if err := tx.Get(store.Triggers, doc.Trigger.String(), &trigger); err != nil {
		return err
	}
	if trigger.Rules == nil {
		trigger.Rules = map[string]link{}
	}
	edit(trigger.Rules)
	return tx.Put(store.Triggers, doc.Trigger.String(), trigger)
}

func (doc *ruleDoc) link(tx store.Tx, status string) error {
	return doc.editTrigger(tx, func(links map[string]link) { links[doc.name().String()] = link{doc.Action, status} })
}

func (doc *ruleDoc) unlink(tx store.Tx) error {
	if err := doc.editTrigger(tx, func(links map[string]link) { delete(links, doc.name().String()) }); !missing(err) {
		return err
	}
	return nil
}

func (s *Server) listRules(c *call) (reply, error) {
	return list(s, c, store.Rules, c.namespace, func(doc *ruleDoc) any { return doc })
}

func (s *Server) getRule(c *call) (reply, error) {
	return withEntity(c, s.store.View, store.Rules, func(tx store.Tx, doc *ruleDoc) (_ any, err error) {
		doc.Status, err = doc.status(tx)
		return doc, err
	})
}

func (s *Server) deleteRule(c *call) (reply, error) {
	return withEntity(c, s.store.Update, store.Rules, func(tx store.Tx, doc *ruleDoc) (any, error) {
		doc.Status = inactive
		return doc, cmp.Or(doc.unlink(tx), tx.Delete(store.Rules, doc.name().String()))
	})
}

func (s *Server) switchRule(c *call) (reply, error) {
	var asked struct{ Status string }
	if err := c.decode(c.receiveChange, &asked); err != nil {
		return reply{}, err
	}
	if asked.Status != active && asked.Status != inactive {
		return reply{}, malformed(errors.New("a rule's status is 'active' or 'inactive'"))
	}
	return withEntity(c, s.store.Update, store.Rules, func(tx store.Tx, doc *ruleDoc) (any, error) {
		err := doc.link(tx, asked.Status)
		if missing(err) && asked.Status == active {
			return nil, refuse(http.StatusNotFound, "Only rules with existing triggers can be activated")
		} else if missing(err) {
			err = nil
		}
		return plainText("OK"), err
	})
}

type ruleChange struct {
	change
	Trigger, Action *name
}

func (s *Server) putRule(c *call) (reply, error) {
	var ch ruleChange
	err := c.readChange(c.receiveChange, &ch)
	if err == nil && ch.Trigger != nil {
		*ch.Trigger, err = c.own(*ch.Trigger)
	}
	if err != nil {
		return reply{}, err
	} else if ch.Action != nil {
		*ch.Action = c.qualify(*ch.Action)
	}
	var doc ruleDoc
	status := active
	err = s.store.Update(func(tx store.Tx) error {
		created, err := s.revise(tx, store.Rules, &ch.change, &doc)
		if err == nil && !created {
			status, err = doc.status(tx)
			err = cmp.Or(err, doc.unlink(tx))
		} else if err == nil && (ch.Trigger == nil || ch.Action == nil) {
			err = badRequest("rule requires a valid trigger and a valid action")
		}
		if err != nil {
			return err
		}
		return ch.apply(tx, &doc, status)
	})
	doc.Status = status
	return reply{http.StatusOK, doc}, err
}

func (ch *ruleChange) apply(tx store.Tx, doc *ruleDoc, status string) error {
	doc.Trigger, doc.Action = *cmp.Or(ch.Trigger, &doc.Trigger), *cmp.Or(ch.Action, &doc.Action)
	doc.Annotations = given(ch.Annotations, doc.Annotations)
	linkErr := doc.link(tx, status)
	if missing(linkErr) {
		return badRequest("trigger /%s does not exist", doc.Trigger)
	}
	_, err := resolveAction(tx, doc.Namespace, doc.Action)
	if missing(err) {
		return badRequest("action /%s does not exist", doc.Action)
	}
	return cmp.Or(linkErr, err, tx.Put(store.Rules, doc.name().String(), doc))
}
