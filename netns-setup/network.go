// Package netsetup owns slots. A slot is one VM's network: a namespace with a tap for the guest, a veth to the host,
// and NAT between them. It also owns the host's rules about where slots may connect, and the services that it offers in them.
package netsetup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"

	"fireworks/netns-setup/proxy"
)

// The slots' range is split between the instances of fireworks on one host. Each slot takes a /31.
const (
	maxInstances     = 16
	SlotsPerInstance = 2048
	linkPrefix       = "fwks"
)

var slotRange = netip.MustParsePrefix("198.19.0.0/16")

// Config says where guests may connect.
type Config struct {
	// AllowEgress opens addresses that are otherwise refused.
	AllowEgress []netip.Prefix
	// DenyEgress closes addresses, be they public or allowed.
	DenyEgress []netip.Prefix
	// Grants open single services to some actions.
	Grants []Grant
	// APIAddress is the host:port that the gateway's API port leads to. It may be empty.
	APIAddress string
	Log        *slog.Logger
}

// A Network hands out slots.
type Network struct {
	config       Config
	instance     int
	claim        net.Listener
	firewall     *firewall
	refusals     *refusalLog
	guard        guard
	stopWatching []func()
	proxy        *proxy.Proxy
	exits        exits

	mu sync.Mutex
	// owners maps the index of each slot in use to the ID of its VM.
	owners map[int]string
	next   int
}

// MissingTools names what slots need and this machine lacks.
func MissingTools() error {
	for _, tool := range []string{"iptables", "iptables-restore"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("%s is missing: run `apt-get install iptables`", tool)
		}
	}
	return nil
}

// Open claims a part of the slots' range and installs the rules for it.
func Open(ctx context.Context, config Config) (_ *Network, err error) {
	if err := MissingTools(); err != nil {
		return nil, err
	}
	n := &Network{config: config, owners: map[int]string{}, guard: newGuard(), proxy: proxy.New(ProxyAddress, maxBody)}
	n.exits.byGrants = map[Tenant]*enclave{}
	defer func() {
		if err != nil {
			err = fmt.Errorf("set up the guests' network: %w", errors.Join(err, n.Close()))
		}
	}()
	for ; n.claim == nil; n.instance++ {
		if n.instance == maxInstances {
			return nil, fmt.Errorf("%d instances of fireworks are running on this host already", maxInstances)
		}
		if n.claim, err = claimInstance(n.instance); err != nil {
			return nil, err
		}
	}
	n.instance--
	if err := removeStaleLinks(n.instance); err != nil {
		return nil, err
	}
	if n.refusals, err = startRefusalLog(n); err != nil {
		return nil, err
	}
	if n.firewall, err = newFirewall(n.instance, linksOf(n.instance), n.subnet()); err != nil {
		return nil, err
	}
	// Only an instance that was killed leaves its chains.
	killed, _ := n.firewall.tables.ChainExists("filter", n.firewall.chain("FORWARD"))
	if err := n.firewall.install(ctx, config, n.serviceRules()); err != nil {
		return nil, err
	}
	if killed {
		n.hangUpAfter(ctx, n.instance)
	}
	for _, watch := range []func() (func(), error){n.watchRules, n.watchForwarding} {
		stop, err := watch()
		if err != nil {
			return nil, err
		}
		n.stopWatching = append(n.stopWatching, stop)
	}
	// Docker may have started between the rules and the watch, as it does when the machine boots.
	return n, errors.Join(n.forward(ctx), n.clearUpAfterOthers(ctx))
}

// clearUpAfterOthers removes what is left of instances that were killed while they held other numbers.
func (n *Network) clearUpAfterOthers(ctx context.Context) error {
	chains, err := n.firewall.tables.ListChains("filter")
	for instance := range maxInstances {
		dead := &firewall{tables: n.firewall.tables, instance: instance}
		if !slices.ContainsFunc(chains, func(chain string) bool { return strings.HasPrefix(chain, dead.chain("")) }) {
			continue
		}
		lock, claimErr := claimInstance(instance)
		if err = errors.Join(err, claimErr); lock != nil {
			err = errors.Join(err, removeStaleLinks(instance))
			n.hangUpAfter(ctx, instance)
			err = errors.Join(err, dead.remove(), lock.Close())
		}
	}
	return err
}

func claimInstance(instance int) (net.Listener, error) {
	return claim(fmt.Sprint("instance-", instance))
}

// claim takes a name, or returns nil if it is taken. An abstract socket belongs to the network namespace, as the rules
// do, and is released when its process dies.
func claim(name string) (net.Listener, error) {
	listener, err := net.Listen("unix", "@fireworks-"+name)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, nil
	}
	return listener, err
}

// removeStaleLinks cuts off VMs that have outlived an earlier holder of an instance number.
func removeStaleLinks(instance int) error {
	links, err := listed(netlink.LinkList())
	if err != nil {
		return err
	}
	for _, link := range links {
		if strings.HasPrefix(link.Attrs().Name, linksOf(instance)) {
			if err := netlink.LinkDel(link); err != nil && !errors.Is(err, syscall.ENODEV) {
				return err
			}
		}
	}
	return nil
}

// Close removes the rules. Every slot must have been closed.
func (n *Network) Close() error {
	for _, stop := range n.stopWatching {
		stop()
	}
	n.proxy.Close()
	err := n.exits.close()
	if n.refusals != nil {
		n.refusals.close()
	}
	if n.firewall != nil {
		err = errors.Join(err, n.firewall.remove())
	}
	if n.claim != nil {
		err = errors.Join(err, n.claim.Close())
	}
	return err
}

func linksOf(instance int) string { return fmt.Sprintf("%s%d-", linkPrefix, instance) }

func (n *Network) linkOf(index int) string { return fmt.Sprint(linksOf(n.instance), index) }

func (n *Network) subnet() netip.Prefix {
	host, _ := n.addresses(0)
	return netip.PrefixFrom(host, 20)
}

// addresses returns the two ends of a slot's veth.
func (n *Network) addresses(index int) (host, slot netip.Addr) {
	bytes := slotRange.Addr().As4()
	offset := 2 * (n.instance*SlotsPerInstance + index)
	bytes[2], bytes[3] = byte(offset>>8), byte(offset)
	host = netip.AddrFrom4(bytes)
	return host, host.Next()
}

// reserve goes round the range, so that the host's connection tracking has forgotten an address before it returns.
func (n *Network) reserve(vm string) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for range SlotsPerInstance {
		n.next = (n.next + 1) % SlotsPerInstance
		if _, taken := n.owners[n.next]; !taken {
			n.owners[n.next] = vm
			return n.next, nil
		}
	}
	return 0, fmt.Errorf("all %d slots are in use", SlotsPerInstance)
}

// vacate undoes reserve and grant. An address that still has its openings must not come to another VM.
func (n *Network) vacate(index int) error {
	if err := n.dismiss(index); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.owners, index)
	return nil
}

// owner returns the ID of the VM whose traffic reaches the host from that address.
func (n *Network) owner(source netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.owners[indexOf(source)]
}

// indexOf undoes addresses.
func indexOf(address netip.Addr) int {
	bytes := address.As4()
	return (int(bytes[2])<<8 | int(bytes[3])) / 2 % SlotsPerInstance
}
