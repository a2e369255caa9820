package main

import (
	"errors"

	"fireworks/internal/wire"
)

// train lets a launcher that is on its way to a snapshot serve activations, within the action's memory limit.
func (a *agent) train(load *wire.Message, memoryBytes int64) *wire.Message {
	if err := a.limitMemory(memoryBytes); err != nil {
		return platformFault(err)
	}
	// The next frame overwrites the load.
	a.training = &wire.Message{Program: wire.Program{MemoryBytes: load.MemoryBytes}}
	a.serving = true
	return &wire.Message{Type: wire.Loaded}
}

// save takes that launcher on to its hypercall, and leaves clones nothing that an activation has printed.
func (a *agent) save() *wire.Message {
	load := a.training
	if load == nil || len(a.running) > 0 {
		return platformFault(errors.New("the guest is not one to be saved now"))
	}
	a.training, a.serving = nil, false
	if err := a.machine.names.keepResolving(); err != nil {
		return platformFault(err)
	}
	a.logs.take(0)
	a.launcher.calls.sendPlain(wire.Save, 0, 0, nil, nil, nil)
	reply := a.prepare(load, "after its activations")
	for fromLauncher(a.launcher.calls) != nil {
		continue
	}
	for id := range a.logs.sheets {
		if id != 0 {
			delete(a.logs.sheets, id)
		}
	}
	return reply
}
