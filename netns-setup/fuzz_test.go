package netsetup

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func FuzzARefusalIsOneLineWithThePacketsOwnVMAndDestination(f *testing.F) {
	for _, protocol := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP} {
		packet := []byte{0x45, 9: protocol, 12: 198, 19, 0, 3, 192, 0, 2, 1, 22: 1, 187, 24: 0}
		attribute := nl.NewRtAttr(logAttrPayload, packet).Serialize()
		f.Add(packet, attribute)
		f.Add(packet[:23], attribute[:unix.SizeofRtAttr+len(packet)])
		f.Add(append([]byte{0x4f}, packet[1:]...), attribute[:9])
		f.Add(packet[:19], []byte{})
	}
	f.Fuzz(func(t *testing.T, packet, attributes []byte) {
		logged := func(attributes []byte) (lines []struct{ VM, To string }) {
			var out bytes.Buffer
			n := &Network{config: Config{Log: slog.New(slog.NewJSONHandler(&out, nil))}, owners: map[int]string{1: "one"}}
			n.logRefusal(attributes)
			for text := range bytes.Lines(out.Bytes()) {
				lines = append(lines, struct{ VM, To string }{})
				if err := json.Unmarshal(text, &lines[len(lines)-1]); err != nil {
					t.Fatal(err)
				}
			}
			return lines
		}
		if lines := logged(attributes); len(lines) > len(attributes)/24 {
			t.Errorf("%d bytes gave %v", len(attributes), lines)
		}

		// The kernel frames the attributes, and a guest chooses only the packet.
		packet = packet[:min(len(packet), 1500)]
		lines := logged(append(nl.NewRtAttr(logAttrThreshold, packet).Serialize(), nl.NewRtAttr(logAttrPayload, packet).Serialize()...))
		if len(lines) != min(1, len(packet)/20) {
			t.Fatalf("%d bytes gave %v", len(packet), lines)
		} else if len(lines) == 0 {
			return
		}
		address := netip.AddrFrom4([4]byte(packet[16:]))
		want := address.String()
		if rest := packet[min(len(packet), int(packet[0]%16)*4):]; len(rest) >= 4 && (packet[9] == unix.IPPROTO_TCP || packet[9] == unix.IPPROTO_UDP) {
			want = netip.AddrPortFrom(address, uint16(rest[2])<<8|uint16(rest[3])).String()
		}
		ours := (int(packet[14])<<8|int(packet[15]))%(2*SlotsPerInstance)&^1 == 2
		if lines[0].To != want || (lines[0].VM == "one") != ours {
			t.Errorf("got %v, and it went to %s", lines, want)
		}
	})
}
