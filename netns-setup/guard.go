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
	// denied and granted keep each name's last addresses while DNS fails.
	denied, granted map[string][]netip.AddrPort
	// tenants has those of the slots that have a grant, by their index.
	tenants map[int]Tenant
	// rules are those in force.
	rules string
}

func newGuard() guard {
	return guard{denied: map[string][]netip.AddrPort{}, granted: map[string][]netip.AddrPort{}, tenants: map[int]Tenant{}}
}

// DenyServices keeps guests from these host:port addresses too, wherever else they may go. A name is looked up each time
// that it is given, and so are those of grants that have been used.
func (n *Network) DenyServices(ctx context.Context, services []string) error {
	g := &n.guard
	g.mu.Lock()
	granted := slices.Collect(maps.Keys(g.granted))
	g.mu.Unlock()
	n.resolve(ctx, services, g.denied)
	n.resolve(ctx, granted, g.granted)
	g.mu.Lock()
	defer g.mu.Unlock()
	return n.applyServiceRules()
}

// resolve brings one of the guard's tables up to date.
func (n *Network) resolve(ctx context.Context, services []string, table map[string][]netip.AddrPort) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for _, service := range services {
		addresses, err := lookUp(ctx, service)
		slices.SortFunc(addresses, netip.AddrPort.Compare)
		n.guard.mu.Lock()
		if _, known := table[service]; err == nil {
			table[service] = addresses
		} else if !known {
			table[service] = nil
			n.config.Log.Warn("cannot close or open a service to guests by its name", "service", service, "error", err)
		}
		n.guard.mu.Unlock()
	}
}

// serviceRules and applyServiceRules are called under the guard's lock.
func (n *Network) serviceRules() string {
	denied := slices.Concat(slices.Collect(maps.Values(n.guard.denied))...)
	slices.SortFunc(denied, netip.AddrPort.Compare)
	return n.firewall.serviceRules(slices.Compact(denied), n.openings())
}

func (n *Network) applyServiceRules() error {
	rules := n.serviceRules()
	if rules == n.guard.rules {
		return nil
	}
	if err := restore(rules); err != nil {
		return fmt.Errorf("set which services guests may reach: %w", err)
	}
	n.guard.rules = rules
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
