package openwhisk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/tracing"
	"fireworks/snapshotter"
)

// healthTransaction is the ID under which controllers test an invoker.
const healthTransaction = "sid_invokerHealth"

// validController is what Kafka allows in a topic's name. An ack to any other would be retried, and never arrive.
var validController = regexp.MustCompile(`^[\w.-]{1,249}$`)

// A refusal is why an activation does not run, in the form that its caller gets.
type refusal struct {
	status whisk.Status
	reason string
}

func (r *refusal) Error() string { return r.reason }

// activate runs what a message asks for. It returns no record only if there is nobody to give one to. placed is
// the request's Placed.
func (n *Node) activate(ctx context.Context, text []byte, received time.Time, placed func()) (*message, *whisk.Activation) {
	m := new(message)
	// The decoder's error may quote parameters, so it is not logged. It fills in what it can.
	malformed := json.Unmarshal(text, m) != nil
	if m.ActivationID == "" || !validController.MatchString(m.RootControllerIndex.AsString) || m.Transid == nil {
		n.config.Log.Error("dropped a message that is no activation", "bytes", len(text))
		return nil, nil
	}
	span := n.beginSpan(m, received)
	var activation *whisk.Activation
	err := errUnless(!malformed, errors.New("a field of its message has an unknown form"))
	if err == nil {
		activation, err = n.run(tracing.With(ctx, span), m, received, placed)
	}
	if err != nil {
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			n.config.Log.Error("could not prepare an activation", "action", m.actionID(), "activation", m.ActivationID, "error", err)
			refused = &refusal{whisk.InternalError, "Action could not be fetched."}
		}
		activation = refused.record(m)
	}
	span.End(activation)
	n.config.Log.Info("activation", "action", m.actionID(), "activation", m.ActivationID, "namespace", activation.Namespace,
		"status", activation.Response.Status.String(), "durationMs", activation.Duration)
	return m, activation
}

// beginSpan joins the controller's trace. Under FPC the scheduler passes the message's context on unchanged.
func (n *Node) beginSpan(m *message, received time.Time) *tracing.Span {
	tracer := n.config.Tracer
	if tracer == nil {
		return nil
	}
	transaction, _ := m.transaction()
	return tracer.Begin(tracer.ParentInMessage(m.TraceContext), tracing.Call{Name: m.actionID(), Transaction: transaction, Received: received})
}

func (n *Node) run(ctx context.Context, m *message, received time.Time, placed func()) (*whisk.Activation, error) {
	if m.blocked = n.blocked.has(m.User.Namespace.Name); m.blocked {
		return nil, &refusal{whisk.ApplicationError, "The action was not invoked due to a blacklisted namespace."}
	}
	// Code that is slow to come must not hold up other actions.
	slow := time.AfterFunc(time.Second, placed)
	stored, err := n.catalog.use(ctx, m.actionID(), m.Revision, m.User.Namespace.Name)
	slow.Stop()
	if err != nil {
		return nil, err
	}
	action, epoch := stored.Action, n.catalog.epochOf(m.actionID(), stored.revision)
	// The message has the init parameters of the revision that it names, and they must not outlive that revision.
	if m.Revision != "" && m.Revision != stored.revision {
		epoch = snapshotter.StaleEpoch
	}
	if err := m.User.Limits.check(action.Limits); err != nil {
		return nil, &refusal{whisk.ApplicationError, err.Error()}
	}
	params, err := n.config.Keys.unlock(m.Content, m.LockedArgs)
	if err != nil {
		n.config.Log.Error("could not decrypt a parameter", "action", m.actionID(), "activation", m.ActivationID, "error", err)
		return nil, &refusal{whisk.InternalError, "The action's parameters could not be decrypted."}
	}
	if string(params) == "null" {
		params = nil
	}
	var defaults whisk.KeyValues
	if invoker.WarmsUp(action.Annotations) {
		if defaults, err = n.defaults(ctx, stored, m.Action.Binding); err != nil {
			return nil, err
		}
	}
	transaction, began := m.transaction()
	if transaction == healthTransaction {
		// Its API key is new with every start of a controller, and each would leave a snapshot behind.
		unsnapshotted := *action
		unsnapshotted.Annotations = action.Annotations.With("fireworks-snapshot", false)
		action = &unsnapshotted
	}
	activation := n.config.Executor.Invoke(ctx, invoker.Request{
		Action: action, Namespace: m.User.Namespace.Name, Subject: m.User.Subject, APIKey: m.User.Authkey.APIKey,
		Params: params, InitArgs: m.InitArgs, Defaults: defaults, ActivationID: m.ActivationID, TransactionID: transaction,
		Cause: m.Cause, Annotations: m.annotations(), Received: received, Epoch: epoch, Placed: placed,
	})
	activation.Response = admissible(activation.Response, m.User.Limits)
	activation.Annotations = activation.Annotations.With("waitTime", max(0, activation.Start-began.UnixMilli()))
	if activation.Response.Status == whisk.InternalError {
		n.health.doubtVMs()
	}
	return activation, nil
}

func (r *refusal) record(m *message) *whisk.Activation {
	now := time.Now().UnixMilli()
	return &whisk.Activation{
		ID: m.ActivationID, Namespace: m.User.Namespace.Name, Subject: m.User.Subject, Cause: m.Cause,
		Name: m.Action.Name, Version: cmp.Or(m.Action.Version, "0.0.1"), Start: now, End: now,
		Response: whisk.Failure(r.status, r.reason), Logs: []string{},
		Annotations: m.annotations().With("path", m.actionID()).With("kind", "unknown"),
	}
}
