package netsetup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

const (
	proxyPort = 3128
	// proxyClients is how many connections one guest may have to the proxy. More have to wait.
	proxyClients = 128
	maxBody      = 1 << 30
	// connectTime is for the look-up and all of a name's addresses.
	connectTime = 30 * time.Second
	// exitOwner stands for the VM in the log of refusals.
	exitOwner = "proxy"
	// exitMTU is that of a guest's default route, and has the same reason: tunnels that the host cannot see.
	exitMTU = 1280
)

var (
	// ProxyAddress is where a guest reaches the host's HTTP proxy.
	ProxyAddress = fmt.Sprint(wire.GatewayIP, ":", proxyPort)
	apiAddress   = fmt.Sprint(wire.GatewayIP, ":", wire.APIPort)
)

// exits hold the proxy's connections. An exit is an enclave with a slot's link and address, and no guest. So the host's
// firewall judges each of its packets by the very rules that it has for guests, after any DNAT. A check of our own before
// connecting would be a second copy of those rules, and would not know what the host makes of an address.
//
// Tenants to whom the same services are granted have the same exit. Each is made when first needed, and then stays.
type exits struct {
	mu       sync.Mutex
	byGrants map[Tenant]*enclave
}

func (n *Network) exitOf(ctx context.Context, tenant Tenant) (*enclave, error) {
	var like Tenant
	if len(n.grantedTo(tenant)) > 0 {
		if like.Owner = tenant.Owner; tenant.Caller == tenant.Owner {
			like.Caller = tenant.Caller
		}
	}
	n.exits.mu.Lock()
	defer n.exits.mu.Unlock()
	if exit := n.exits.byGrants[like]; exit != nil {
		return exit, nil
	} else if ctx.Err() != nil {
		return nil, ctx.Err() // The network may have closed since.
	}
	// A look-up that one request has cut short would leave a service closed to all later ones.
	exit, err := n.newExit(context.WithoutCancel(ctx), like)
	if err != nil {
		n.config.Log.Error("could not give the proxy a way out", "error", err)
		return nil, errors.New("the host could not set up its proxy, and the invoker's log has more")
	}
	n.exits.byGrants[like] = exit
	return exit, nil
}

func (n *Network) newExit(ctx context.Context, tenant Tenant) (*enclave, error) {
	index, err := n.reserve(exitOwner)
	if err != nil {
		return nil, err
	}
	host, _ := n.addresses(index)
	exit, err := newEnclave(n.linkOf(index), host)
	if err == nil {
		err = errors.Join(setForwarding(n.linkOf(index), on), exit.awaitCarrier(), n.grant(ctx, index, tenant), exit.Do(func() error {
			// Nothing listens on this loopback, so a connection to it is refused at once.
			loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}
			return errors.Join(netlink.LinkSetUp(loopback), netlink.RouteAdd(&netlink.Route{Gw: host.AsSlice(), MTU: exitMTU}))
		}))
	}
	if err != nil {
		return nil, errors.Join(err, exit.close(), n.vacate(index))
	}
	return exit, nil
}

// close leaves their grants to go with the firewall.
func (e *exits) close() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer clear(e.byGrants)
	for _, exit := range e.byGrants {
		err = errors.Join(err, exit.close())
	}
	return err
}

// dial looks a name up on the host, and connects from inside the enclave. Dialling within Do would hold a thread for as long
// as a peer is silent, so only the socket is made there, and takes the place of the dialer's own before that is used.
func (e *enclave) dial(ctx context.Context, address string) (net.Conn, error) {
	replace := func(fd uintptr) error {
		inner, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		return errors.Join(unix.Dup3(inner, int(fd), unix.O_CLOEXEC), unix.Close(inner))
	}
	dialer := net.Dialer{Timeout: connectTime, Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) { err = e.Do(func() error { return replace(fd) }) })
		return errors.Join(controlErr, err)
	}}
	return dialer.DialContext(ctx, "tcp4", address)
}
