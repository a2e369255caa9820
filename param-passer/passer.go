// Package passer owns getting an activation's parameters to one VM and to no other: directly, or through Kafka.
package passer

import (
	"context"
	"time"

	"fireworks/internal/wire/rpc"
	netsetup "fireworks/netns-setup"
)

// A Delivery is an activation's parameters on their way.
type Delivery struct {
	// Params go into the request that starts the activation.
	Params rpc.Params
	// MayTake is how long the guest may have to wait for them.
	MayTake time.Duration
	// Failure says why the platform could not supply them, if it could not. A guest's word for that is not enough.
	Failure func(context.Context) error
}

// Direct puts the parameters into the message itself.
type Direct struct{}

// Pass has nothing to wait for.
func (Direct) Pass(_ *netsetup.Slot, _ string, payload []byte) (Delivery, error) {
	return Delivery{Params: rpc.Inline(payload), Failure: func(context.Context) error { return nil }}, nil
}
