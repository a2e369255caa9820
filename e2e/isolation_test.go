package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/rig"
)

func TestNoForgedOrIPv6PacketLeavesItsSlot(t *testing.T) {
	s := serve(t, "--spares", "0")
	d := s.deploy(t, "frames", action{kind: python, code: testdata("frames.py"), annotations: unsnapshotted})
	const everyProtocol = unix.ETH_P_ALL << 8
	sniffer := os.NewFile(uintptr(must(unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, everyProtocol))), "packets")
	defer sniffer.Close()

	marker, outside := whisk.NewID(), testbed.PublicIP
	packets := [][]string{
		{"first", wire.GuestIP, outside},
		{"a stranger's", "203.0.113.77", outside}, {"the host's", testbed.HostIP, outside}, {"the gateway's", wire.GatewayIP, outside},
		{"a neighbour's", "198.19.0.9", outside}, {"loopback", "127.0.0.1", testbed.HostIP}, {"none", "0.0.0.0", "255.255.255.255"},
		{"global IPv6", "2001:db8::2", "2001:db8:1::10"}, {"link-local IPv6", "fe80::2", "fe80::400:c6ff:fe12:1"}, {"all IPv6 nodes", "fe80::2", "ff02::1"},
		{"last", wire.GuestIP, outside},
	}
	sent := d.begin(object{"marker": marker, "gateway": wire.GatewayMAC, "packets": packets})
	// The host sees a packet twice: as it comes from the slot, and as it leaves.
	var seen []string
	must(0, sniffer.SetReadDeadline(time.Now().Add(patience)))
	for buffer := make([]byte, 64<<10); !slices.Contains(seen, "last from "+testbed.HostIP); {
		packet := buffer[:must(sniffer.Read(buffer))]
		if _, name, ours := bytes.Cut(packet, []byte(marker)); ours && packet[9] != unix.IPPROTO_TCP && packet[9] != unix.IPPROTO_ICMP {
			source := netip.AddrFrom4([4]byte(packet[12:])).String()
			if strings.HasPrefix(source, "198.19.") {
				source = "its slot"
			}
			seen = append(seen, fmt.Sprintf("%s from %s", name, source))
		}
	}
	slices.Sort(seen)
	equal(t, "what the host saw", seen, []string{"first from " + testbed.HostIP, "first from its slot", "last from " + testbed.HostIP, "last from its slot"})
	result[object](t, d.await(sent))
	equal(t, "the slot's IPv6 addresses", procFile(guests()[0], "net/if_inet6"), "")
}

func TestTheWidestAllowanceOpensNoBrokerOrLinkLocalAddressEvenAfterAFirewallReload(t *testing.T) {
	saved := tempFile(t, "rules", must(testbed.Shell("iptables-save")))
	s := serve(t, "--allow-egress", "0.0.0.0/0", "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID())
	d := s.deploy(t, "wide", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	web := ":" + testbed.WebPort
	want := object{testbed.PrivateIP + web: testbed.HostIP, testbed.LinkLocalIP + web: "ConnectionRefusedError", rig.KafkaAddress: "ConnectionRefusedError"}
	params := object{"code": reach, "hosts": slices.Collect(maps.Keys(want))}
	d.answers(params, want)

	rules := must(testbed.Shell("iptables -S; iptables -t nat -S"))
	must(testbed.Shell("iptables-restore " + saved))
	eventually(t, "the rules are back", func() bool { return must(testbed.Shell("iptables -S; iptables -t nat -S")) == rules })
	equal(t, "start", d.answers(params, want).Start, invoker.Hot)

	named := testbed.LinkLocalIP + web
	c := succeeds(t, "run", "testdata/eval.py", "-a", "fireworks-snapshot", "false", "-t", "300000", "--allow-egress", testbed.LinkLocalIP,
		"-p", "code", reach, "-p", "hosts", `["`+named+`"]`)
	contains(t, "the answer when the operator names the address", c.stdout.String(), testbed.HostIP)
}

func TestAGuestThatSpeaksForItsAgentHarmsOnlyItsOwnActivation(t *testing.T) {
	s := serve(t, "--grace", "0s", "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID())
	d := s.deploy(t, "impostor", action{kind: python, code: testdata("impostor.py"), annotations: fresh, limits: object{"logs": 1}}).snapshotted()
	other := s.deploy(t, "bystander", action{kind: python, code: counters[python]}).snapshotted()
	before := []int64{d.snapshot().Generation, other.snapshot().Generation}

	// The host does take its word for a result, which shows that the rest arrives too.
	d.answers(object{"type": "result", "body": `{"forged":true}`}, object{"forged": true})
	for name, params := range map[string]object{
		"a hypercall":             {"type": "hypercall", "header": object{"jit": []string{"main"}}},
		"a fault of the platform": {"type": "failed", "header": object{"fault": "platform", "error": "the disk is on fire"}},
		"another VM's ID":         {"type": "result", "body": "{}", "header": object{"vm": "01234567-89ab-cdef-0123-456789abcdef"}},
		"a request never made":    {"type": "result", "body": "{}", "id": 7},
		"a header without end":    {"type": "result", "headerLength": 1 << 31},
		"logs past the body":      {"type": "result", "body": "{}", "header": object{"logBytes": 3}},
		"a loss below nothing":    {"type": "result", "body": "{}", "header": object{"dropped": -1 << 40}},
	} {
		t.Log(name)
		d.fails(params, developerError, "did not produce a valid response")
	}
	d.fails(object{"type": "result", "body": "x", "times": 5 << 20}, applicationError, "exceeded the allowed length: 5242880 >")
	if r := d.invoke(object{"type": "result", "body": "\n", "times": 1 << 20, "header": object{"logBytes": 1 << 20}}); len(r.Logs) > 40_000 {
		t.Errorf("%d log lines were kept", len(r.Logs))
	}

	equal(t, "the next start", d.answers(nil, object{"honest": true}).Start, invoker.Restore)
	equal(t, "the other action's start", other.answers(nil, object{"calls": 1}).Start, invoker.Restore)
	equal(t, "the snapshots", []int64{d.snapshot().Generation, other.snapshot().Generation}, before)
}

func TestAGuestThatOpensConnectionsWithoutEndHoldsFewOfTheHostsDescriptors(t *testing.T) {
	s, b := serve(t, "--spares", "0", "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID()), newBarrier(t)
	d := s.deploy(t, "dialler", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	d.answers(object{"code": ""}, object{})
	before := s.metric("process_open_fds")
	d.begin(object{"url": b.url(), "host": wire.GatewayIP, "ports": []int{wire.KafkaPort, wire.APIPort}, "code": `
import socket
kept = []
for port in params["ports"] * 400:
    kept.append(socket.create_connection((params["host"], port)))
` + atBarrier})
	b.await(t, 1)
	// The API's 256 take three each: the guest's end, and both ends of the relay. Splicing takes two pipes more.
	if grown := s.metric("process_open_fds") - before; grown < 256 || grown > 16+256*7+20 {
		t.Errorf("the server has %d more descriptors", grown)
	}
}

func TestAnActionsTextReachesNoShellAndNoTerminal(t *testing.T) {
	checkForLeaks(t)
	dir := t.TempDir()
	file := tempFile(t, "$(touch ran);`touch ran`,x=\x1b[2J\n.py", "def main(p):\n    print('\\x1b]0;title\\x07\\x9b2J')\n    return p")
	c := newCommand(t, "run", file, "-t", "300000", "-p", "$(touch ran)", "'; touch ran; '%s")
	c.Dir = dir
	equal(t, "the outcome", c.Run(), nil)
	equal(t, "the answer", c.stdout.String(), `{"$(touch ran)":"'; touch ran; '%s"}`+"\n")
	equal(t, "files made", len(must(os.ReadDir(dir))), 0)

	failing := newCommand(t, "run", tempFile(t, "throws.py", "raise Exception('\\x1b[2J')"), "-t", "300000")
	failing.refuses(t, `\x1b[2J`)
	shown := c.stderr.String() + failing.stderr.String() + succeeds(t, "snapshots").stdout.String()
	contains(t, "the output", shown, `\x1b]0;title\x07\x9b2J`, `x=\x1b[2J\n`)
	equal(t, "whether a terminal is told anything", strings.ContainsAny(shown, "\x1b\x07\u009b"), false)
}
