package sandbox

import (
	"fmt"
	"net"
	"testing"

	"fireworks/internal/wire"
)

// A plain Wake lets user code run, which nothing but an activation or a load may cause.
func TestAGuestIsWokenOnlyForWorkAndAfterEveryProbeOrFreeze(t *testing.T) {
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
	defer agent.Close()
	c := newChannel(conn.(*net.TCPConn), t.Context().Done(), 100)
	for _, request := range []wire.Type{wire.Wake, wire.Freeze, wire.Run, wire.Run, wire.Freeze, wire.Run, wire.Wake, wire.Detach} {
		if err := c.send(t.Context(), &wire.Message{Type: request, Probe: request == wire.Wake}); err != nil {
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
