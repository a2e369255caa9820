package main

import (
	"errors"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// A bridge serves one action, one activation at a time. It ends when that action's server does, and the agent says why.
type bridge struct {
	control, calls *os.File
	load           *wire.Message
	server         *server
	// jvms are those that wait to be told of a restore.
	jvms []*jvm
	// busy is held during an activation.
	busy     sync.Mutex
	watching sync.Once
}

func newBridge() *bridge {
	// A collection that was due by the clock would run in every clone.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(32 << 20)
	unix.CloseOnExec(3)
	unix.CloseOnExec(4)
	return &bridge{control: os.NewFile(3, "control"), calls: os.NewFile(4, "calls")}
}

func receive(channel *os.File) *wire.Message {
	m, err := wire.Read(channel, guest.MaxRequest)
	if err != nil {
		os.Exit(1)
	}
	return m
}

func send(channel *os.File, m *wire.Message) {
	if wire.Write(channel, m) != nil {
		os.Exit(1)
	}
}

func (b *bridge) say(t wire.Type) { send(b.control, &wire.Message{Type: t}) }

func (b *bridge) serve() {
	b.say(wire.Ready)
	err := b.start()
	if err == nil {
		err = b.runActivations(true)
	}
	if b.server != nil {
		b.server.output.flush()
	}
	if refused, ok := errors.AsType[*answer](err); ok {
		send(b.control, &wire.Message{Type: wire.Failed, Refused: true, Body: refused.body})
	} else if !errors.Is(err, errNoAnswer) {
		send(b.control, &wire.Message{Type: wire.Failed, Error: err.Error()})
	}
}

// start returns when the server can take an activation. A clone of a snapshot without a process gets a load of its own.
func (b *bridge) start() error {
	for {
		switch b.load = receive(b.control); {
		case !b.load.Snapshot:
			if err := b.initialize(b.load.Server.Entrypoint); err != nil {
				return err
			}
			b.say(wire.Loaded)
			return nil
		case b.load.Server.Stage == wire.Started:
			return b.startForSnapshot()
		default:
			// Compiling comes after this, and so has the time and memory of the platform's own compilers.
			b.say(wire.Loaded)
			if err := b.stopBeforeStart(); err != nil {
				return err
			}
		}
	}
}

func (b *bridge) initialize(entry wire.Entrypoint) (err error) {
	if b.server, err = startServer(withSavedCompilation(entry), b.load, os.Stdout, os.Stderr); err != nil {
		return err
	}
	conn, err := b.server.awaitListening()
	if err != nil {
		return err
	}
	b.say(wire.Listening)
	defer b.server.output.flush()
	return initialize(conn, b.load)
}

// endWithServer tells the agent in good time that the VM is of no more use, so that the host sends the next activation elsewhere.
func (b *bridge) endWithServer() {
	<-b.server.ended
	b.busy.Lock()
	b.server.output.flush()
	os.Exit(0)
}

// runActivations returns no error only at a save.
func (b *bridge) runActivations(sayEntering bool) error {
	b.watching.Do(func() { go b.endWithServer() })
	for ; ; sayEntering = false {
		request := receive(b.calls)
		if request.Type == wire.Save {
			return nil
		}
		b.busy.Lock()
		if sayEntering {
			b.say(wire.Entering)
		}
		var entered unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &entered) // It cannot fail.
		got, err := b.run(request.Body)
		if err != nil {
			return err
		}
		send(b.calls, &wire.Message{Type: wire.Result, ID: request.ID, Ns: entered.Nano(), Body: got.body, Dropped: got.dropped, Refused: !got.ok})
		b.busy.Unlock()
	}
}

// run returns once the activation's output has been passed on.
func (b *bridge) run(payload []byte) (*answer, error) {
	const markerTime, replyTime = 2 * time.Second, 200 * time.Millisecond
	body, deadline, err := runBody(payload)
	if err != nil {
		return nil, err
	}
	output := b.server.output
	output.expectMarkers()
	got, err := run(body, b.load.ResultLimit)
	if err == nil && got.ok && b.load.Server.MarksLogs && b.load.LogLimit > 0 {
		// The wait must not turn a result into a timeout.
		output.awaitMarkers(min(markerTime, time.Until(deadline)-replyTime))
	}
	output.flush()
	return got, err
}
