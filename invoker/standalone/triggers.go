package standalone

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

type triggerDoc struct {
	entity
	Parameters whisk.KeyValues `json:"parameters"`
	// Limits is always empty, as in OpenWhisk.
	Limits struct{} `json:"limits"`
	// Rules goes by their full names. A rule's status is kept only here, so it goes with the trigger.
	Rules map[string]link `json:"rules,omitzero"`
}

// A link is what a trigger knows of a rule.
type link struct {
	Action name   `json:"action"`
	Status string `json:"status"`
}

func (s *Server) listTriggers(c *call) (reply, error) {
	return list(s, c, store.Triggers, c.namespace, func(e *entity) any { return e })
}

func (s *Server) getTrigger(c *call) (reply, error) {
	return withEntity(c, s.store.View, store.Triggers, func(_ store.Tx, doc *triggerDoc) (any, error) { return doc, nil })
}

func (s *Server) deleteTrigger(c *call) (reply, error) {
	return withEntity(c, s.store.Update, store.Triggers, func(tx store.Tx, doc *triggerDoc) (any, error) {
		return doc, doc.delete(tx)
	})
}

func (doc *triggerDoc) delete(tx store.Tx) error {
	return cmp.Or(tx.Delete(store.Triggers, doc.name().String()), tx.DeleteAlarm(doc.name().String()))
}

func (s *Server) putTrigger(c *call) (reply, error) {
	var ch change
	if err := c.readChange(c.receiveChange, &ch); err != nil {
		return reply{}, err
	}
	if err := checkFeed(ch.Annotations.Get("feed")); err != nil {
		return reply{}, err
	}
	var doc triggerDoc
	err := s.store.Update(func(tx store.Tx) error {
		if _, err := s.revise(tx, store.Triggers, &ch, &doc); err != nil {
			return err
		}
		doc.Parameters, doc.Annotations = given(ch.Parameters, doc.Parameters), given(ch.Annotations, doc.Annotations)
		return tx.Put(store.Triggers, ch.target.String(), doc)
	})
	return reply{http.StatusOK, doc}, err
}

// checkFeed asks only for a name, since it is the client that calls the feed.
func checkFeed(annotation json.RawMessage) error {
	var feed string
	if annotation != nil && (json.Unmarshal(annotation, &feed) != nil || feed == "") {
		return badRequest("Feed name is not valid")
	}
	return nil
}

func (s *Server) fireTrigger(c *call) (reply, error) {
	n, err := c.name()
	if err != nil {
		return reply{}, err
	}
	sent, err := c.receive(s.config.MaxPayload)
	if err != nil {
		return reply{}, err
	}
	var doc *triggerDoc
	if doc, c.leave, err = s.loadTrigger(n, sent.size()); err != nil {
		return reply{}, err
	}
	params, err := sent.params()
	if err != nil {
		return reply{}, err
	}
	if err := s.throttle.fire(c.namespace); err != nil {
		return reply{}, err
	}
	headers := c.headers()
	delete(headers, "content-type") // OpenWhisk shows it to web actions only.
	id, err := s.fire(c.origin, doc, params, headers)
	if id == "" {
		return reply{status: http.StatusNoContent}, err
	}
	return c.accepted(id), err
}

// loadTrigger returns one once there is room to fire it with that many bytes of parameters. leave gives the room back.
func (s *Server) loadTrigger(n name, input int64) (doc *triggerDoc, leave func(), err error) {
	doc = new(triggerDoc)
	leave, err = s.memory.fires.passCall(s.ctx, n.Path, input, func() (whisk.KeyValues, error) {
		err := s.store.View(func(tx store.Tx) error { return tx.Get(store.Triggers, n.String(), doc) })
		return doc.Parameters, err
	}, func() { *doc = triggerDoc{} })
	return doc, leave, err
}

// fire starts the actions of a trigger's rules, and returns the ID of its record. With no active rule there is none.
func (s *Server) fire(o origin, doc *triggerDoc, params whisk.KeyValues, headers map[string]string) (id string, err error) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(doc.Rules)), func(l link) bool { return l.Status == active }) {
		return "", nil
	}
	if err := s.store.Admits(); err != nil {
		return "", err
	}
	if !s.enter() {
		return "", errUnavailable
	}
	defer s.working.Done()

	record := o.newRecord(whisk.NewID(), &doc.entity)
	defer s.beginSpan(&o, doc.name()).End(record)
	record.End, record.Response = 0, whisk.Response{Result: params.Object()}
	params = slices.Concat(doc.Parameters, whisk.KeyValues{}.With("__ow_headers", headers), params)
	for _, rule := range slices.Sorted(maps.Keys(doc.Rules)) {
		record.Logs = append(record.Logs, s.follow(o, rule, doc.Rules[rule], params))
	}
	return record.ID, s.store.Record(record)
}

// follow starts a rule's action, and returns the line that the trigger's record has about it.
func (s *Server) follow(o origin, rule string, l link, params whisk.KeyValues) string {
	line := struct {
		StatusCode   whisk.Status `json:"statusCode"`
		Success      bool         `json:"success"`
		ActivationID string       `json:"activationId,omitempty"`
		Error        string       `json:"error,omitempty"`
		Rule         string       `json:"rule"`
		Action       string       `json:"action"`
	}{Rule: rule, Action: l.Action.String()}
	var started *run
	err := badRequest("Rule '%s' is inactive, action '%s' was not activated.", rule, l.Action)
	if l.Status == active {
		started, err = s.start(o, l.Action, int64(params.Size()), func(t *target) (whisk.KeyValues, error) {
			return params, cmp.Or(t.checkFinal(params), checkSize("Request", whisk.Merge(params), s.config.MaxPayload))
		})
	}
	if err == nil {
		line.Success, line.ActivationID = true, started.id
	} else {
		refused := s.explain(err, o.transaction)
		line.StatusCode, line.Error = refused.response().Status, refused.text
	}
	text, _ := whisk.Marshal(line) // It has only text and numbers.
	return string(text)
}
