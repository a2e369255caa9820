package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

// The ways in which a reply fails to come.
var (
	ErrLost   = errors.New("the guest ended")
	ErrSilent = errors.New("no answer")
	// ErrUnfit is the guest's own word, and so proves nothing once an action has run in it.
	ErrUnfit = errors.New("the guest is unfit")
	// ErrStopped is never the guest's doing, since no guest can signal its hypervisor.
	ErrStopped = errors.New("something on the host has stopped the hypervisor")
	// ErrNotSent goes with another error, and says that the guest has got none of the request.
	ErrNotSent = errors.New("the request was not sent")
)

// A channel matches the agent's replies to requests. The guest is not trusted: it can only answer what was asked, once.
type channel struct {
	conn *net.TCPConn
	// done is closed when no more replies can come.
	done chan struct{}

	// writing is held from the start of a frame to its end.
	writing chan struct{}
	// awake is whether the guest has had a Wake since it was started, probed or frozen.
	awake bool

	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]waiter
}

type waiter struct {
	answer chan *wire.Message
	tap    Tap
}

func newChannel(conn *net.TCPConn, exited <-chan struct{}, keep int) *channel {
	c := &channel{conn: conn, done: make(chan struct{}), writing: make(chan struct{}, 1), waiting: map[uint32]waiter{}}
	// An orderly close would keep the namespace alive, waiting for a guest that is gone.
	_ = conn.SetLinger(0)
	go func() { <-exited; conn.Close() }()
	go c.receive(keep)
	return c
}

func (c *channel) receive(keep int) {
	defer close(c.done)
	defer c.conn.Close()
	for r := bufio.NewReader(c.conn); ; {
		reply, err := wire.Read(r, keep)
		if err != nil || reply.LogBytes < 0 || reply.LogBytes > len(reply.Body) {
			return
		}
		c.mu.Lock()
		w, asked := c.waiting[reply.ID]
		isLines := reply.Type == wire.Log && w.tap.isWanted()
		if !isLines {
			delete(c.waiting, reply.ID)
		}
		c.mu.Unlock()
		switch {
		case !asked:
			return
		case isLines:
			w.tap.Lines(reply.Body)
		default:
			w.answer <- reply
		}
	}
}

func (c *channel) call(ctx context.Context, request rpc.Request) (*wire.Message, error) {
	answer, tap := make(chan *wire.Message, 1), tapOf(ctx)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = waiter{answer, tap}
	c.mu.Unlock()
	command, wanted := rpc.Command(request), tap.Wanted
	if tap.isWanted() {
		command, wanted = followed{request}, nil
	}
	if err := c.send(ctx, id, command); err != nil {
		return nil, err
	}
	for {
		select {
		case <-wanted:
			wanted = nil
			_ = c.send(ctx, id, rpc.Follow{}) // The other cases report a failure, unless the reply has come.
		case reply := <-answer:
			return reply, nil
		case <-c.done:
			if len(answer) > 0 {
				return <-answer, nil
			}
			return nil, ErrLost
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// send puts a Wake before a request for work where one is due, so that waking costs no round trip. A frame that has
// been begun is finished even if ctx ends, because half of one would spoil the channel for the other activations.
func (c *channel) send(ctx context.Context, id uint32, command rpc.Command) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case c.writing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	messages := []*wire.Message{command.Message()}
	messages[0].ID = id
	switch command.(type) {
	case rpc.Probe, rpc.Freeze:
		c.awake = false
	case rpc.Detach:
		c.awake = true
	case rpc.Follow:
	default:
		if !c.awake {
			messages = []*wire.Message{wake().Message(), messages[0]}
		}
		c.awake = true
	}
	written := make(chan error, 1)
	go func() {
		written <- wire.Write(c.conn, messages...)
		<-c.writing
	}()
	select {
	case err := <-written:
		if err != nil {
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// acknowledge is for a guest that is about to be paused. The host's kernel would hold back the ACK of the last reply, and
// the guest would wake to an overdue timer and send that reply again. Only speed depends on it.
func (c *channel) acknowledge() {
	const timeToArrive = 2 * time.Millisecond
	if raw, err := c.conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
	time.Sleep(timeToArrive)
}

// detach returns once the agent has reset the connection.
func (c *channel) detach(ctx context.Context) error {
	if err := c.send(ctx, 0, rpc.Detach{}); err != nil {
		return err
	}
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
