package main

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// An activation is one that has not been answered.
type activation struct {
	id       uint32
	deadline time.Duration
}

// run fetches an activation's parameters and hands them to the launcher. relay sends the answer.
func (a *agent) run(m *wire.Message) {
	switch payload, err := a.fetch(m); {
	case err != nil:
		a.reply(m.ID, platformFault(err))
	case a.ending != nil:
		a.reply(m.ID, &wire.Message{Type: wire.Failed, Fault: wire.FaultGone, Error: a.ending.Error, BeforeMain: a.ending.BeforeMain})
	default:
		a.running = append(a.running, activation{m.ID, now() + time.Duration(m.Ns)})
		a.launcher.calls.sendPlain(wire.Run, m.ID, 0, nil, payload, nil)
	}
}

func tmpIsFull() bool {
	var tmp unix.Statfs_t
	return unix.Statfs("/tmp", &tmp) == nil && (int64(tmp.Bavail)*tmp.Bsize < 1<<20 || tmp.Ffree == 0)
}

func (a *agent) find(id uint32) int {
	for at, running := range a.running {
		if running.id == id {
			return at
		}
	}
	return -1
}

func (a *agent) finish(at int, m *wire.Message) {
	id, last := a.running[at].id, len(a.running)-1
	a.running[at], a.running = a.running[last], a.running[:last]
	a.reply(id, m)
}

// beforeMain reports whether this is a clone of an action's snapshot that has not called main yet.
func (a *agent) beforeMain() bool {
	a.launcher.catchUp()
	return a.resumed && !a.launcher.entered
}

// relay passes on results, and fails the activations whose time is up or whose launcher has ended. It returns the next
// deadline.
func (a *agent) relay() (next time.Duration) {
	if !a.serving {
		return never
	}
	for m := fromLauncher(a.launcher.calls); m != nil; m = fromLauncher(a.launcher.calls) {
		switch at := a.find(m.ID); {
		case m.Type == wire.Result && at >= 0:
			if m.Ns != 0 {
				m.Ns = int64(now()) - m.Ns
			}
			m.TmpFull = bytes.HasPrefix(m.Body, []byte(`{"error"`)) && tmpIsFull()
			a.finish(at, m)
		case m.Type == wire.Log && at >= 0:
			a.logs.add(m.ID, m.Stream, m.Body)
		case m.Type == wire.Log:
			a.logs.add(0, m.Stream, m.Body)
		}
	}
	if a.launcher.calls.ended != nil && a.ending == nil {
		a.ending = a.death()
		if a.ending.BeforeMain = a.beforeMain(); a.launcher.failure != "" {
			a.ending.Fault, a.ending.Error = "", a.launcher.failure
		}
	}
	next = never
	for at := len(a.running) - 1; at >= 0; at-- {
		switch deadline := a.running[at].deadline; {
		case a.ending != nil:
			a.finish(at, new(*a.ending))
		case now() >= deadline:
			a.finish(at, &wire.Message{Type: wire.Failed, Fault: wire.FaultTimeout, BeforeMain: a.beforeMain()})
		default:
			next = min(next, deadline)
		}
	}
	return next
}
