package openwhisk

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"
)

// A guard keeps guests from the platform's own services, which trust our address, and so the guests'. Private ranges are
// closed anyway. This covers a service with a public address, or in a range that the operator has opened.
type guard struct {
	named []string
	deny  func([]netip.AddrPort) error
	log   *slog.Logger
	// resolved keeps a name's last addresses while DNS fails.
	resolved map[string][]netip.AddrPort
	denied   []netip.AddrPort
}

func (g *guard) update(ctx context.Context, brokers []string) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for _, service := range slices.Concat(g.named, brokers) {
		if addresses, err := resolve(ctx, service); err == nil {
			g.resolved[service] = addresses
		} else if _, known := g.resolved[service]; !known {
			g.resolved[service] = nil
			g.log.Warn("cannot close a service to guests by its name", "service", service, "error", err)
		}
	}
	addresses := slices.Concat(slices.Collect(maps.Values(g.resolved))...)
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	if addresses = slices.Compact(addresses); slices.Equal(addresses, g.denied) {
		return nil
	}
	if err := g.deny(addresses); err != nil {
		return fmt.Errorf("keep guests from the cluster's services: %w", err)
	}
	g.denied = addresses
	return nil
}

// resolve leaves out IPv6, which guests lack.
func resolve(ctx context.Context, service string) (addresses []netip.AddrPort, err error) {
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
