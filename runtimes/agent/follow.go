package main

import (
	"slices"

	"fireworks/internal/wire"
)

// follow has a request's log lines sent as they come, until its reply.
func (a *agent) follow(id uint32) { a.followed = append(a.followed, id) }

// showLogs sends the lines that are new. Those from the pipes name no activation, and go with the oldest that is followed.
func (a *agent) showLogs() {
	for _, id := range a.followed {
		a.show(id)
	}
}

// unfollow comes before a request's reply, and sends its last lines.
func (a *agent) unfollow(id uint32) {
	if at := slices.Index(a.followed, id); at >= 0 {
		a.logs.complete(id)
		a.show(id)
		a.followed = slices.Delete(a.followed, at, at+1)
	}
}

func (a *agent) show(id uint32) {
	if piped, own := a.logs.unshown(0), a.logs.unshown(id); len(piped)+len(own) > 0 {
		a.host.sendPlain(wire.Log, id, 0, nil, piped, own)
	}
}
