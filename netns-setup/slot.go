package netsetup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

const (
	// TapName is the same in every slot, since a Firecracker snapshot keeps it.
	TapName = "tap0"
	// GID is the group of every hypervisor, and the users of slots follow it.
	GID = 1_980_000
)

// A Slot is one VM's network.
type Slot struct {
	// UID is the user that the slot's hypervisor runs as.
	UID int

	*enclave
	network *Network
	index   int
	// raiseTap sets the tap up, once, from inside the slot. That must follow its opening: a tap that is up already drops
	// packets until a kernel worker has noticed its carrier, and a lost SYN costs a second.
	raiseTap func() error

	// ctx ends when the slot closes, and with it all that serves the guest.
	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
	// apiCalls counts the guest's open connections to the API host.
	apiCalls atomic.Int32
	// tenant is nil until Admit.
	tenant atomic.Pointer[Tenant]
	notes  notes
}

// NewSlot makes a slot for the VM with that ID.
func (n *Network) NewSlot(vm string) (_ *Slot, err error) {
	index, err := n.reserve(vm)
	if err != nil {
		return nil, err
	}
	s := &Slot{UID: GID + 1 + n.instance*SlotsPerInstance + index, network: n, index: index}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = fmt.Errorf("make a network slot: %w", errors.Join(err, s.Close()))
		}
	}()
	host, _ := n.addresses(index)
	link := n.linkOf(index)
	if s.enclave, err = newEnclave(link, host); err != nil {
		return nil, err
	}
	if err := errors.Join(setForwarding(link, on), s.Do(s.furnish), s.awaitCarrier()); err != nil {
		return nil, err
	}
	return s, s.forwardServices()
}

// furnish runs inside the slot.
func (s *Slot) furnish() error {
	// The guest has no IPv6, and cannot get any through a slot that drops it. A kernel without IPv6 has no such file.
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/all/disable_ipv6", []byte("1"), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: TapName}, Mode: netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR, Owner: uint32(s.UID), Group: GID,
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return fmt.Errorf("add a tap (is /dev/net/tun there?): %w", err)
	}
	s.raiseTap = sync.OnceValue(func() error { return netlink.LinkSetUp(tap) })
	host, own := s.network.addresses(s.index)
	gatewayMAC, _ := net.ParseMAC(wire.GatewayMAC)
	guestMAC, _ := net.ParseMAC(wire.GuestMAC)
	return errors.Join(
		restore(fmt.Sprintf(slotRules, TapName, vethName, wire.GuestIP, own)),
		os.WriteFile(forwardingSwitch, []byte(on), 0),
		netlink.LinkSetHardwareAddr(tap, gatewayMAC),
		netlink.AddrAdd(tap, address(netip.MustParseAddr(wire.GatewayIP), wire.PrefixLen)),
		netlink.AddrAdd(tap, address(netip.MustParseAddr(wire.MMDSIP), 32)),
		// A queue would add to each packet's cost, and gain nothing on a link without a wire.
		netlink.QdiscAdd(&netlink.GenericQdisc{
			QdiscAttrs: netlink.QdiscAttrs{LinkIndex: tap.Index, Parent: netlink.HANDLE_ROOT}, QdiscType: "noqueue",
		}),
		netlink.NeighAdd(&netlink.Neigh{
			LinkIndex: tap.Index, IP: net.ParseIP(wire.GuestIP), HardwareAddr: guestMAC, State: netlink.NUD_PERMANENT,
		}),
		netlink.RouteAdd(&netlink.Route{Gw: host.AsSlice()}))
}

// slotRules lets through only what the guest sends from its own address and NAT can rewrite, and the replies. The
// guest of a restored snapshot may send in the middle of a connection, which is answered with a reset. Clones
// share the secret from which their kernels pick source ports, so NAT picks anew. Otherwise two that connect at once would
// clash in the host's table of connections, which drops one's SYN.
const slotRules = `*filter
:INPUT DROP
:FORWARD DROP
-A INPUT -i %[1]s -s %[3]s -j ACCEPT
-A FORWARD -i %[1]s -s %[3]s -p tcp ! --syn -m conntrack --ctstate NEW -j REJECT --reject-with tcp-reset
-A FORWARD -i %[1]s -o %[2]s -s %[3]s -m conntrack --ctstate NEW,ESTABLISHED,RELATED -j ACCEPT
-A FORWARD -i %[2]s -o %[1]s -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
COMMIT
*nat
-A POSTROUTING -o %[2]s -j SNAT --to-source %[4]s --random-fully
COMMIT
`

// OpenTap attaches to the tap, for a hypervisor that takes a descriptor.
func (s *Slot) OpenTap() (tap *os.File, err error) {
	err = s.Do(func() error {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		request, _ := unix.NewIfreq(TapName)
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
		if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		if err := s.raiseTap(); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		tap = os.NewFile(uintptr(fd), TapName)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("open the tap: %w", err)
	}
	return tap, nil
}

// DialGuest connects to a port of the slot's guest, whose hypervisor must have opened the tap. No guest speaks first.
func (s *Slot) DialGuest(ctx context.Context, port uint16) (conn *net.TCPConn, err error) {
	err = s.Do(func() error {
		if err := s.raiseTap(); err != nil {
			return fmt.Errorf("set the tap up: %w", err)
		}
		// A paused guest answers no keep-alive probes.
		dialer := net.Dialer{KeepAlive: -1}
		conn, err = dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(netip.MustParseAddr(wire.GuestIP), port))
		return err
	})
	return conn, err
}

// closeWithSlot closes something when the slot closes, or sooner when the result is called.
func (s *Slot) closeWithSlot(c io.Closer) (now func()) {
	stop := context.AfterFunc(s.ctx, func() { c.Close() })
	return func() { stop(); c.Close() }
}

// Close removes the slot, and resets the connections that its guest has left open. Its hypervisor must have ended.
func (s *Slot) Close() error {
	s.cancel()
	s.serving.Wait()
	s.notes.close()
	flows, listErr := s.openFlows()
	err := s.close()
	if err := errors.Join(listErr, s.network.hangUp(s.index, flows)); err != nil {
		_, own := s.network.addresses(s.index)
		s.network.config.Log.Warn("could not close all of a VM's connections", "vm", s.network.owner(own), "error", err)
	}
	return errors.Join(err, s.network.vacate(s.index))
}

// ownProcessGroup keeps a terminal's Ctrl-C from reaching a helper, so that we decide the order of the teardown.
func ownProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
