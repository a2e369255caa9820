// Package passer owns getting an activation's parameters to one VM and to no other: directly, or through Kafka.
package passer

import (
	"fireworks/internal/wire"
	netsetup "fireworks/netns-setup"
)

// Direct puts the parameters into the message itself.
type Direct struct{}

// Pass returns the message that starts the activation.
func (Direct) Pass(_ *netsetup.Slot, _ string, payload []byte) (*wire.Message, error) {
	return &wire.Message{Type: wire.Run, Body: payload}, nil
}
