package main

import (
	"maps"
	"time"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

const (
	// compilerBytes is the most that the platform's compilers may add to an action's memory limit.
	compilerBytes = 512 << 20
	// learnedCodeBytes is room for the files that are compiled whole while the action loads.
	learnedCodeBytes = 32 << 20
	// minWarmupTime lets a warm-up load modules and compile, which a short time limit was not chosen for.
	minWarmupTime = time.Minute
)

// load puts the action's files in place and has the launcher load or annotate them.
func (a *agent) load(m *wire.Message) *wire.Message {
	// A connection of ours would be taken for the action's.
	if err := a.machine.hangUp(); err != nil {
		return platformFault(err)
	}
	a.loaded, a.logs.limit = true, m.LogLimit
	if failure := a.placeCode(m); failure != nil {
		return failure
	}
	loadingBytes := m.MemoryBytes
	if len(m.Learned) > 0 {
		loadingBytes += learnedCodeBytes
	}
	if err := a.limitMemory(loadingBytes); err != nil {
		return platformFault(err)
	}
	if err := a.nameFor(m); err != nil {
		return platformFault(err)
	}
	if failure := a.relaunchFor(m); failure != nil {
		return failure
	}
	a.launcher.calls.keep = m.ResultLimit
	a.launcher.control.send(m)

	patience := time.Duration(m.TimeoutMs) * time.Millisecond
	if m.JIT != nil {
		patience += wire.AnalysisTime
	}
	began := time.Now()
	reply := a.await(patience)
	if reply.Type == wire.Listening {
		reply = a.await(patience - time.Since(began))
	} else if guest.OnOCI && reply.Fault == wire.FaultTimeout {
		reply.Error = "The image's server did not listen on port 8080."
	}
	took := time.Since(began)
	switch {
	case reply.Type != wire.Loaded:
	case m.Snapshot:
		reply = a.prepare(m, "after loading")
		reply.Preparing, reply.Ns = reply.Type == wire.Failed, took.Nanoseconds()
	default:
		a.serving = true
	}
	return reply
}

func loadFailure(cause string) *wire.Message {
	return &wire.Message{Type: wire.Failed, Error: "Initialization has failed due to: " + cause}
}

// nameFor gives loading its host name. What is loaded for a snapshot belongs to no one VM, unless that one serves callers.
func (a *agent) nameFor(load *wire.Message) error {
	if load.Snapshot && !load.Traffic {
		return a.machine.names.set([]byte(guest.SharedName))
	}
	// The bridge gives the name to the server itself, and these variables to /init.
	if guest.OnOCI {
		return nil
	}
	env := map[string]string{"HOSTNAME": string(a.machine.names.current)}
	maps.Copy(env, load.Env)
	load.Env = env
	return nil
}

func (a *agent) limitMemory(bytes int64) error {
	return a.group.set("memory.max", a.idleBytes+bytes)
}

// prepare follows the launcher to its hypercall, and judges whether clones of it would be sound. With Traffic it stops
// halfway, and is called again for the rest.
func (a *agent) prepare(load *wire.Message, when string) *wire.Message {
	if err := a.limitMemory(load.MemoryBytes + compilerBytes); err != nil {
		return platformFault(err)
	}
	deadline := time.Now().Add(wire.CompileTime)
	m := a.await(wire.CompileTime)
	for m.Type == wire.Warming || m.Type == wire.Warmed {
		patience := time.Until(deadline)
		if m.Type == wire.Warming {
			patience = min(patience, max(minWarmupTime, time.Duration(load.TimeoutMs)*time.Millisecond))
		}
		m = a.await(patience)
	}
	memoryBytes := load.MemoryBytes + min(max(m.OverheadBytes, 0), compilerBytes)
	if m.Type == wire.Serving && load.Traffic {
		return a.train(load, memoryBytes)
	} else if m.Type != wire.Hypercall {
		return m
	}
	if err := a.group.freeze(); err != nil {
		return platformFault(err)
	}
	if err := a.limitMemory(memoryBytes); err != nil {
		return platformFault(err)
	}
	if a.group.stat("memory.events", "oom_kill") > 0 {
		return a.death()
	}
	// Without a process, the guest waits for another load.
	a.atHypercall = load.Server == nil || load.Server.Stage == wire.Started

	connections, err := openConnections()
	switch {
	case err != nil:
		return platformFault(err)
	case m.Unsafe != "":
	// The bridge has judged an image's processes.
	case !guest.OnOCI && a.group.processes() > 1:
		m.Unsafe = "a child process was still running " + when + ", and its random state cannot be renewed"
	case len(connections) > 0 && !m.AfterRestore:
		m.Unsafe = "a connection to " + connections[0].peer() + " was open " + when
		if !guest.OnOCI {
			m.Unsafe += ". To keep the snapshot, close it in a beforeSnapshot hook and open a new one in afterRestore"
		}
	default:
		if err := abort(connections); err != nil {
			return platformFault(err)
		}
	}
	return m
}
