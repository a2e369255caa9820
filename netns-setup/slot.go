package netsetup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

const (
	// TapName is the same in every slot, since a Firecracker snapshot keeps it.
	TapName  = "tap0"
	vethName = "veth0"
	// GID is the group of every hypervisor, and the users of slots follow it.
	GID = 1_980_000
)

// A Slot is one VM's network. Its namespace has no name and no mount: it lives as long as this process or the
// hypervisor holds it, so a crash leaves none behind.
type Slot struct {
	// UID is the user that the slot's hypervisor runs as.
	UID int

	network   *Network
	index     int
	namespace netns.NsHandle
	hostLink  netlink.Link

	// ctx ends when the slot closes, and with it all that serves the guest.
	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
}

// NewSlot makes a slot for the VM with that ID.
func (n *Network) NewSlot(vm string) (_ *Slot, err error) {
	index, err := n.reserve(vm)
	if err != nil {
		return nil, err
	}
	s := &Slot{UID: GID + 1 + n.instance*SlotsPerInstance + index, network: n, index: index, namespace: netns.None()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = fmt.Errorf("make a network slot: %w", errors.Join(err, s.Close()))
		}
	}()
	if err := onBorrowedThread(func() (err error) { s.namespace, err = netns.New(); return err }); err != nil {
		return nil, err
	}
	if err := s.linkToHost(); err != nil {
		return nil, err
	}
	if err := s.Do(s.furnish); err != nil {
		return nil, err
	}
	return s, s.forwardServices()
}

// onBorrowedThread runs a function that changes its thread's namespace. A thread that cannot be switched back stays
// locked, and so ends with its goroutine.
func onBorrowedThread(do func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			runtime.UnlockOSThread()
			result <- err
			return
		}
		defer home.Close()
		err = do()
		if backErr := netns.Set(home); backErr != nil {
			err = errors.Join(err, backErr)
		} else {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// Do runs a function inside the slot. Sockets that it opens and processes that it starts stay there.
func (s *Slot) Do(do func() error) error {
	return onBorrowedThread(func() error {
		if err := netns.Set(s.namespace); err != nil {
			return fmt.Errorf("enter a slot: %w", err)
		}
		return do()
	})
}

func address(ip netip.Addr, bits int) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(bits, 32)}}
}

func (s *Slot) linkToHost() error {
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: vethName, PeerNamespace: netlink.NsFd(s.namespace)}
	veth.Name = fmt.Sprint(linksOf(s.network.instance), s.index)
	host, _ := s.network.addresses(s.index)
	// udev replaces an address that the kernel chose, which would leave the slot with a stale neighbour.
	veth.HardwareAddr = append(net.HardwareAddr{0x02, 0xf1}, host.AsSlice()...)
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add %s: %w", veth.Name, err)
	}
	s.hostLink = veth
	return errors.Join(netlink.AddrAdd(veth, address(host, 31)), netlink.LinkSetUp(veth))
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
	veth, err := netlink.LinkByName(vethName)
	if err != nil {
		return err
	}
	host, own := s.network.addresses(s.index)
	gatewayMAC, _ := net.ParseMAC(wire.GatewayMAC)
	guestMAC, _ := net.ParseMAC(wire.GuestMAC)
	return errors.Join(
		restore(fmt.Sprintf(slotRules, TapName, vethName, wire.GuestIP, own)),
		os.WriteFile(forwardingSwitch, []byte("1"), 0),
		netlink.LinkSetHardwareAddr(tap, gatewayMAC),
		netlink.AddrAdd(tap, address(netip.MustParseAddr(wire.GatewayIP), wire.PrefixLen)),
		netlink.AddrAdd(tap, address(netip.MustParseAddr(wire.MMDSIP), 32)),
		// A queue would be switched on some time after the hypervisor opens the tap, and drop the first packet.
		netlink.QdiscAdd(&netlink.GenericQdisc{
			QdiscAttrs: netlink.QdiscAttrs{LinkIndex: tap.Index, Parent: netlink.HANDLE_ROOT}, QdiscType: "noqueue",
		}),
		netlink.LinkSetUp(tap),
		netlink.NeighAdd(&netlink.Neigh{
			LinkIndex: tap.Index, IP: net.ParseIP(wire.GuestIP), HardwareAddr: guestMAC, State: netlink.NUD_PERMANENT,
		}),
		netlink.AddrAdd(veth, address(own, 31)),
		netlink.LinkSetUp(veth),
		netlink.RouteAdd(&netlink.Route{LinkIndex: veth.Attrs().Index, Gw: host.AsSlice()}))
}

// slotRules lets through only what the guest sends from its own address and NAT can rewrite, and the replies. The
// guest of a restored snapshot may send in the middle of a connection, which is answered with a reset.
const slotRules = `*filter
:INPUT DROP
:FORWARD DROP
-A INPUT -i %[1]s -s %[3]s -j ACCEPT
-A FORWARD -i %[1]s -s %[3]s -p tcp ! --syn -m conntrack --ctstate NEW -j REJECT --reject-with tcp-reset
-A FORWARD -i %[1]s -o %[2]s -s %[3]s -m conntrack --ctstate NEW,ESTABLISHED,RELATED -j ACCEPT
-A FORWARD -i %[2]s -o %[1]s -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
COMMIT
*nat
-A POSTROUTING -o %[2]s -j SNAT --to-source %[4]s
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
		tap = os.NewFile(uintptr(fd), TapName)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("open the tap: %w", err)
	}
	return tap, nil
}

// DialGuest connects to a port of the slot's guest.
func (s *Slot) DialGuest(ctx context.Context, port uint16) (conn *net.TCPConn, err error) {
	err = s.Do(func() error {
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

// Close removes the slot. Its hypervisor must have ended.
func (s *Slot) Close() error {
	s.cancel()
	s.serving.Wait()
	var err error
	// The kernel would remove the veth with the namespace, but later, and the name may be wanted again before then.
	if s.hostLink != nil {
		err = netlink.LinkDel(s.hostLink)
	}
	if s.namespace.IsOpen() {
		err = errors.Join(err, s.namespace.Close())
	}
	s.network.release(s.index)
	return err
}

// ownProcessGroup keeps a terminal's Ctrl-C from reaching a helper, so that we decide the order of the teardown.
func ownProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
