package netsetup

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A guard keeps guests from the platform's own services, which trust our address, and so the guests'. Private ranges are
// closed anyway. This covers a service with a public address, or in a range that the operator has opened.
type guard struct {
	mu sync.Mutex
	// resolved keeps a name's last addresses while DNS fails.
	resolved map[string][]netip.AddrPort
	denied   []netip.AddrPort
}

// DenyServices keeps guests from these host:port addresses too, wherever else they may go. A name is looked up each time
// that it is given.
func (n *Network) DenyServices(ctx context.Context, services []string) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	g := &n.guard
	for _, service := range services {
		addresses, err := lookUp(ctx, service)
		g.mu.Lock()
		if _, known := g.resolved[service]; err == nil {
			g.resolved[service] = addresses
		} else if !known {
			g.resolved[service] = nil
			n.config.Log.Warn("cannot close a service to guests by its name", "service", service, "error", err)
		}
		g.mu.Unlock()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	addresses := slices.Concat(slices.Collect(maps.Values(g.resolved))...)
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	if addresses = slices.Compact(addresses); slices.Equal(addresses, g.denied) {
		return nil
	}
	if err := restore(n.firewall.serviceRules(addresses)); err != nil {
		return fmt.Errorf("keep guests from the platform's services: %w", err)
	}
	g.denied = addresses
	return nil
}

// lookUp leaves out IPv6, which guests lack.
func lookUp(ctx context.Context, service string) (addresses []netip.AddrPort, err error) {
	host, portName, err := net.SplitHostPort(service)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", portName)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	for _, ip := range ips {
		addresses = append(addresses, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	return addresses, err
}
