package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"fireworks/e2e/testbed"
	netsetup "fireworks/netns-setup"
)

// newLAN is a machine on a link of its own, which the host's rules would route and masquerade as they do a container.
func newLAN(t *testing.T) testbed.Namespace {
	lan := must(testbed.NewNamespace())
	shell("iptables -P FORWARD ACCEPT; ip link add lan type veth peer name eth0 netns " + lan.Path() + "; ip address add 192.0.2.1/24 dev lan; ip link set lan up")
	must(lan.Shell("ip address add 192.0.2.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.0.2.1"))
	t.Cleanup(func() {
		shell("iptables -P FORWARD DROP; ip link delete lan; echo 1 >/proc/sys/net/ipv4/ip_forward; echo 0 >/proc/sys/net/ipv4/ip_forward")
		lan.Close()
	})
	return lan
}

func guestOn(t *testing.T, network *netsetup.Network) *peer {
	p := newPeer()
	hangUp(p.restore(t, network, false))
	return p
}

func TestARouterThatStartsAfterFireworksKeepsItsNetwork(t *testing.T) {
	checkForLeaks(t)
	network, _, stop := openNetwork(t, netsetup.Config{})
	guest, lan := guestOn(t, network), newLAN(t)
	guarded := func() bool { return strings.Contains(shell("iptables -S"), "FIREWORKS-GUARD -i lan -j DROP") }
	expect := func(when string, routes bool) {
		eventually(t, "the host has followed: "+when, func() bool { return guarded() != routes && reaches(guest.Namespace, publicWeb) })
		equal(t, "whether the host routes for others "+when, reaches(lan, publicWeb), routes)
	}
	expect("before the router starts", false)
	shell("echo 1 >/proc/sys/net/ipv4/ip_forward")
	expect("once it has started", true)
	shell("echo 0 >/proc/sys/net/ipv4/ip_forward")
	expect("after it has stopped", false)
	shell("iptables -F FORWARD; iptables -F FIREWORKS-GUARD")
	eventually(t, "the rules are back", func() bool { return strings.Contains(shell("iptables -S"), "-A FORWARD -j FIREWORKS-GUARD") })
	expect("after a flush", false)

	// This time fireworks gets no moment to notice.
	guest.close()
	shell("echo 1 >/proc/sys/net/ipv4/ip_forward")
	stop()
	equal(t, "whether it routes after fireworks has stopped", reaches(lan, publicWeb), true)
}

func TestARouterThatForwardsOnSingleLinksKeepsItsNetwork(t *testing.T) {
	const start = "for link in lan uplink; do echo 1 >/proc/sys/net/ipv4/conf/$link/forwarding; done"
	for name, c := range map[string]struct{ before, after string }{"started first": {before: start}, "started later": {after: start}} {
		t.Run(name, func(t *testing.T) {
			checkForLeaks(t)
			lan := newLAN(t)
			shell(c.before)
			_, _, stop := openNetwork(t, netsetup.Config{})
			shell(c.after)
			eventually(t, "it routes while fireworks runs", func() bool { return reaches(lan, publicWeb) })
			stop()
			equal(t, "whether it routes afterwards", reaches(lan, publicWeb), true)
		})
	}
}

func TestMachinesOnOneBridgeStillReachEachOther(t *testing.T) {
	checkForLeaks(t)
	shell("iptables -P FORWARD ACCEPT; ip link add lan type bridge; ip address add 192.0.2.1/24 dev lan; ip link set lan up")
	shell("iptables -t nat -I POSTROUTING -o lan -j ACCEPT")
	t.Cleanup(func() { shell("iptables -P FORWARD DROP; iptables -t nat -D POSTROUTING 1; ip link delete lan") })
	if os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("1"), 0) != nil {
		t.Skip("this kernel has no br_netfilter, so no rule sees a bridge's frames")
	}
	var machines [2]testbed.Namespace
	for n := range machines {
		machines[n] = must(testbed.NewNamespace())
		defer machines[n].Close()
		shell(fmt.Sprintf("ip link add port%d master lan up type veth peer name eth0 netns %s", n, machines[n].Path()))
		defer shell(fmt.Sprint("ip link delete port", n))
		must(machines[n].Shell(fmt.Sprintf("ip address add 192.0.2.%d/24 dev eth0; ip link set eth0 up; ip route add default via 192.0.2.1", 2+n)))
	}
	var listener net.Listener
	check(t, machines[1].Do(func() (err error) { listener, err = net.Listen("tcp4", "192.0.2.3:80"); return err }))
	defer listener.Close()
	eventually(t, "the bridge works", func() bool { return reaches(machines[0], "192.0.2.3:80") })
	openNetwork(t, netsetup.Config{})
	equal(t, "whether one reaches the other, and the outside", []bool{reaches(machines[0], "192.0.2.3:80"), reaches(machines[0], publicWeb)}, []bool{true, false})
}

func nft(t *testing.T, rules string) {
	shell("nft -f " + tempFile(t, "rules.nft", rules+"\n"))
}

func TestAnNftablesChainIsNamedIfAndOnlyIfItStopsGuests(t *testing.T) {
	checkForLeaks(t)
	network, log, _ := openNetwork(t, netsetup.Config{})
	guest := guestOn(t, network)
	defer guest.close()
	const hook = "type filter hook forward priority 10;"
	// Zones come first, and then all is rejected.
	const zoned = "chain zones { %s iifname eth9 accept; }; chain out { " + hook + " ct state established,related accept; jump zones; reject with icmpx admin-prohibited; }"
	for _, c := range []struct{ table, chains, named string }{
		{"inet filter", "chain out { " + hook + " policy drop; }", "sudo nft 'insert rule inet filter out iifname fwks* accept"},
		{"ip strict", "chain last { counter log drop; }; chain out { " + hook + " tcp dport 1 accept; goto last; }", "ip strict out"},
		{"inet firewalld", fmt.Sprintf(zoned, ""), "firewall-cmd --permanent --zone=trusted --add-interface=fwks+"},
		{"inet firewalld", fmt.Sprintf(zoned, `iifname "fwks*" accept;`), ""},
		{"inet filter", "chain out { " + hook + " policy drop; ip saddr 198.19.0.0/16 accept; ct state established accept; }", ""},
		{"inet filter", "chain out { " + hook + " tcp dport 25 drop; }", ""},
		{"inet filter", "chain out { " + hook + " policy drop; counter accept; }", ""},
		{"inet filter", "flags dormant; chain out { " + hook + " policy drop; }", ""},
		{"ip6 filter6", "chain out { " + hook + " policy drop; }", ""},
	} {
		nft(t, "table "+c.table+" { "+c.chains+"; }")
		obstacles := must(network.Obstacles())
		stopped := c.named != ""
		equal(t, "whether guests are stopped, and whether it is named: "+c.chains, []bool{!reaches(guest.Namespace, publicWeb), len(obstacles) == 1}, []bool{stopped, stopped})
		if stopped {
			eventually(t, "the log names "+c.table, func() bool { return strings.Contains(log.String(), c.named) })
		}
		if fix, ok := strings.CutPrefix(append(obstacles, netsetup.Obstacle{})[0].Fix, "sudo nft "); ok {
			shell("nft " + fix)
			equal(t, "after the fix", []any{reaches(guest.Namespace, publicWeb), must(network.Obstacles())}, []any{true, nil})
		}
		shell("nft delete table " + c.table)
	}
}

func TestGuestsSpeakTLSOverANarrowPathOnWhichICMPIsLost(t *testing.T) {
	d := serve(t).deploy(t, "tls", action{kind: node, code: testbed.TLSEchoAction, annotations: object{"fireworks-snapshot": false}})
	for n, c := range []struct {
		name                string
		ownMTU, furthestMTU int
	}{{"the host's own link", 1400, 1400}, {"a very small link", 1000, 1000}, {"a tunnel that the host cannot see", 1500, 1300}} {
		t.Run(c.name, func(t *testing.T) {
			// host - router - server. The server's own link is an ordinary one.
			router, server := must(testbed.NewNamespace()), must(testbed.NewNamespace())
			defer router.Close()
			defer server.Close()
			ip := fmt.Sprint("198.51.100.", 10+n)
			shell(fmt.Sprintf(`ip link add narrow mtu %d type veth peer name near mtu %[1]d netns %s
				ip address add 10.96.1.1/24 dev narrow; ip link set narrow up; ip route add %s via 10.96.1.2`, c.ownMTU, router.Path(), ip))
			defer shell("ip link delete narrow")
			must(router.Shell(fmt.Sprintf(`ip link add far type veth peer name eth0 netns %s
				ip address add 10.96.1.2/24 dev near; ip address add 198.51.100.1/24 dev far; ip link set near up; ip link set far up
				ip route add 10.96.1.1 dev near mtu lock %d; ip route add %s dev far mtu lock %[2]d
				echo 1 >/proc/sys/net/ipv4/ip_forward; iptables -A OUTPUT -p icmp -j DROP`, server.Path(), c.furthestMTU, ip)))
			must(server.Shell("ip address add " + ip + "/24 dev eth0; ip link set eth0 up; ip route add default via 198.51.100.1"))
			var listener net.Listener
			check(t, server.Do(func() (err error) { listener, err = net.Listen("tcp4", ip+":443"); return err }))
			echo := testbed.ServeTLSEcho(listener)
			defer echo.Close()
			d.t = t
			d.answers(object{"url": echo.URL}, object{"echoed": true})
		})
	}
}
