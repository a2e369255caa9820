package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

// connected returns a channel, and the agent's end of it.
func connected(t *testing.T) (*channel, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	agent, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { agent.Close() })
	return newChannel(conn.(*net.TCPConn), t.Context().Done(), 100), agent
}

// A plain Wake lets user code run, which nothing but an activation or a load may cause.
func TestAGuestIsWokenOnlyForWorkAndAfterEveryProbeOrFreeze(t *testing.T) {
	c, agent := connected(t)
	run := rpc.Run{Params: rpc.Inline{}}
	for _, command := range []rpc.Command{rpc.Probe{}, rpc.Freeze{}, run, run, rpc.Freeze{}, run, rpc.Probe{}, rpc.Detach{}} {
		if err := c.send(t.Context(), 0, command); err != nil {
			t.Fatal(err)
		}
	}
	var got []wire.Type
	for len(got) == 0 || got[len(got)-1] != wire.Detach {
		m, err := wire.Read(agent, 100)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, map[bool]wire.Type{true: "probe", false: m.Type}[m.Probe])
	}
	if want := "[probe freeze wake run run freeze wake run probe detach]"; fmt.Sprint(got) != want {
		t.Errorf("the agent got %v", got)
	}
}

func TestACancelledSendLeavesTheChannelWholeForOthers(t *testing.T) {
	c, agent := connected(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := make(chan error, 1)
	// No socket's buffer holds this much, so the send is under way until the agent reads.
	large := rpc.Run{Params: make(rpc.Inline, 32<<20)}
	go func() { _, err := c.call(ctx, large); cancelled <- err }()
	if m, err := wire.Read(agent, 100); err != nil || m.Type != wire.Wake {
		t.Fatalf("the first frame is %v: %v", m, err)
	}
	cancel()
	if err := <-cancelled; !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled call ended with %v", err)
	}
	go func() {
		for range 2 {
			if m, err := wire.Read(agent, 100); err == nil {
				_ = wire.Write(agent, &wire.Message{Type: wire.Result, ID: m.ID, Body: m.Body})
			}
		}
	}()
	reply, err := c.call(t.Context(), rpc.Run{Params: rpc.Inline("next")})
	if err != nil || string(reply.Body) != "next" {
		t.Errorf("the next call got %v: %v", reply, err)
	}
}

func TestATapGetsLinesOnlyOnceItIsWantedAndTheReplyStillComes(t *testing.T) {
	c, agent := connected(t)
	wanted, lines := make(chan struct{}), make(chan string, 1)
	ctx := WithTap(t.Context(), Tap{wanted, func(text []byte) { lines <- string(text) }})
	expect := func(want string) *wire.Message {
		t.Helper()
		m, err := wire.Read(agent, 100)
		if err != nil || fmt.Sprint(m.Type, " ", m.Followed) != want {
			t.Fatalf("the agent got %+v, and not %s: %v", m, want, err)
		}
		return m
	}
	replies := make(chan *wire.Message)
	call := func() { reply, _ := c.call(ctx, rpc.Run{Params: rpc.Inline{}}); replies <- reply }
	go call()
	expect("wake false")
	expect("run false")
	close(wanted)
	id := expect("follow false").ID
	if err := wire.Write(agent, &wire.Message{Type: wire.Log, ID: id, Body: []byte("line\n")}, &wire.Message{Type: wire.Result, ID: id}); err != nil {
		t.Fatal(err)
	}
	if reply := <-replies; reply == nil || reply.Type != wire.Result || <-lines != "line\n" {
		t.Errorf("the reply is %+v", reply)
	}
	go call()
	expect("run true")
	agent.Close()
	<-replies
}

func TestTheHostsOwnLinesEndTheLogAndReachAFollower(t *testing.T) {
	wanted, tapped := make(chan struct{}), ""
	tap := Tap{Wanted: wanted, Lines: func(text []byte) { tapped += string(text) }}
	reply := &wire.Message{Body: []byte("guest\n{}"), LogBytes: len("guest\n")}
	addLines(reply, tap, []byte("unfollowed\n"))
	close(wanted)
	addLines(reply, tap, []byte("followed\n"))
	if log, rest := string(reply.Body[:reply.LogBytes]), string(reply.Body[reply.LogBytes:]); log != "guest\nunfollowed\nfollowed\n" || rest != "{}" || tapped != "followed\n" {
		t.Errorf("the log is %q, the result %q, and the follower got %q", log, rest, tapped)
	}
}
