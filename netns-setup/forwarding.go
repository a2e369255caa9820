package netsetup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The kernel forwards a packet if the link that it came in on has forwarding on. The main switch sets that for all links,
// and is what Docker, libvirt and most routers use. We never touch it on the host, since we could not tell later whether
// somebody else had come to rely on it. While it is off, we switch on single links, for the guests' sake alone.

const (
	forwardingSwitch = "/proc/sys/net/ipv4/ip_forward"
	// guardChain keeps the links that are on only for us from routing for anybody else.
	guardChain = "FIREWORKS-GUARD"

	// The kernel takes any number but 0 for on, and keeps it. So a link that is on only for us says so itself, even after a
	// crash, and whoever else writes 1 to it or to the main switch thereby takes it over.
	off, on, onForUs = "0", "1", "2"
)

func linkSwitch(link string) string { return "/proc/sys/net/ipv4/conf/" + link + "/forwarding" }

func stateOf(path string) string {
	state, _ := os.ReadFile(path)
	return strings.TrimSpace(string(state))
}

// setForwarding passes over a link that has gone.
func setForwarding(link, state string) error {
	if err := os.WriteFile(linkSwitch(link), []byte(state), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// listed forgives a listing that a change has interrupted. That change is announced too, and we look again.
func listed[T any](items []T, err error) ([]T, error) {
	if errors.Is(err, netlink.ErrDumpInterrupted) {
		err = nil
	}
	return items, err
}

// forward lets the guests' traffic through the host's present links. It runs exclusively, and can be repeated.
func (f *firewall) forward() error {
	if stateOf(forwardingSwitch) != off {
		return f.removeGuard()
	}
	links, err := listed(netlink.LinkList())
	addresses, addressErr := listed(netlink.AddrList(nil, netlink.FAMILY_V4))
	if err := errors.Join(err, addressErr); err != nil {
		return err
	}
	// Replies pass, so that a guard which a killed instance has left harms no container that is started after it.
	rules := fmt.Sprintf("*filter\n:%s -\n-A %[1]s -m conntrack --ctstate ESTABLISHED,RELATED -j RETURN\n", guardChain)
	changes := map[string]string{}
	for _, link := range links {
		name, state := link.Attrs().Name, stateOf(linkSwitch(link.Attrs().Name))
		if strings.HasPrefix(name, linkPrefix) {
			// Turning the main switch off has taken the slots' links with it.
			if state == off {
				changes[name] = on
			}
			continue
		}
		// A reply to a guest can arrive only on a link that has an address.
		if state == off && link.Attrs().Flags&net.FlagLoopback == 0 &&
			slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.LinkIndex == link.Attrs().Index }) {
			state, changes[name] = onForUs, onForUs
		}
		if state == onForUs && link.Type() == "bridge" {
			// With br_netfilter, the frames between a bridge's own ports come through here too.
			rules += fmt.Sprintf("-A %s -i %q ! -o %[2]q -j DROP\n", guardChain, name)
		} else if state == onForUs {
			rules += fmt.Sprintf("-A %s -i %q -j DROP\n", guardChain, name)
		}
	}
	if err := restore(rules + "COMMIT\n"); err != nil {
		return err
	}
	if err := f.tables.AppendUnique("filter", "FORWARD", "-j", guardChain); err != nil {
		return err
	}
	for name, state := range changes {
		// Somebody else may have switched it on while the rules were written.
		if stateOf(linkSwitch(name)) == off {
			err = errors.Join(err, setForwarding(name, state))
		}
	}
	return err
}

// stopForwarding is for the last instance to leave. It runs exclusively.
func (f *firewall) stopForwarding() error {
	links, err := listed(netlink.LinkList())
	for _, link := range links {
		if name := link.Attrs().Name; stateOf(linkSwitch(name)) == onForUs {
			err = errors.Join(err, setForwarding(name, off))
		}
	}
	if err != nil {
		return err
	}
	return f.removeGuard()
}

func (f *firewall) removeGuard() error { return f.unhook(hook{"filter", "FORWARD", guardChain}) }

// concernsForwarding picks, from the kernel's announcements, new addresses and changed switches that are not a slot's.
func concernsForwarding(announcement []byte) bool {
	messages, _ := syscall.ParseNetlinkMessage(announcement)
	return slices.ContainsFunc(messages, func(m syscall.NetlinkMessage) bool {
		// Both kinds name their link first: one in its header, and the other in its first attribute.
		at, known := map[uint16]int{unix.RTM_NEWADDR: 4, unix.RTM_NEWNETCONF: 8}[m.Header.Type]
		if !known || len(m.Data) < at+4 {
			return false
		}
		index := int(int32(binary.NativeEndian.Uint32(m.Data[at:])))
		if index < 0 {
			return true // It is the main switch.
		}
		link, err := netlink.LinkByIndex(index)
		return err == nil && !strings.HasPrefix(link.Attrs().Name, linkPrefix)
	})
}
