package main

import (
	"maps"
	"os"
	"path/filepath"
	"time"

	"fireworks/internal/wire"
	"fireworks/runtimes/agent/archive"
	"fireworks/runtimes/guest"
)

const (
	// compilerBytes is the most that the platform's compilers may add to an action's memory limit.
	compilerBytes = 512 << 20
	// minWarmupTime lets a warm-up load modules and compile, which a short time limit was not chosen for.
	minWarmupTime = time.Minute
)

// load puts the action's files in place and has the launcher load or annotate them.
func (a *agent) load(m *wire.Message) *wire.Message {
	// A connection of ours would be taken for the action's.
	if err := a.machine.hangUp(); err != nil {
		return platformFault(err)
	}
	a.logs.limit = m.LogLimit
	m.Dir = guest.ActionDir
	if m.Archive {
		if err := archive.Unpack(m.Body, guest.ActionDir); err != nil {
			return loadFailure("There was an error uncompressing the action archive: " + err.Error())
		}
	} else {
		m.File = a.launcher.entryFile
		if err := os.WriteFile(filepath.Join(guest.ActionDir, m.File), m.Body, 0o644); err != nil {
			return platformFault(err)
		}
	}
	if err := a.limitMemory(m.MemoryBytes); err != nil {
		return platformFault(err)
	}
	if err := a.nameFor(m); err != nil {
		return platformFault(err)
	}
	if failure := a.relaunchFor(m); failure != nil {
		return failure
	}
	m.Body = nil
	a.launcher.control.send(m)

	patience := time.Duration(m.TimeoutMs) * time.Millisecond
	if m.JIT != nil {
		patience += wire.AnalysisTime
	}
	began := time.Now()
	reply := a.await(patience)
	took := time.Since(began)
	switch {
	case reply.Type != wire.Loaded:
	case m.Snapshot:
		reply = a.prepare(m)
		reply.Preparing, reply.Ns = reply.Type == wire.Failed, took.Nanoseconds()
	default:
		a.serving = true
	}
	return reply
}

func loadFailure(cause string) *wire.Message {
	return &wire.Message{Type: wire.Failed, Error: "Initialization has failed due to: " + cause}
}

// nameFor gives loading its host name. What is loaded for a snapshot belongs to no one VM.
func (a *agent) nameFor(load *wire.Message) error {
	if load.Snapshot {
		return a.machine.names.set([]byte(guest.SharedName))
	}
	env := map[string]string{"HOSTNAME": string(a.machine.names.current)}
	maps.Copy(env, load.Env)
	load.Env = env
	return nil
}

func (a *agent) limitMemory(bytes int64) error {
	return a.group.set("memory.max", a.idleBytes+bytes)
}

// prepare follows the launcher from Loaded to its hypercall, and judges whether clones of it would be sound.
func (a *agent) prepare(load *wire.Message) *wire.Message {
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
	if m.Type != wire.Hypercall {
		return m
	}
	if err := a.group.freeze(); err != nil {
		return platformFault(err)
	}
	if err := a.limitMemory(load.MemoryBytes + min(max(m.OverheadBytes, 0), compilerBytes)); err != nil {
		return platformFault(err)
	}
	if a.group.stat("memory.events", "oom_kill") > 0 {
		return a.death()
	}
	a.atHypercall = true

	connections, err := openConnections()
	switch {
	case err != nil:
		return platformFault(err)
	case m.Unsafe != "":
	case a.group.processes() > 1:
		m.Unsafe = "a child process was still running after loading, and its random state cannot be renewed"
	case len(connections) > 0 && !m.AfterRestore:
		m.Unsafe = "a connection to " + connections[0].peer() + " was open after loading. " +
			"To keep the snapshot, close it in a beforeSnapshot hook and open a new one in afterRestore"
	default:
		if err := abort(connections); err != nil {
			return platformFault(err)
		}
	}
	return m
}
