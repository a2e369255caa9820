package standalone

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/store"
)

// A deployment is what this process holds for one action's name.
type deployment struct {
	code atomic.Pointer[decodedCode]

	// changing orders the changes to the action. Calls never take it, since it is held while snapshots are given up.
	changing sync.Mutex
	// abandon stops waiting for the action's first snapshot, and returns when that wait is over.
	abandon func()
}

// decodedCode spares each call the decoding and hashing of up to 48 MiB.
type decodedCode struct {
	revision string
	whisk.Code
}

func (s *Server) deployment(action name) *deployment {
	d, known := s.deployments.Load(action)
	if !known {
		d, _ = s.deployments.LoadOrStore(action, &deployment{abandon: func() {}})
	}
	return d.(*deployment)
}

// load returns the action that a name leads to, ready to run.
func (s *Server) load(n name) (t *target, err error) {
	err = s.store.View(func(tx store.Tx) error {
		if t, err = resolveAction(tx, n); err != nil || t.isSequence() {
			return err
		}
		revision, text := tx.Code(t.name().String())
		d := s.deployment(t.name())
		code := d.code.Load()
		if code == nil || code.revision != revision {
			content := slices.Clone(text)
			if t.Exec.binary() {
				content, _ = fromBase64(string(text))
			}
			code = &decodedCode{revision, whisk.NewCode(content, t.Exec.binary())}
			d.code.Store(code)
		}
		t.code = code.Code
		return nil
	})
	return t, err
}

// request is a call of an action that is no sequence, with its default parameters only.
func (t *target) request(u user) invoker.Request {
	return invoker.Request{
		Action: &whisk.Action{
			Path: t.Namespace, Name: t.Name, Version: t.Version, Kind: t.Exec.Kind, Main: t.Exec.Main,
			Code: t.code, Limits: t.Limits, Annotations: t.Annotations,
		},
		Namespace: u.namespace, Subject: u.namespace, APIKey: u.key,
		Params: t.Parameters.Object(), InitArgs: t.Parameters.InitKeys(), Defaults: t.Parameters,
	}
}

// redeploy follows a change to an action: it drops the VMs and snapshots that the invoker has, and starts on a snapshot
// of what the database holds now, if that is code.
func (s *Server) redeploy(u user, action name) {
	if !s.enter() {
		return
	}
	defer s.working.Done()
	d := s.deployment(action)
	d.changing.Lock()
	defer d.changing.Unlock()
	d.abandon()
	d.code.Store(nil)

	var request invoker.Request
	t, err := s.load(action)
	if err == nil && !t.isSequence() && t.name() == action {
		request = t.request(u)
	} else if missing(err) {
		err = nil
	}
	if err := errors.Join(err, s.config.Invoker.Forget(action.String(), request.Action)); err != nil {
		s.config.Log.Error("could not replace an action's snapshots", "action", action, "error", err)
	}
	if request.Action == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	over := make(chan struct{})
	d.abandon = func() { cancel(); <-over }
	s.working.Go(func() {
		defer close(over)
		defer cancel()
		err := s.config.Invoker.Prepare(ctx, request)
		// The developer hears of a fault in the code when the action is invoked, as in OpenWhisk.
		if _, developers := errors.AsType[*invoker.CodeError](err); err != nil && !developers && !errors.Is(err, context.Canceled) {
			s.config.Log.Error("could not prepare an action", "action", action, "error", err)
		}
	})
}
