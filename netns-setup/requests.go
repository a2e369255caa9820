package netsetup

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"

	"fireworks/netns-setup/proxy"
)

// serveProxy takes a guest's connection to the proxy. Connections are kept for each pair of owner and caller, since either
// of them can steer a request.
func (s *Slot) serveProxy(ctx context.Context, conn *net.TCPConn) {
	tenant := s.tenant.Load()
	if tenant == nil {
		return
	}
	// A guest that reaches the API host this way may be waiting for another activation, like one that connects by itself.
	var callsAPI atomic.Int32
	defer func() { s.apiCalls.Add(-callsAPI.Load()) }()
	s.network.proxy.Serve(ctx, conn, proxy.Guest{
		Tenant: tenant.Owner + "/" + tenant.Caller, Note: s.notes.add,
		Permit: func(address string) error {
			err := s.permit(address)
			if err == nil && address == apiAddress && callsAPI.CompareAndSwap(0, 1) {
				s.apiCalls.Add(1)
			}
			return err
		},
		Dial: func(ctx context.Context, address string) (*net.TCPConn, error) {
			conn, err := s.network.dialFor(ctx, *tenant, address)
			if err != nil {
				return nil, forGuest(err)
			}
			return conn.(*net.TCPConn), nil
		},
	})
}

// dialFor connects to where a guest of that tenant would get by itself.
func (n *Network) dialFor(ctx context.Context, tenant Tenant, address string) (net.Conn, error) {
	if api := n.config.APIAddress; address == apiAddress && api != "" {
		return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", api)
	}
	host, port, _ := net.SplitHostPort(address)
	name, ok := plainName(host)
	if !ok {
		return nil, errors.New("that is no host name or IPv4 address")
	}
	exit, err := n.exitOf(ctx, tenant)
	if err != nil {
		return nil, err
	}
	return exit.dial(ctx, net.JoinHostPort(rooted(name), port))
}

// rooted keeps the host's search domains from being tried. A guest has none, and with one a listed name could mean another.
func rooted(name string) string {
	if isAddress(name) {
		return name
	}
	return name + "."
}

// forGuest leaves out the host's own addresses.
func forGuest(err error) error {
	if lookUp, ok := errors.AsType[*net.DNSError](err); ok && lookUp.IsNotFound {
		return errors.New("the name has no IPv4 address")
	} else if ok {
		return errors.New("the name could not be looked up")
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		return errors.New("the connection was refused, by the server or by the operator's egress rules")
	} else if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	return err
}
