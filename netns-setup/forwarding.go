package netsetup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The kernel forwards a packet if the link that it came in on has forwarding on. The main switch sets that for all links,
// and is what Docker, libvirt and routers use. We never touch it on the host, since we could not tell later whether
// somebody else had come to rely on it. While it is off, we switch on single links, for the guests' sake alone. When
// somebody turns it on, the host's forwarding is theirs.

const (
	forwardingSwitch = "/proc/sys/net/ipv4/ip_forward"
	// guardChain has a rule for each link that forwards only because of us. The rule keeps the link from routing for
	// anybody else, and tells the last instance to leave that it should switch the link off again.
	guardChain = "FIREWORKS-GUARD"
)

func linkSwitch(link string) string { return "/proc/sys/net/ipv4/conf/" + link + "/forwarding" }

func isOn(path string) bool {
	state, _ := os.ReadFile(path)
	return len(state) > 0 && state[0] != '0'
}

// setForwarding passes over a link that has gone.
func setForwarding(on bool, links ...string) (err error) {
	for _, link := range links {
		if setErr := os.WriteFile(linkSwitch(link), []byte(map[bool]string{false: "0", true: "1"}[on]), 0); !errors.Is(setErr, fs.ErrNotExist) {
			err = errors.Join(err, setErr)
		}
	}
	return err
}

// addressedLinks names those on which a reply to a guest could arrive. A link has its final name once it has an address.
func addressedLinks() (names []string, err error) {
	links, err := netlink.LinkList()
	addresses, addressErr := netlink.AddrList(nil, netlink.FAMILY_V4)
	// A change that interrupts the listing is announced too, and we look again.
	for _, err := range []error{err, addressErr} {
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return nil, err
		}
	}
	addressed := map[int]bool{}
	for _, address := range addresses {
		addressed[address.LinkIndex] = true
	}
	for _, link := range links {
		if addressed[link.Attrs().Index] && link.Attrs().Flags&net.FlagLoopback == 0 {
			names = append(names, link.Attrs().Name)
		}
	}
	return names, nil
}

// readGuard adds the links that any instance has switched on to those that this one knows of.
func (f *firewall) readGuard() error {
	if exists, err := f.tables.ChainExists("filter", guardChain); !exists {
		return err
	}
	rules, err := f.tables.List("filter", guardChain)
	for _, rule := range rules {
		if words := strings.Fields(rule); len(words) > 3 && words[2] == "-i" {
			f.guarded[words[3]] = true
		}
	}
	return err
}

// forward lets the guests' traffic through the host's present links. It runs exclusively, and can be repeated.
func (f *firewall) forward() error {
	if isOn(forwardingSwitch) {
		return f.removeGuard()
	}
	links, err := addressedLinks()
	if err := errors.Join(err, f.readGuard()); err != nil {
		return err
	}
	maps.DeleteFunc(f.guarded, func(link string, _ bool) bool { return !isOn(linkSwitch(link)) })
	off := slices.DeleteFunc(links, func(link string) bool { return isOn(linkSwitch(link)) })
	for _, link := range off {
		if !strings.HasPrefix(link, linkPrefix) {
			f.guarded[link] = true
		}
	}
	// Replies pass, so that a guard which a killed instance has left harms no container that is started after it.
	rules := fmt.Sprintf("*filter\n:%s -\n-A %[1]s -m conntrack --ctstate ESTABLISHED,RELATED -j RETURN\n", guardChain)
	for _, link := range slices.Sorted(maps.Keys(f.guarded)) {
		rules += fmt.Sprintf("-A %s -i %q -j DROP\n", guardChain, link)
	}
	if err := restore(rules + "COMMIT\n"); err != nil {
		return err
	}
	if err := f.tables.AppendUnique("filter", "FORWARD", "-j", guardChain); err != nil {
		return err
	}
	return setForwarding(true, off...)
}

// stopForwarding is for the last instance to leave. It runs exclusively.
func (f *firewall) stopForwarding() error {
	err := f.readGuard()
	if links := slices.Collect(maps.Keys(f.guarded)); !isOn(forwardingSwitch) {
		// Somebody may turn the main switch on between the look and the change.
		if err = errors.Join(err, setForwarding(false, links...)); isOn(forwardingSwitch) {
			err = errors.Join(err, setForwarding(true, links...))
		}
	}
	if err != nil {
		return err
	}
	return f.removeGuard()
}

func (f *firewall) removeGuard() error {
	clear(f.guarded)
	return f.unhook(hook{"filter", "FORWARD", guardChain})
}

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
