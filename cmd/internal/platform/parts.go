package platform

import (
	"fireworks/internal/kinds"
	"fireworks/invoker"
	"fireworks/microvm/choose"
	netsetup "fireworks/netns-setup"
	"fireworks/snapshotter"
)

// InvokerConfig is what the invoker was made from.
func (p *Platform) InvokerConfig() invoker.Config { return p.config }

// StoreConfig is what the snapshotter was made from.
func (p *Platform) StoreConfig() snapshotter.Config { return p.store }

// Hypervisor is the one that was chosen.
func (p *Platform) Hypervisor() choose.Choice { return p.hypervisor }

// Kinds say what runs an action.
func (p *Platform) Kinds() kinds.Table { return p.config.Kinds }

// Network is that of the slots.
func (p *Platform) Network() *netsetup.Network { return p.network }

// ImageDamage names the files of guest images that are missing or have been written to.
func (p *Platform) ImageDamage() error { return p.images.Damage() }

// OnTeardown adds a step, which runs before all that are there.
func (p *Platform) OnTeardown(undo func() error) { p.undo = append(p.undo, undo) }
