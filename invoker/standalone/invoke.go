package standalone

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/store"
	"fireworks/invoker/tracing"
)

// maxWait is how long a blocking call waits before it answers with the ID, as in OpenWhisk.
const maxWait = time.Minute

const activationHeader = "X-Openwhisk-Activation-Id"

func (s *Server) invokeAction(c *call) (reply, error) {
	n, err := c.name()
	blocking, blockingErr := c.flag("blocking", false)
	resultOnly, resultErr := c.flag("result", false)
	wait, waitErr := c.wait()
	if err := cmp.Or(err, blockingErr, resultErr, waitErr); err != nil {
		return reply{}, err
	}
	sent, err := c.receive(s.config.MaxPayload)
	if err != nil {
		return reply{}, err
	}
	started, err := s.start(c.origin, n, sent.size(), func(t *target) (whisk.KeyValues, error) {
		params, err := sent.params()
		return params, cmp.Or(err, t.checkFinal(params))
	})
	// OpenWhisk looks at the body first. One that has to wait for room is not read for a missing action.
	if missing(err) && sent.held == nil {
		_, fault := sent.params()
		err = cmp.Or(fault, err)
	}
	if err != nil {
		return reply{}, err
	}
	if blocking {
		if a := c.await(started, wait); a != nil {
			return blockingReply(a, started.composite, resultOnly), nil
		}
	}
	return c.accepted(started.id), nil
}

func (c *call) wait() (time.Duration, error) {
	text := c.query("timeout")
	if text == "" {
		return maxWait, nil
	}
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil || ms <= 0 || ms > maxWait.Milliseconds() {
		return 0, badQuery("timeout", "Timeout must be number of milliseconds up to %d.", maxWait.Milliseconds())
	}
	return time.Duration(ms) * time.Millisecond, nil
}

func (c *call) accepted(id string) reply {
	c.header.Set(activationHeader, id)
	return reply{http.StatusAccepted, map[string]string{"activationId": id}}
}

// await returns nil if the activation does not end in time, or the caller leaves.
func (c *call) await(r *run, wait time.Duration) *whisk.Activation {
	c.header.Set(activationHeader, r.id)
	select {
	case a := <-r.ended:
		return a
	case <-time.After(wait):
	case <-c.request.Context().Done():
	}
	return nil
}

func isArray(value json.RawMessage) bool { return bytes.HasPrefix(value, []byte("[")) }

func blockingReply(a *whisk.Activation, composite, resultOnly bool) reply {
	status := [...]int{http.StatusOK, http.StatusBadGateway, http.StatusBadGateway, http.StatusInternalServerError}[a.Response.Status]
	// OpenWhisk gives an array without its record, whatever was asked for.
	if resultOnly || isArray(a.Response.Result) {
		return reply{status, a.Response.Result}
	}
	doc := fullDoc(a)
	if !composite {
		doc.Logs = []string{} // OpenWhisk gives them only with the stored record.
	}
	return reply{status, doc}
}

// A run is an activation that has been accepted.
type run struct {
	id        string
	composite bool
	ended     chan *whisk.Activation
}

// start runs an activation whether or not its caller stays. Its ID leads to a record even if this process is killed.
// Its parameters, of about that size, are asked for only when there is room for them.
func (s *Server) start(o origin, n name, size int64, paramsFor func(*target) (whisk.KeyValues, error)) (_ *run, err error) {
	t, err := s.load(o.namespace, n, size)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.leave()
		}
	}()
	params, err := paramsFor(t)
	if err != nil {
		return nil, err
	}
	if !s.enter() {
		return nil, errUnavailable
	}
	defer s.working.Done()
	if err := s.throttle.admit(o.namespace); err != nil {
		return nil, err
	}
	first := &step{origin: o, target: t, id: whisk.NewID(), input: params.Object()}
	interrupted := first.newActionRecord()
	interrupted.Response = whisk.Failure(whisk.InternalError, interruption)
	if err := s.store.Promise(interrupted); err != nil {
		s.throttle.release(o.namespace)
		return nil, err
	}
	r := &run{first.id, first.isComposite(), make(chan *whisk.Activation, 1)}
	s.working.Go(func() {
		a := s.execute(first, &course{})
		t.leave()
		s.throttle.release(o.namespace)
		r.ended <- a
	})
	return r, nil
}

const interruption = "The server stopped before the activation ended."

// A step is one activation: the one that was asked for, or a part of a sequence or a composition.
type step struct {
	origin
	target *target
	id     string
	// cause is the ID of the sequence or the composition that the step is part of.
	cause string
	role  role
	// input is an object or an array, without the defaults.
	input json.RawMessage
	// later has the components that follow it, in its sequence and in those around that.
	later []string
}

// newPart makes a step of the sequence or the composition that st is. Each has a transaction of its own.
func (st *step) newPart(t *target, input json.RawMessage, began time.Time) *step {
	part := &step{origin: st.origin, target: t, id: whisk.NewID(), cause: st.id, input: input}
	part.transaction, part.received = whisk.NewID(), began
	return part
}

// A role is what a step is to the composition that has caused it, if one has.
type role int

const (
	unconducted role = iota
	// conducting is a turn of the conductor, which runs its code and starts no composition of its own.
	conducting
	conducted
)

func (st *step) isComposition() bool { return st.role != conducting && st.target.isConductor() }

// isComposite reports whether the step's record sums up others.
func (st *step) isComposite() bool { return st.target.isSequence() || st.isComposition() }

// execute runs a step and stores its record.
func (s *Server) execute(st *step, c *course) (a *whisk.Activation) {
	span := s.beginSpan(&st.origin, st.target.name())
	defer func() { span.End(a) }()
	switch {
	case st.target.isSequence():
		a = s.runSequence(st, c)
	case st.isComposition():
		c.actions++
		a = s.runComposition(st, c)
	default:
		c.actions++
		a = s.runAction(tracing.With(s.ctx, span), st)
	}
	err := s.store.Record(a)
	// The caller is told no more than the record will say.
	if store.IsFull(err) {
		a.Logs, a.Response = []string{}, whisk.Failure(whisk.InternalError, diskFull+" The result and the logs were not kept.")
		err = s.store.Record(a)
	}
	if err != nil {
		s.config.Log.Error("could not store a record", "activation", a.ID, "error", err)
	}
	return a
}

func (s *Server) runAction(ctx context.Context, st *step) *whisk.Activation {
	if st.target.isAlarmFeed() {
		return s.runFeed(st)
	}
	request := st.target.request(st.user)
	request.ActivationID, request.TransactionID, request.Received = st.id, st.transaction, st.received
	request.Cause, request.Annotations = st.cause, st.annotations()
	request.Params = st.input
	// What follows in a composition is not known, so the invoker learns it.
	if u, later := st.user, st.later; st.cause != "" && st.role == unconducted {
		request.Later = func(ctx context.Context) iter.Seq[invoker.Request] { return s.laterSteps(ctx, u, later) }
	}
	// An array has no room for the defaults.
	if len(st.target.Parameters) > 0 && !isArray(st.input) {
		params, _ := whisk.ParseObject(st.input) // It was parsed when it came from the caller or from an action.
		request.Params = slices.Concat(st.target.Parameters, params).Object()
	}
	a := s.config.Invoker.Invoke(ctx, request)
	runtime.KeepAlive(st.target) // Other calls find the code through it meanwhile.
	if a.Response.Status == whisk.InternalError && s.ctx.Err() != nil {
		a.Response = whisk.Failure(whisk.InternalError, interruption)
	} else if tooDeep(a.Response.Result) {
		a.Response = whisk.Failure(whisk.DeveloperError, "The action did not produce a valid JSON or JSON Array response: "+errTooDeep.Error())
	}
	return a
}

// annotations say how the step's action was reached.
func (st *step) annotations() (annotations whisk.KeyValues) {
	if st.cause != "" {
		annotations = annotations.With("causedBy", sequenceKind)
	}
	if st.target.binding != "" {
		annotations = annotations.With("binding", st.target.binding)
	}
	return annotations
}

// newRecord starts one that does not come from the invoker.
func (u user) newRecord(id string, e *entity) *whisk.Activation {
	now := time.Now().UnixMilli()
	return &whisk.Activation{
		ID: id, Namespace: u.namespace, Subject: u.namespace, Name: e.Name, Version: e.Version,
		Start: now, End: now, Logs: []string{}, Annotations: whisk.KeyValues{},
	}
}

func (st *step) newActionRecord() *whisk.Activation {
	a := st.newRecord(st.id, &st.target.entity)
	a.Cause = st.cause
	a.Annotations = st.annotations().With("path", st.target.name().String()).
		With("waitTime", time.Since(st.received).Milliseconds()).With("kind", st.target.Exec.Kind)
	if st.isComposition() {
		a.Annotations = a.Annotations.With("kind", sequenceKind).With("conductor", true)
	}
	return a
}
