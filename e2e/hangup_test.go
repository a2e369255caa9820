package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/e2e/testbed"
	netsetup "fireworks/netns-setup"
)

// A listeningPeer accepts connections, and would keep them for ever.
type listeningPeer struct{ *net.TCPListener }

// newListeningPeer listens on the host, or outside it.
func newListeningPeer(t *testing.T, ip string) (db listeningPeer) {
	listen := func() error {
		listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(t.Context(), "tcp4", ip+":0")
		db.TCPListener, _ = listener.(*net.TCPListener)
		return err
	}
	if ip == testbed.HostIP {
		check(t, listen())
	} else {
		check(t, world.Outside(listen))
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func (db listeningPeer) next(t *testing.T) *net.TCPConn {
	t.Helper()
	check(t, db.SetDeadline(time.Now().Add(patience)))
	conn, err := db.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// hasNoMore checks that hanging up has completed no new connection.
func (db listeningPeer) hasNoMore(t *testing.T) {
	t.Helper()
	check(t, db.SetDeadline(time.Now().Add(50*time.Millisecond)))
	if _, err := db.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the peer got one more connection, or %v", err)
	}
}

// wasReset asks the kernel, since a read cannot tell a reset from the end of a half-closed connection.
func wasReset(conn *net.TCPConn) (closed bool) {
	must(0, must(conn.SyscallConn()).Control(func(fd uintptr) {
		closed = must(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)).State == unix.BPF_TCP_CLOSE
	}))
	return closed
}

// awaitReset is far less patient than other waits, since the promise is one of seconds.
func awaitReset(t *testing.T, what string, conn *net.TCPConn) {
	t.Helper()
	for began := time.Now(); !wasReset(conn); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatalf("the peer still has the connection %s", what)
		}
	}
}

var allowHost = netsetup.Config{AllowEgress: []netip.Prefix{netip.MustParsePrefix(testbed.HostIP + "/32")}}

// connectedPeer is a stand-in guest in a slot, with a function that opens connections from it.
func connectedPeer(t *testing.T, network *netsetup.Network) (*peer, func(to string) *net.TCPConn) {
	p := newPeer()
	hangUp(p.restore(t, network, false))
	return p, func(to string) *net.TCPConn {
		conn := must(dial(p.Namespace, 0, to, patience))
		t.Cleanup(func() { hangUp(conn) })
		return conn
	}
}

func TestASlotThatClosesResetsItsConnectionsInWhateverStateTheyAre(t *testing.T) {
	checkForLeaks(t)
	network, log, _ := openNetwork(t, allowHost)
	for _, ip := range []string{testbed.PublicIP, testbed.HostIP} {
		db := newListeningPeer(t, ip)
		p, connect := connectedPeer(t, network)
		neighbour, connectNeighbour := connectedPeer(t, network)
		t.Cleanup(neighbour.close)
		connectNeighbour(db.Addr().String())
		neighbours, conns := db.next(t), map[string]*net.TCPConn{}
		for state, reach := range map[string]func(guest, db *net.TCPConn){
			"that is idle": func(guest, db *net.TCPConn) {
				must(guest.Write([]byte("?")))
				must(db.Read(make([]byte, 1)))
			},
			"that it has half closed":        func(guest, db *net.TCPConn) { check(t, db.CloseWrite()); must(io.ReadAll(guest)) },
			"that the guest has half closed": func(guest, db *net.TCPConn) { check(t, guest.CloseWrite()); must(io.ReadAll(db)) },
			"whose window is full": func(_, db *net.TCPConn) {
				check(t, db.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
				_, _ = db.Write(make([]byte, 16<<20))
			},
			"on which it is still sending": func(guest, db *net.TCPConn) {
				go func() { _, _ = io.Copy(io.Discard, guest) }()
				go func() {
					for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
						_, err = db.Write(make([]byte, 1000))
					}
				}()
			},
		} {
			guest := connect(db.Addr().String())
			conns[state] = db.next(t)
			reach(guest, conns[state])
		}
		for n := range 300 {
			connect(db.Addr().String())
			conns[fmt.Sprint("with the number ", n)] = db.next(t)
		}
		began := time.Now()
		p.close()
		t.Log("the slot closed in", time.Since(began))
		for state, conn := range conns {
			awaitReset(t, state, conn)
		}
		equal(t, "whether another slot's connection was reset", wasReset(neighbours), false)
		db.hasNoMore(t)
	}
	equal(t, "the log", log.String(), "")
}

func TestHangingUpOutlastsLostPacketsAndGivesUpOnASilentPeer(t *testing.T) {
	checkForLeaks(t)
	network, log, _ := openNetwork(t, netsetup.Config{})
	p, connect := connectedPeer(t, network)
	outside := func(script string) {
		check(t, world.Outside(func() error { _, err := testbed.Shell(script); return err }))
	}
	losing := func(packets string) *net.TCPConn {
		db := newListeningPeer(t, testbed.PublicIP)
		connect(db.Addr().String())
		conn := db.next(t)
		rule := fmt.Sprintf("INPUT -p tcp --dport %d %s -j DROP", db.Addr().(*net.TCPAddr).Port, packets)
		outside("iptables -I " + rule)
		t.Cleanup(func() { outside("iptables -D " + rule) })
		return conn
	}
	const first = " -m statistic --mode nth --every 1000 --packet 0"
	lostSYN, lostReset := losing("--syn"+first), losing("--tcp-flags RST RST"+first)
	losing("")
	p.close()
	awaitReset(t, "whose first SYN was lost", lostSYN)
	awaitReset(t, "whose first reset was lost", lostReset)
	contains(t, "the log", log.String(), "could not close all of a VM's connections", "1 of 3 got no answer")
}

func TestTheStartAfterAKillResetsTheConnectionsOfItsSlots(t *testing.T) {
	// The test runs itself as the instance that is killed.
	const variable = "FIREWORKS_TEST_DATABASES"
	if addresses := os.Getenv(variable); addresses != "" {
		network, _, _ := openNetwork(t, allowHost)
		for address := range strings.FieldsSeq(addresses) {
			_, connect := connectedPeer(t, network)
			connect(address)
		}
		time.Sleep(patience)
		return
	}
	checkForLeaks(t)
	outside, onHost := newListeningPeer(t, testbed.PublicIP), newListeningPeer(t, testbed.HostIP)
	for _, number := range []string{"the same", "another"} {
		stopFirst := func() {}
		if number == "another" {
			_, _, stopFirst = openNetwork(t, allowHost)
		}
		victim := exec.CommandContext(t.Context(), os.Args[0], "-alone", "-test.run", "^"+t.Name()+"$")
		victim.Env, victim.Stdout, victim.Stderr = append(os.Environ(), fmt.Sprint(variable, "=", outside.Addr(), " ", onHost.Addr())), os.Stdout, os.Stderr
		check(t, victim.Start())
		conns := []*net.TCPConn{outside.next(t), onHost.next(t)}
		// Its links go first, so that its stand-in guests get no last word.
		shell(`for link in $(ip -o link | grep -o 'fwks[0-9-]*'); do ip link set $link down; done`)
		check(t, victim.Process.Kill())
		_ = victim.Wait()
		stopFirst()
		equal(t, "whether they were reset already", wasReset(conns[0]) || wasReset(conns[1]), false)
		_, _, stop := openNetwork(t, allowHost)
		for _, conn := range conns {
			awaitReset(t, "after a start with "+number+" number", conn)
		}
		stop()
	}
}

func TestPeersSeeTheirConnectionsEndHoweverAVMEnds(t *testing.T) {
	// The sockets outlive the call, as a pool's do.
	const code = `import socket, time
pool = []
def main(params):
    pool.append(socket.create_connection((params["ip"], params["port"])))
    time.sleep(params["sleep"])
    return {}`
	db := newListeningPeer(t, testbed.PublicIP)
	params := func(sleep int) object {
		return object{"ip": testbed.PublicIP, "port": db.Addr().(*net.TCPAddr).Port, "sleep": sleep}
	}
	kept := action{kind: python, code: code, annotations: object{"fireworks-snapshot": false}}

	// The host is noted before the kill, whose leftovers the server clears.
	checkForLeaks(t)
	killed := newCommand(t, "run", tempFile(t, "pool.py", code), "-t", "300000", "-a", "fireworks-snapshot", "false",
		"-P", tempFile(t, "params.json", string(must(json.Marshal(params(300))))))
	check(t, killed.Start())
	conn := db.next(t)
	check(t, killed.Process.Kill())
	_ = killed.Wait()
	eventually(t, "its VM and link have gone", func() bool { return len(hypervisors()) == 0 && !strings.Contains(shell("ip -o link"), ": fwks") })
	s := startServer(t, "--grace", "0s")
	awaitReset(t, "of a killed instance's VM", conn)

	s.deploy(t, "once", action{kind: python, code: code, annotations: unsnapshotted}).answers(params(0), object{})
	awaitReset(t, "of a VM that is not reused", db.next(t))

	d := s.deploy(t, "kept", kept)
	vm := d.answers(params(0), object{}).VM
	conn = db.next(t)
	signal(hypervisorOf(vm), syscall.SIGKILL)
	awaitReset(t, "of a killed hypervisor", conn)

	d.answers(params(0), object{})
	conn = db.next(t)
	s.awaitMetric(t, `fireworks_pool_vms{state="frozen"} 1`)
	equal(t, "whether freezing reset it", wasReset(conn), false)
	s.call("DELETE", "actions/kept", nil)
	awaitReset(t, "of a deleted action's frozen VM", conn)

	// Loading must fit into the limit too. The agent ends the action itself, and its kernel may then close in the usual way.
	kept.limits = object{"timeout": 10_000}
	s.deploy(t, "late", kept).fails(params(300), developerError, "exceeded its time limits")
	conn = db.next(t)
	check(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the peer still has the connection of a VM past its time limit")
	}
	db.hasNoMore(t)
}
