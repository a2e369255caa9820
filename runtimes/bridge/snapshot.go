package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"fireworks/internal/wire"
)

// stopBeforeStart leaves a guest in which the action has never run.
func (b *bridge) stopBeforeStart() error {
	hypercall := &wire.Message{Type: wire.Hypercall}
	if b.load.Server.Stage == wire.Compiled {
		if compiled, err := compileOnce(b.load); err != nil {
			return err
		} else if !compiled {
			hypercall.Unsafe = "its server has started it without compiling"
		}
	}
	debug.FreeOSMemory()
	send(b.control, hypercall)
	return nil
}

// startForSnapshot returns in a clone.
func (b *bridge) startForSnapshot() error {
	entry, agents, err := withJavaAgent(b.load.Server.Entrypoint, b.load.Main)
	if err != nil {
		return err
	}
	if err := b.initialize(entry); errors.Is(err, errNeverListened) {
		const why = "its server ended before it listened, as a JVM does that lacks the module java.instrument and so cannot be reseeded"
		b.say(wire.Loaded)
		send(b.control, &wire.Message{Type: wire.Hypercall, Unsafe: why})
		return b.resume()
	} else if err != nil {
		return err
	}
	b.say(wire.Loaded)
	for _, input := range b.load.Warmup {
		b.say(wire.Warming)
		if err := b.warmUp(input); err != nil {
			return err
		}
		b.say(wire.Warmed)
	}
	// Traffic comes after this, so a JVM that is started for each call neither pays for the agent nor is remembered.
	b.jvms = agents.close()
	if b.load.Traffic {
		if err := b.serveTraffic(); err != nil {
			return err
		}
	}
	return b.snapshot()
}

// serveTraffic returns when the host wants the snapshot.
func (b *bridge) serveTraffic() error {
	for _, j := range b.jvms {
		if err := j.tell("serving"); err != nil {
			return err
		}
	}
	b.say(wire.Serving)
	err := b.runActivations(false)
	// One marker that came late must not cost every clone the end of its logs.
	b.server.output.unmarked = false
	return err
}

// snapshot returns in a clone.
func (b *bridge) snapshot() error {
	hypercall := &wire.Message{Type: wire.Hypercall}
	running := processes()
	hypercall.Unsafe = whyNotRenewable(running, b.jvms, b.load.AcceptsSharing)
	for _, p := range running {
		if p.isJVM && b.load.Traffic {
			calmCompilers(p.pid)
		}
	}
	for _, j := range b.jvms {
		if hypercall.Unsafe == "" {
			if err := j.prepare(b.load.AcceptsSharing, hypercall); err != nil {
				return err
			}
		}
	}
	if hypercall.Unsafe == "" {
		awaitIdle()
	}
	b.server.output.flush()
	debug.FreeOSMemory()
	send(b.control, hypercall)
	return b.resume()
}

// warmUp ends the bridge after a developer error, since OpenWhisk would not use that container again. The host then
// makes the snapshot without the warm-up.
func (b *bridge) warmUp(input []byte) error {
	env := maps.Clone(b.load.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return !strings.HasPrefix(name, "__OW_") || name == "__OW_API_HOST" })
	// Servers expect all three.
	env["__OW_ACTIVATION_ID"], env["__OW_TRANSACTION_ID"] = strings.Repeat("0", 32), "warm-up"
	env["__OW_DEADLINE"] = strconv.FormatInt(time.Now().UnixMilli()+max(b.load.TimeoutMs, 60_000), 10)
	got, err := b.run(encode(wire.Payload{Env: env, Value: input}))
	if err == nil && !got.ok {
		fmt.Fprintf(os.Stderr, "fireworks: the server answered a warm-up with %.500s\n", got.body)
		return errNoAnswer
	}
	return err
}

func (b *bridge) resume() error {
	m := receive(b.control)
	for ; m.Probe; m = receive(b.control) {
		b.say(wire.Alive)
	}
	var err error
	for _, j := range b.jvms {
		err = errors.Join(err, j.tell("resume "+string(m.Body)))
	}
	return err
}
