package standalone

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

// A responseDoc is a response as the API shows it, with the status in words.
type responseDoc struct {
	Result  json.RawMessage `json:"result"`
	Size    int             `json:"size,omitempty"`
	Status  string          `json:"status"`
	Success bool            `json:"success"`
}

// An activationDoc is a record as the API shows it. Its fields hide those of the record that are not always shown.
type activationDoc struct {
	*whisk.Activation
	Subject    string        `json:"subject,omitempty"`
	End        *int64        `json:"end,omitempty"`
	Duration   *int64        `json:"duration,omitempty"`
	Response   *responseDoc  `json:"response,omitempty"`
	Logs       []string      `json:"logs,omitzero"`
	StatusCode *whisk.Status `json:"statusCode,omitempty"`
}

// summaryDoc has the status code in place of logs and response. A trigger's record has no end, and so no status code.
func summaryDoc(a *whisk.Activation) activationDoc {
	brief := *a
	brief.Logs, brief.Response.Result = nil, nil
	doc := activationDoc{Activation: &brief}
	if a.End != 0 {
		doc.End, doc.Duration, doc.StatusCode = &brief.End, &brief.Duration, &brief.Response.Status
	}
	return doc
}

func fullDoc(a *whisk.Activation) activationDoc {
	doc, r := summaryDoc(a), a.Response
	doc.Subject, doc.Logs, doc.StatusCode = a.Subject, a.Logs, nil
	doc.Response = &responseDoc{r.Result, r.Size, r.Status.String(), r.Status == whisk.Success}
	return doc
}

func (s *Server) getActivation(c *call) (reply, error) {
	id := c.request.PathValue("id")
	if len(id) != 32 {
		return reply{}, badRequest("Activation id length is %d but must be 32.", len(id))
	}
	if _, err := hex.DecodeString(id); err != nil {
		return reply{}, badRequest("The activation id is not valid.")
	}
	show := map[string]func(*whisk.Activation) any{
		"":       func(a *whisk.Activation) any { return fullDoc(a) },
		"logs":   func(a *whisk.Activation) any { return map[string][]string{"logs": a.Logs} },
		"result": func(a *whisk.Activation) any { return fullDoc(a).Response },
	}[c.request.PathValue("part")]
	if show == nil {
		return reply{}, store.ErrNotFound
	}
	body := c.newBuffer()
	return reply{http.StatusOK, body}, s.writeActivation(body, c, id, show)
}

// writeActivation has a record in memory only until it is in a buffer.
func (s *Server) writeActivation(body io.Writer, c *call, id string, show func(*whisk.Activation) any) error {
	size, err := s.store.ActivationSize(c.namespace, id)
	if err != nil {
		return err
	}
	leave, err := c.pass(s.memory.reads, size)
	if err != nil {
		return err
	}
	defer leave()
	a, err := s.store.Activation(c.namespace, id)
	if err != nil {
		return err
	}
	return writeJSON(body, show(a))
}

func (s *Server) listActivations(c *call) (reply, error) {
	p, err := c.page("activations")
	filter, filterErr := c.filter()
	full, fullErr := c.flag("docs", false)
	if err := cmp.Or(err, filterErr, fullErr); err != nil {
		return reply{}, err
	}
	filter.Skip = p.skip
	show := summaryDoc
	switch {
	case p.count && full:
		return reply{}, badRequest("The parameter 'docs' is not permitted with 'count'.")
	case p.count:
		count, err := s.store.CountActivations(filter)
		if err != nil {
			return reply{}, err
		}
		return ok(map[string]int{"activations": count})
	case full:
		show = fullDoc
	}
	ids, err := s.store.ActivationIDs(filter, p.limit)
	if err != nil {
		return reply{}, err
	}
	return ok(array{len(ids), func(w io.Writer, i int) error {
		return s.writeActivation(w, c, ids[i], func(a *whisk.Activation) any { return show(a) })
	}})
}

func (c *call) filter() (store.Filter, error) {
	f := store.Filter{Namespace: c.namespace, Name: strings.Trim(c.query("name"), "/ "), Upto: math.MaxInt64}
	if f.Name != "" {
		if _, err := parseName(c.namespace + "/" + f.Name); err != nil {
			return f, badQuery("name", "Parameter may be a 'simple' name or 'package-name/simple' name: %s", f.Name)
		}
	}
	for name, bound := range map[string]*int64{"since": &f.Since, "upto": &f.Upto} {
		if text := c.query(name); text != "" {
			ms, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return f, badQuery(name, "Parameter is not a valid value for epoch seconds: %s", text)
			}
			*bound = max(ms, 0)
		}
	}
	return f, nil
}
