package netsetup

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-iptables/iptables"
)

// inside is every range that is not the public Internet.
var inside = []string{
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
	"192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
}

// linkLocal holds clouds' metadata services. An allowance opens it only by naming it or a part, and not by being wide.
var linkLocal = netip.MustParsePrefix("169.254.0.0/16")

const chainPrefix = "FIREWORKS-"

// refusalRules have a chain report all that reaches it to a group of NFLOG, and then refuse it.
const refusalRules = `-A %[1]s -m limit --limit 10/second --limit-burst 50 -j NFLOG --nflog-group %[2]d
-A %[1]s -p tcp -j REJECT --reject-with tcp-reset
-A %[1]s -j REJECT --reject-with icmp-admin-prohibited`

// A firewall is one instance's chains on the host. They are there and not in each slot because only the host sees a
// packet's destination after its own DNAT, and knows its own addresses.
type firewall struct {
	tables   *iptables.IPTables
	instance int
	links    string
	subnet   netip.Prefix
}

// A hook is one of our chains and the built-in chain that jumps to it.
type hook struct{ table, builtin, chain string }

func newFirewall(instance int, linkPrefix string, subnet netip.Prefix) (*firewall, error) {
	tables, err := iptables.New(iptables.Timeout(10))
	if err != nil {
		return nil, err
	}
	return &firewall{tables: tables, instance: instance, links: linkPrefix + "+", subnet: subnet}, nil
}

func (f *firewall) chain(role string) string {
	return fmt.Sprintf("%s%d-%s", chainPrefix, f.instance, role)
}

func (f *firewall) hooks() []hook {
	return []hook{
		{"filter", "FORWARD", f.chain("FORWARD")},
		{"filter", "INPUT", f.chain("INPUT")},
		{"nat", "POSTROUTING", f.chain("NAT")},
	}
}

func (f *firewall) rules(allowed, denied []netip.Prefix) string {
	forward, input, refuse, nat := f.chain("FORWARD"), f.chain("INPUT"), f.chain("REFUSE"), f.chain("NAT")
	var b strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	add("*filter\n:%s -\n:%s -\n:%s -\n:%s -", forward, input, refuse, f.chain("SERVICES"))
	add(refusalRules, refuse, logGroup(f.instance))

	// Guests assume a path of 1280 bytes. Where the host's own link carries less, both ends of a connection are told.
	for _, direction := range []string{"-i", "-o"} {
		add("-A %s %s %s -p tcp --tcp-flags SYN,RST SYN -j TCPMSS --clamp-mss-to-pmtu", forward, direction, f.links)
	}
	// No allowance opens one slot to another.
	add("-A %s -i %s -d %s -j %s", forward, f.links, slotRange, refuse)
	add("-A %s -i %s -d %s -j %s", input, f.links, slotRange, refuse)
	add("-A %s -o %s -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT", forward, f.links)
	add("-A %s -o %s ! -i %s+ -j DROP", forward, f.links, linkPrefix)
	for _, chain := range []string{forward, input} {
		add("-A %s -i %s -j %s", chain, f.links, f.chain("SERVICES"))
		for _, prefix := range denied {
			add("-A %s -i %s -d %s -j %s", chain, f.links, prefix, refuse)
			add("-A %s -i %s -m conntrack --ctorigdst %s -j %s", chain, f.links, prefix, refuse)
		}
		// The operator names the address that guests dial, which the host may have rewritten since.
		allow := func(linkLocalOnes bool) {
			for _, prefix := range allowed {
				if linkLocalOnes == (linkLocal.Contains(prefix.Addr()) && prefix.Bits() >= linkLocal.Bits()) {
					add("-A %s -i %s -m conntrack --ctorigdst %s -j ACCEPT", chain, f.links, prefix)
				}
			}
		}
		allow(true)
		add("-A %s -i %s -m conntrack --ctorigdst %s -j %s", chain, f.links, linkLocal, refuse)
		allow(false)
	}
	add("-A %s -i %s -j %s", input, f.links, refuse)
	for _, prefix := range inside {
		add("-A %s -i %s -d %s -j %s", forward, f.links, prefix, refuse)
	}
	add("-A %s -i %s -j ACCEPT", forward, f.links)
	add("COMMIT\n*nat\n:%s -\n-A %s -s %s ! -o %s -j MASQUERADE\nCOMMIT", nat, nat, f.subnet, f.links)
	return b.String()
}

// serviceRules matches both the address that a guest dials and the one that the host has made of it.
func (f *firewall) serviceRules(services []netip.AddrPort, openings []opening) string {
	rules := fmt.Sprintf("*filter\n:%s -\n", f.chain("SERVICES"))
	open := func(trusted bool) {
		for _, o := range openings {
			if o.trusted == trusted {
				rules += fmt.Sprintf("-A %s -s %s -p tcp -m conntrack --ctorigdst %s --ctorigdstport %d -j ACCEPT\n", f.chain("SERVICES"), o.from, o.to.Addr(), o.to.Port())
			}
		}
	}
	open(true)
	for _, service := range services {
		for _, match := range []string{"-d %s --dport %d", "-m conntrack --ctorigdst %s --ctorigdstport %d"} {
			rules += fmt.Sprintf("-A %s -p tcp "+match+" -j %s\n", f.chain("SERVICES"), service.Addr(), service.Port(), f.chain("REFUSE"))
		}
	}
	open(false)
	return rules + "COMMIT\n"
}

// restore applies rules in one step, in the calling thread's namespace. A chain that they declare is emptied first.
func restore(rules string) error {
	cmd := exec.Command("iptables-restore", "--noflush", "--wait", "10")
	cmd.Stdin = strings.NewReader(rules)
	cmd.SysProcAttr = ownProcessGroup()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("iptables-restore: %w: %s", err, output)
	}
	return nil
}

func (f *firewall) hooked() bool {
	return !slices.ContainsFunc(f.hooks(), func(h hook) bool {
		exists, _ := f.tables.Exists(h.table, h.builtin, "-j", h.chain) // It fails if the chain has gone too.
		return !exists
	})
}

// install can be repeated.
func (f *firewall) install(ctx context.Context, config Config, serviceRules string) error {
	return exclusively(ctx, func() error {
		if err := restore(f.rules(config.AllowEgress, config.DenyEgress) + serviceRules); err != nil {
			return err
		}
		// First in their chains, so that neither a DROP policy nor somebody's blanket ACCEPT comes before.
		for _, h := range f.hooks() {
			if err := f.tables.InsertUnique(h.table, h.builtin, 1, "-j", h.chain); err != nil {
				return err
			}
		}
		return f.forward()
	})
}

// remove can be repeated, and copes with an install that stopped half way.
func (f *firewall) remove() error {
	return exclusively(context.Background(), func() error {
		var err error
		for _, h := range f.hooks() {
			err = errors.Join(err, f.unhook(h))
		}
		for _, role := range []string{"SERVICES", "REFUSE"} {
			err = errors.Join(err, f.tables.ClearAndDeleteChain("filter", f.chain(role)))
		}
		chains, listErr := f.tables.ListChains("filter")
		others := slices.ContainsFunc(chains, func(c string) bool { return c != guardChain && strings.HasPrefix(c, chainPrefix) })
		if listErr != nil || others {
			return errors.Join(err, listErr)
		}
		return errors.Join(err, f.stopForwarding())
	})
}

func (f *firewall) unhook(h hook) error {
	if exists, err := f.tables.ChainExists(h.table, h.chain); !exists {
		return err
	}
	return errors.Join(f.tables.DeleteIfExists(h.table, h.builtin, "-j", h.chain), f.tables.ClearAndDeleteChain(h.table, h.chain))
}

// exclusively keeps two instances from deciding about the host's forwarding at once. A claim cannot be waited on, and
// is contended only for moments.
func exclusively(ctx context.Context, do func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		lock, err := claim("firewall")
		if err != nil {
			return err
		}
		if lock != nil {
			return errors.Join(do(), lock.Close())
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("wait for another instance to change the firewall: %w", context.Cause(ctx))
		}
	}
}
