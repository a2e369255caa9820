package main

import (
	"time"

	"fireworks/internal/wire"
)

// run fetches an activation's parameters and hands them to the launcher. relay sends the answer.
func (a *agent) run(m *wire.Message) {
	payload, err := a.fetch(m)
	if err != nil {
		a.reply(m.ID, platformFault(err))
		return
	}
	a.mu.Lock()
	ending := a.ending
	if ending == nil {
		a.running[m.ID] = time.AfterFunc(time.Duration(m.TimeoutMs)*time.Millisecond, func() {
			a.finish(m.ID, &wire.Message{Type: wire.Failed, Fault: wire.FaultTimeout})
		})
	}
	a.mu.Unlock()
	if ending != nil {
		a.reply(m.ID, &wire.Message{Type: wire.Failed, Fault: wire.FaultGone, Error: ending.Error})
		return
	}
	// A launcher that is busy does not read, and the host's other messages must not wait for it.
	go a.launcher.calls.send(&wire.Message{Type: wire.Run, ID: m.ID, Body: payload})
}

// finish answers an activation, unless its time limit or its result has got there first.
func (a *agent) finish(id uint32, m *wire.Message) {
	a.mu.Lock()
	timer, unanswered := a.running[id]
	delete(a.running, id)
	a.mu.Unlock()
	if unanswered {
		timer.Stop()
		a.reply(id, m)
	}
}

// relay passes on results until the launcher ends, and then fails what was under way.
func (a *agent) relay() {
	for m := range a.launcher.calls.incoming {
		switch m.Type {
		case wire.Result:
			a.finish(m.ID, m)
		case wire.Log:
			a.mu.Lock()
			if a.running[m.ID] == nil {
				m.ID = 0
			}
			a.mu.Unlock()
			a.logs.add(m.ID, m.Stream, m.Body)
		}
	}
	ending := a.death()
	if m := <-a.launcher.control.incoming; m != nil && m.Type == wire.Failed {
		ending = m
	}
	a.mu.Lock()
	a.ending = ending
	var ids []uint32
	for id := range a.running {
		ids = append(ids, id)
	}
	a.mu.Unlock()
	for _, id := range ids {
		a.finish(id, new(*ending))
	}
}
