package netsetup

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// vethName is the inner end of every enclave's veth.
const vethName = "veth0"

// An enclave is a network namespace with a veth to the host. It has no name and no mount: it lives as long as a process or
// a socket holds it, so a crash leaves none behind.
type enclave struct {
	namespace netns.NsHandle
	hostLink  netlink.Link
	// ready is the host's end as awaitCarrier last saw it.
	ready netlink.Link
}

// newEnclave gives the host's end that name and address, and the inner end the next address. What it returns with an
// error still has to be closed.
func newEnclave(link string, host netip.Addr) (e *enclave, err error) {
	e = &enclave{namespace: netns.None()}
	if err := onBorrowedThread(func() (err error) { e.namespace, err = netns.New(); return err }); err != nil {
		return e, err
	}
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: vethName, PeerNamespace: netlink.NsFd(e.namespace)}
	// udev replaces an address that the kernel chose, which would leave the inner end with a stale neighbour.
	veth.Name, veth.HardwareAddr = link, append(net.HardwareAddr{0x02, 0xf1}, host.AsSlice()...)
	if err := netlink.LinkAdd(veth); err != nil {
		return e, fmt.Errorf("add %s: %w", link, err)
	}
	e.hostLink = veth
	return e, errors.Join(netlink.AddrAdd(veth, address(host, 31)), netlink.LinkSetUp(veth), e.Do(func() error {
		inner, err := netlink.LinkByName(vethName)
		if err != nil {
			return err
		}
		return errors.Join(netlink.AddrAdd(inner, address(host.Next(), 31)), netlink.LinkSetUp(inner))
	}))
}

func address(ip netip.Addr, bits int) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(bits, 32)}}
}

// awaitCarrier returns once the host's end can send. That end was set up first, and so drops all packets until a kernel
// worker has noticed its carrier. A lost answer to ARP would cost the first connection a second.
func (e *enclave) awaitCarrier() error {
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(time.Millisecond) {
		if link, err := netlink.LinkByIndex(e.hostLink.Attrs().Index); err != nil || link.Attrs().OperState == netlink.OperUp {
			e.ready = link
			return err
		}
	}
	return fmt.Errorf("%s did not come up", e.hostLink.Attrs().Name)
}

// hasSent is false if no packet has come out since awaitCarrier. Before that, IPv6 may have announced itself.
func (e *enclave) hasSent() bool {
	if e.ready == nil {
		return false
	}
	link, err := netlink.LinkByIndex(e.ready.Attrs().Index)
	return err != nil || link.Attrs().Statistics.RxPackets != e.ready.Attrs().Statistics.RxPackets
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

// Do runs a function inside the namespace. Sockets that it opens and processes that it starts stay there.
func (e *enclave) Do(do func() error) error {
	return onBorrowedThread(func() error {
		if err := netns.Set(e.namespace); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return do()
	})
}

func (e *enclave) close() (err error) {
	// The kernel would remove the veth with the namespace, but later, and the name may be wanted again before then.
	if e.hostLink != nil {
		err = netlink.LinkDel(e.hostLink)
	}
	if e.namespace.IsOpen() {
		err = errors.Join(err, e.namespace.Close())
	}
	return err
}
