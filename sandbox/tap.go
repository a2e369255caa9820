package sandbox

import (
	"context"
	"slices"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

// A Tap gets a copy of a request's log lines while the guest is still at work on it. The reply has them all the same.
type Tap struct {
	// Wanted is closed once somebody wants the lines. Until then the guest does nothing for the tap.
	Wanted <-chan struct{}
	// Lines gets whole lines, starting with those that were written before. It must not wait, since replies come the same way.
	Lines func(text []byte)
}

type tapKey struct{}

// WithTap returns a context for a Call that feeds the tap.
func WithTap(ctx context.Context, tap Tap) context.Context {
	return context.WithValue(ctx, tapKey{}, tap)
}

// tapOf returns one that is never wanted, if there is none.
func tapOf(ctx context.Context) Tap {
	tap, _ := ctx.Value(tapKey{}).(Tap)
	return tap
}

func (t Tap) isWanted() bool {
	select {
	case <-t.Wanted:
		return true
	default:
		return false
	}
}

// addLines puts lines of the host's own at the end of a reply's log.
func addLines(reply *wire.Message, tap Tap, lines []byte) {
	if len(lines) > 0 && tap.isWanted() {
		tap.Lines(lines)
	}
	reply.Body, reply.LogBytes = slices.Insert(reply.Body, reply.LogBytes, lines...), reply.LogBytes+len(lines)
}

// followed is a request for work whose lines are wanted from its start. An agent that is loading reads no Follow.
type followed struct{ rpc.Request }

func (f followed) Message() *wire.Message {
	m := f.Request.Message()
	m.Followed = true
	return m
}
