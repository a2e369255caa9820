package e2e

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	netsetup "fireworks/netns-setup"
)

// A peer stands in for a guest on KVM. It is this kernel's own network stack behind a slot's tap, so it answers in
// microseconds, where an emulated guest takes long enough to hide a race.
type peer struct {
	testbed.Namespace
	tap      *os.File
	listener net.Listener
	slot     *netsetup.Slot
	slotTap  *os.File
}

func openTap(name string) (*os.File, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	request := must(unix.NewIfreq(name))
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	return os.NewFile(uintptr(fd), name), err
}

func newPeer() *peer {
	p := &peer{Namespace: must(testbed.NewNamespace())}
	must(0, p.Do(func() (err error) {
		p.tap = must(openTap("eth0"))
		must(testbed.Shell(fmt.Sprintf(`echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
			printf '%%s\n' 'link set eth0 address %s up' 'address add %s/%d dev eth0' 'neighbour add %s lladdr %s dev eth0' 'route add default via %[4]s' | ip -batch -`,
			wire.GuestMAC, wire.GuestIP, wire.PrefixLen, wire.GatewayIP, wire.GatewayMAC)))
		p.listener, err = net.Listen("tcp4", fmt.Sprint(":", wire.AgentPort))
		return err
	}))
	return p
}

// restore gives the peer a slot, and opens its tap as Firecracker does: at the last moment, and by itself.
func (p *peer) restore(t *testing.T, network *netsetup.Network, asSpare bool) *net.TCPConn {
	if p.slot = must(network.NewSlot(whisk.NewID())); asSpare {
		time.Sleep(50 * time.Millisecond)
	}
	must(0, p.slot.Do(func() (err error) { p.slotTap, err = openTap(netsetup.TapName); return err }))
	relay := func(to, from *os.File) {
		for frame := make([]byte, 64<<10); ; {
			size, err := from.Read(frame)
			if err != nil {
				return
			}
			_, _ = to.Write(frame[:size])
		}
	}
	go relay(p.tap, p.slotTap)
	go relay(p.slotTap, p.tap)
	return must(p.slot.DialGuest(t.Context(), wire.AgentPort))
}

func (p *peer) close() {
	p.listener.Close()
	p.tap.Close()
	p.slotTap.Close()
	p.Close()
	must(0, p.slot.Close())
}

// dial connects from that port, or from any if it is 0.
func dial(from testbed.Namespace, port int, to string, timeout time.Duration) (conn *net.TCPConn, err error) {
	err = from.Do(func() error {
		opened, err := (&net.Dialer{Timeout: timeout, LocalAddr: &net.TCPAddr{Port: port}}).Dial("tcp4", to)
		conn, _ = opened.(*net.TCPConn)
		return err
	})
	return conn, err
}

// hangUp returns how many segments the connection had to send again.
func hangUp(conn *net.TCPConn) (resent int) {
	must(0, must(conn.SyscallConn()).Control(func(fd uintptr) {
		resent = int(must(unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)).Total_retrans)
	}))
	must(0, conn.SetLinger(0))
	conn.Close()
	return resent
}

// openNetwork is the product's network with no VM, which is closed when the test ends or sooner.
func openNetwork(t *testing.T, config netsetup.Config) (network *netsetup.Network, log *lockedBuffer, stop func()) {
	log = &lockedBuffer{}
	config.Log = slog.New(slog.NewTextHandler(log, nil))
	network = must(netsetup.Open(t.Context(), config))
	stop = sync.OnceFunc(func() { check(t, network.Close()) })
	t.Cleanup(stop)
	return network, log, stop
}

const publicWeb = testbed.PublicIP + ":" + testbed.WebPort

func TestAGuestThatAnswersInMicrosecondsLosesNoPacket(t *testing.T) {
	checkForLeaks(t)
	network, _, _ := openNetwork(t, netsetup.Config{APIAddress: "127.0.0.1:" + testbed.WebPort})
	var mu sync.Mutex
	resent := map[string]int{}
	var clones sync.WaitGroup
	// Slots come and go side by side, as in a burst, which keeps the kernel's own workers waiting.
	for range 4 {
		clones.Go(func() {
			for round := range 10 {
				p := newPeer()
				first := p.restore(t, network, round%2 == 0)
				// Clones pick the same source ports.
				out := must(dial(p.Namespace, 40000, publicWeb, patience))
				api := must(dial(p.Namespace, 40001, fmt.Sprint(wire.GatewayIP, ":", wire.APIPort), patience))
				mu.Lock()
				for name, conn := range map[string]*net.TCPConn{"to the agent": first, "to the outside": out, "to the API": api} {
					resent[name] += hangUp(conn)
				}
				mu.Unlock()
				p.close()
			}
		})
	}
	clones.Wait()
	equal(t, "the SYNs that were sent again", resent, object{"to the agent": 0, "to the outside": 0, "to the API": 0})
}

func TestClonesThatPickTheSameSourcePortLeaveTheirSlotsFromDifferentOnes(t *testing.T) {
	checkForLeaks(t)
	network, _, _ := openNetwork(t, netsetup.Config{AllowEgress: []netip.Prefix{netip.MustParsePrefix(testbed.HostIP + "/32")}})
	server := must(net.Listen("tcp4", testbed.HostIP+":0"))
	defer server.Close()
	ports := map[string]bool{}
	for range 4 {
		p := newPeer()
		hangUp(p.restore(t, network, false))
		conn := must(dial(p.Namespace, 40000, server.Addr().String(), patience))
		accepted := must(server.Accept())
		ports[strconv.Itoa(accepted.RemoteAddr().(*net.TCPAddr).Port)] = true
		hangUp(conn)
		_, _ = io.Copy(io.Discard, accepted)
		accepted.Close()
		p.close()
	}
	// Two of them agree by chance once in ten thousand runs.
	if len(ports) < 3 {
		t.Errorf("they came from the ports %v", ports)
	}
}

// reaches reports whether a connection comes about within two seconds.
func reaches(from testbed.Namespace, to string) bool {
	conn, err := dial(from, 0, to, 2*time.Second)
	if err == nil {
		hangUp(conn)
	}
	return err == nil
}

func shell(script string) string { return strings.TrimSpace(must(testbed.Shell(script))) }
