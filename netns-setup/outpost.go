package netsetup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// OutpostRange holds the addresses of outposts. Guests reach it only if Config.AllowEgress lists it.
var OutpostRange = netip.MustParsePrefix("198.18.1.0/27")

// An Outpost stands in for a server on the Internet. It is in a namespace of its own, with no route to the slots, so a
// guest reaches it only if the host forwards and masquerades. No packet leaves the machine.
type Outpost struct {
	net.Listener
	enclave *enclave
}

// NewOutpost makes the network's one outpost.
func (n *Network) NewOutpost(ctx context.Context) (_ *Outpost, err error) {
	bytes := OutpostRange.Addr().As4()
	bytes[3] = byte(2 * n.instance)
	host, o := netip.AddrFrom4(bytes), &Outpost{}
	defer func() {
		if err != nil {
			err = fmt.Errorf("make a server for a guest to connect to: %w", errors.Join(err, o.enclave.close()))
		}
	}()
	// The name is no slot's, since the host's rules must take the link for any other.
	if o.enclave, err = newEnclave(fmt.Sprint("fwout", n.instance), host); err != nil {
		return nil, err
	}
	if err := errors.Join(n.forward(ctx), o.enclave.awaitCarrier()); err != nil {
		return nil, err
	}
	return o, o.enclave.Do(func() (err error) {
		o.Listener, err = net.Listen("tcp4", netip.AddrPortFrom(host.Next(), 0).String())
		return err
	})
}

// Remove closes the listener, if it is still open, and removes the namespace.
func (o *Outpost) Remove() error {
	o.Close()
	return o.enclave.close()
}
