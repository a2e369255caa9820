package standalone

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

const (
	// maxWait is how long a blocking call waits before it answers with the ID, as in OpenWhisk.
	maxWait     = time.Minute
	maxInFlight = 1000
)

// A responseDoc is a response as the API shows it, with the status in words.
type responseDoc struct {
	Result  json.RawMessage `json:"result"`
	Size    int             `json:"size"`
	Status  string          `json:"status"`
	Success bool            `json:"success"`
}

// An activationDoc is a record as the API shows it. A summary has the status code in place of logs and response.
type activationDoc struct {
	*whisk.Activation
	Response   *responseDoc  `json:"response,omitempty"`
	Logs       []string      `json:"logs,omitzero"`
	StatusCode *whisk.Status `json:"statusCode,omitempty"`
}

func fullDoc(a *whisk.Activation) activationDoc {
	r := a.Response
	return activationDoc{Activation: a, Logs: a.Logs, Response: &responseDoc{r.Result, r.Size, r.Status.String(), r.Status == whisk.Success}}
}

func (s *Server) invokeAction(w http.ResponseWriter, r *http.Request) (reply, error) {
	received := time.Now()
	body, err := readBody(r, whisk.MaxPayload)
	if err != nil {
		return reply{}, err
	}
	var params whisk.KeyValues
	if len(bytes.TrimSpace(body)) > 0 {
		if params, err = whisk.ParseObject(body); err != nil {
			return reply{}, malformed(err)
		}
	}
	waitMs, err := number(r, "timeout", maxWait.Milliseconds())
	if err != nil {
		return reply{}, err
	}
	d, err := s.deployment(r.PathValue("name"))
	if err != nil {
		return reply{}, err
	}
	if d.action.Annotations.Truthy("final", false) {
		for _, param := range params {
			if value := d.defaults.Get(param.Key); value != nil && string(value) != "null" {
				return reply{}, refuse(http.StatusBadRequest, "Request defines parameters that are not allowed (e.g., reserved properties).")
			}
		}
	}
	request := s.request(d, params)
	request.ActivationID, request.TransactionID, request.Received = whisk.NewID(), w.Header().Get("X-Request-ID"), received
	finished, err := s.start(request)
	if err != nil {
		return reply{}, err
	}
	w.Header().Set("X-Openwhisk-Activation-Id", request.ActivationID)
	if r.URL.Query().Get("blocking") == "true" {
		select {
		case a := <-finished:
			return blockingReply(a, r.URL.Query().Get("result") == "true"), nil
		case <-time.After(time.Duration(min(waitMs, maxWait.Milliseconds())) * time.Millisecond):
		case <-r.Context().Done():
		}
	}
	return reply{http.StatusAccepted, map[string]string{"activationId": request.ActivationID}}, nil
}

func blockingReply(a *whisk.Activation, resultOnly bool) reply {
	status := [...]int{http.StatusOK, http.StatusBadGateway, http.StatusBadGateway, http.StatusInternalServerError}[a.Response.Status]
	if resultOnly {
		return reply{status, a.Response.Result}
	}
	doc := fullDoc(a)
	doc.Logs = []string{} // OpenWhisk gives them only with the stored record.
	return reply{status, doc}
}

// start runs an activation whether or not its caller stays. The reply does not wait for the disk.
func (s *Server) start(request invoker.Request) (<-chan *whisk.Activation, error) {
	s.mu.Lock()
	count := s.inFlight
	if count < maxInFlight {
		s.inFlight++
	}
	s.mu.Unlock()
	if count >= maxInFlight {
		return nil, refuse(http.StatusTooManyRequests, "Too many concurrent requests in flight (count: %d, allowed: %d).", count, maxInFlight)
	}
	finished := make(chan *whisk.Activation, 1)
	started := s.background(func() {
		a := s.config.Invoker.Invoke(s.ctx, request)
		s.mu.Lock()
		s.unstored[a.ID] = a
		s.mu.Unlock()
		finished <- a
		if err := s.store.putActivation(a); err != nil {
			s.config.Log.Error("could not store a record", "activation", a.ID, "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.unstored, a.ID)
		s.inFlight--
	})
	if !started {
		return nil, refuse(http.StatusServiceUnavailable, "The server is shutting down.")
	}
	return finished, nil
}

func (s *Server) getActivation(_ http.ResponseWriter, r *http.Request) (_ reply, err error) {
	id := r.PathValue("id")
	if len(id) != 32 {
		return reply{}, refuse(http.StatusBadRequest, "Activation id length is %d but must be 32.", len(id))
	}
	s.mu.Lock()
	a := s.unstored[id]
	s.mu.Unlock()
	if a == nil {
		if a, err = s.store.activation(namespace, id); err != nil {
			return reply{}, err
		}
	}
	switch doc := fullDoc(a); r.PathValue("part") {
	case "":
		return ok(doc)
	case "logs":
		return ok(map[string][]string{"logs": doc.Logs})
	case "result":
		return ok(doc.Response)
	}
	return reply{}, errNotFound
}

func (s *Server) listActivations(_ http.ResponseWriter, r *http.Request) (reply, error) {
	skip, limit, err := page(r)
	since, sinceErr := number(r, "since", 0)
	upto, uptoErr := number(r, "upto", math.MaxInt64)
	if err := cmp.Or(err, sinceErr, uptoErr); err != nil {
		return reply{}, err
	}
	name, full := r.URL.Query().Get("name"), r.URL.Query().Get("docs") == "true"
	docs := []activationDoc{}
	err = s.store.eachActivation(namespace, func(a *whisk.Activation) bool {
		switch {
		case a.Start < since:
			return false
		case a.Start > upto || name != "" && a.Name != name:
		case skip > 0:
			skip--
		case full:
			docs = append(docs, fullDoc(a))
		default:
			docs = append(docs, activationDoc{Activation: a, StatusCode: &a.Response.Status})
		}
		return int64(len(docs)) < limit
	})
	return reply{http.StatusOK, docs}, err
}
