package standalone

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// A deployment is what this process holds for one action's name.
type deployment struct {
	// decoding is held while the code is read into memory, so that a burst of calls does that once.
	decoding sync.Mutex

	// changing orders the changes to the action. Calls never take it, since it is held while snapshots are given up.
	changing sync.Mutex
	// abandon stops waiting for the action's first snapshot, and returns when that wait is over.
	abandon func()
}

func (s *Server) deployment(action name) *deployment {
	d, known := s.deployments.Load(action)
	if !known {
		d, _ = s.deployments.LoadOrStore(action, &deployment{abandon: func() {}})
	}
	return d.(*deployment)
}

// request is a call of an action that is no sequence, with its default parameters only.
func (t *target) request(u user) invoker.Request {
	return invoker.Request{
		Action: &whisk.Action{
			Path: t.Namespace, Name: t.Name, Version: t.Version, Kind: t.Exec.Kind, Main: t.Exec.Main, Image: t.Exec.Image,
			Code: t.code.Code, Limits: t.Limits, Annotations: t.Annotations,
		},
		Namespace: u.namespace, Subject: u.namespace, APIKey: u.key,
		Params: t.Parameters.Object(), InitArgs: t.Parameters.InitKeys(), Defaults: t.Parameters, Epoch: t.epoch,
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
	s.memory.code.drop(action)

	var successor *whisk.Action
	// The old snapshots have to go even if the server has begun to stop.
	t, err := s.loadOnce(context.WithoutCancel(s.ctx), u.namespace, action)
	if err == nil && t.runsAs(action) {
		successor = t.request(u).Action
	} else if missing(err) {
		err = nil
	}
	if err := errors.Join(err, s.config.Invoker.Forget(action.String(), successor)); err != nil {
		s.config.Log.Error("could not replace an action's snapshots", "action", action, "error", err)
	}
	if successor == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	over, size := make(chan struct{}), int64(t.code.cost())
	d.abandon = func() { cancel(); <-over }
	s.working.Go(func() {
		defer close(over)
		defer cancel()
		err := s.prepare(ctx, u, action, size)
		// The developer hears of a fault in the code when the action is invoked, as in OpenWhisk.
		if _, developers := errors.AsType[*invoker.CodeError](err); err != nil && !developers && ctx.Err() == nil && !errors.Is(err, context.Canceled) {
			s.config.Log.Error("could not prepare an action", "action", action, "error", err)
		}
	})
}

// runsAs reports whether the target is stored code, and has that name of its own and not through a binding.
func (t *target) runsAs(action name) bool {
	return !t.isSequence() && t.builtin == nil && t.name() == action
}

// prepare waits for an action's first snapshot. Until its turn comes, its code is in the database only.
func (s *Server) prepare(ctx context.Context, u user, action name, size int64) error {
	leave, err := s.memory.builds.passForLong(ctx, u.namespace, size)
	if err != nil {
		return err
	}
	defer leave()
	t, err := s.loadOnce(ctx, u.namespace, action)
	if missing(err) || err == nil && !t.runsAs(action) {
		return nil // A later change has its own redeploy.
	} else if err != nil {
		return err
	}
	defer runtime.KeepAlive(t) // Calls find the code through it meanwhile.
	return s.config.Invoker.Prepare(ctx, t.request(u))
}
