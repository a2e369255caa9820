package netsetup

import (
	"context"
	"maps"
	"net/netip"
	"slices"
)

// A Grant opens one service, as host:port, to the actions that one OpenWhisk namespace owns.
type Grant struct {
	Namespace, Service string
	// Shared opens it also while another namespace calls the action. That chooses the parameters, and may steer it there.
	Shared bool
}

// A Tenant is whose action a VM runs, and for whom.
type Tenant struct {
	Owner, Caller string
	// Egress is the action's own list of where it may connect, or nil if it has none.
	Egress *HostList
}

// An opening lets one slot connect to one address.
type opening struct {
	from netip.Addr
	to   netip.AddrPort
	// trusted opens even a service of the platform's own. It is set where the caller is the owner.
	trusted bool
}

// Admit gives the slot to a tenant until it closes, and must come before the guest runs. It holds the guest to the tenant's
// list of hosts, or else opens the services that are granted to it. For a tenant with neither it costs nothing.
func (s *Slot) Admit(ctx context.Context, tenant Tenant) error {
	if s.tenant.Store(&tenant); tenant.Egress != nil {
		return s.cutOff()
	}
	return s.network.grant(ctx, s.index, tenant)
}

// grant opens a tenant's services to the address with that index.
func (n *Network) grant(ctx context.Context, index int, tenant Tenant) error {
	g := &n.guard
	services := n.grantedTo(tenant)
	if len(services) == 0 {
		return nil
	}
	g.mu.Lock()
	unknown := slices.DeleteFunc(services, func(service string) bool { _, known := g.granted[service]; return known })
	g.mu.Unlock()
	n.resolve(ctx, unknown, g.granted)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tenants[index] = tenant
	return n.applyServiceRules()
}

// dismiss undoes grant.
func (n *Network) dismiss(index int) error {
	g := &n.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, admitted := g.tenants[index]; !admitted {
		return nil
	}
	delete(g.tenants, index)
	return n.applyServiceRules()
}

func (n *Network) grantedTo(tenant Tenant) (services []string) {
	for _, grant := range n.config.Grants {
		if grant.Namespace == tenant.Owner && (grant.Shared || tenant.Caller == tenant.Owner) {
			services = append(services, grant.Service)
		}
	}
	return services
}

// openings is called under the guard's lock. A name that resolves to a denied or link-local address opens nothing.
func (n *Network) openings() (all []opening) {
	closed := append([]netip.Prefix{linkLocal}, n.config.DenyEgress...)
	for _, index := range slices.Sorted(maps.Keys(n.guard.tenants)) {
		tenant := n.guard.tenants[index]
		_, own := n.addresses(index)
		for _, service := range n.grantedTo(tenant) {
			for _, to := range n.guard.granted[service] {
				if !slices.ContainsFunc(closed, func(prefix netip.Prefix) bool { return prefix.Contains(to.Addr()) }) {
					all = append(all, opening{own, to, tenant.Caller == tenant.Owner})
				}
			}
		}
	}
	return all
}
