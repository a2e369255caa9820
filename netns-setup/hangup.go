package netsetup

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A VM that is killed closes nothing, and its peers would keep their connections until their own keep-alive gives up. A
// peer takes a reset only with the exact sequence number, which the tables of connections do not show. But it answers a
// SYN in the middle of a connection with an ACK that has that number (RFC 5961), and a kernel that knows nothing of the
// connection answers this ACK with the right reset.

const (
	// maxHangUps bounds the packets that one guest can have us send.
	maxHangUps = 4096
	// Linux sends such an ACK at most twice a second on each connection.
	hangUpTries, hangUpPause = 4, 500 * time.Millisecond
	// hangUpSendTime bounds one try's sending, in case the link takes nothing.
	hangUpSendTime = 5 * time.Second
	// A start hangs up for that many of a killed instance's slots at once, and takes on no more after that time.
	orphansAtOnce, orphansTime = 64, 10 * time.Second

	tcpHeader, flagsAt = 20, 13
	synFlag, resetFlag = 0x02, 0x04
)

// A flow is a TCP connection as it passes a slot's veth.
type flow struct{ slot, peer netip.AddrPort }

func endpoint(ip net.IP, port uint16) netip.AddrPort {
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address.Unmap(), port)
}

// isOpen includes connections that only one side has closed. A peer soon gives up on a handshake by itself.
func isOpen(entry *netlink.ConntrackFlow) bool {
	tcp, ok := entry.ProtoInfo.(*netlink.ProtoInfoTCP)
	return ok && slices.Contains([]uint8{nl.TCP_CONNTRACK_ESTABLISHED, nl.TCP_CONNTRACK_FIN_WAIT, nl.TCP_CONNTRACK_CLOSE_WAIT}, tcp.State)
}

// openConnections reads the table of the calling thread's namespace.
func openConnections() ([]*netlink.ConntrackFlow, error) {
	entries, err := listed(netlink.ConntrackTableList(netlink.ConntrackTable, netlink.FAMILY_V4))
	if err != nil {
		return nil, fmt.Errorf("list connections (does the kernel have nf_conntrack_netlink?): %w", err)
	}
	return slices.DeleteFunc(entries, func(entry *netlink.ConntrackFlow) bool { return !isOpen(entry) }), nil
}

// openFlows lists the guest's connections beyond its slot.
func (s *Slot) openFlows() (flows []flow, err error) {
	// Listing walks the connections of all namespaces, and most guests have had none.
	if !s.hasSent() {
		return nil, nil
	}
	_, own := s.network.addresses(s.index)
	err = s.Do(func() error {
		entries, err := openConnections()
		for _, entry := range entries {
			// Replies are addressed to what NAT has made of the guest's end.
			reply := entry.Reverse
			if f := (flow{endpoint(reply.DstIP, reply.DstPort), endpoint(reply.SrcIP, reply.SrcPort)}); f.slot.Addr() == own {
				flows = append(flows, f)
			}
		}
		return err
	})
	return flows, err
}

// orphans matches the host's entries for the open connections of an instance's slots.
type orphans struct{ subnet netip.Prefix }

func (o orphans) MatchConntrackFlow(entry *netlink.ConntrackFlow) bool {
	// The even addresses are the host's own.
	source := endpoint(entry.Forward.SrcIP, 0).Addr()
	return isOpen(entry) && o.subnet.Contains(source) && source.As4()[3]%2 == 1
}

// hangUpAfter does for a killed instance what its slots would have done as they closed. The caller holds its number, its
// links have gone, and there are rules for it.
func (n *Network) hangUpAfter(ctx context.Context, instance int) {
	dead := &Network{config: n.config, instance: instance}
	left := orphans{dead.subnet()}
	entries, err := openConnections()
	slots := map[int][]flow{}
	for _, entry := range entries {
		if sent := entry.Forward; left.MatchConntrackFlow(entry) {
			f := flow{endpoint(sent.SrcIP, sent.SrcPort), endpoint(sent.DstIP, sent.DstPort)}
			slots[indexOf(f.slot.Addr())] = append(slots[indexOf(f.slot.Addr())], f)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, orphansTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(orphansAtOnce)
	for index, flows := range slots {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return dead.hangUp(index, flows)
		})
	}
	if err = errors.Join(err, group.Wait()); len(slots) > 0 && ctx.Err() == nil {
		// The host would remember the peers that did not answer for days, and other starts would wait for them again.
		_, forgetErr := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.FAMILY_V4, left)
		err = errors.Join(err, forgetErr)
	}
	if err != nil {
		n.config.Log.Warn("could not close all the connections of a killed instance's VMs", "error", err)
	}
}

// hangUp resets the connections of a slot that has gone, and whose index nobody else may take meanwhile. An enclave without
// rules or NAT takes its place, so the host treats the packets as it did the guest's.
func (n *Network) hangUp(index int, flows []flow) (err error) {
	if len(flows) == 0 {
		return nil
	}
	host, own := n.addresses(index)
	e, err := newEnclave(n.linkOf(index), host)
	defer func() { err = errors.Join(err, e.close()) }()
	if err != nil {
		return err
	}
	if err := errors.Join(setForwarding(n.linkOf(index), on), e.awaitCarrier()); err != nil {
		return err
	}
	// A TCP socket would complete a new connection with a peer that has forgotten the old one.
	var socket *net.IPConn
	if err := e.Do(func() (err error) {
		if err = netlink.RouteAdd(&netlink.Route{Gw: host.AsSlice()}); err == nil {
			socket, err = net.ListenIP("ip4:tcp", &net.IPAddr{IP: own.AsSlice()})
		}
		return err
	}); err != nil {
		return err
	}
	defer socket.Close()
	if len(flows) > maxHangUps {
		flows, err = flows[:maxHangUps], fmt.Errorf("there were %d, and the limit is %d", len(flows), maxHangUps)
	}
	return errors.Join(err, provoke(socket, flows))
}

// provoke sends SYNs until each peer shows that it has forgotten its connection, by refusing or accepting a new one. An ACK
// is no proof: it may be an old one with an old number, and the reset that answers it may be lost.
func provoke(socket *net.IPConn, flows []flow) error {
	open := map[flow]bool{}
	for _, f := range flows {
		open[f] = true
	}
	// All the answers may come before the first is read. Without the room some peers are only asked again.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, maxHangUps<<10)
		})
	}
	ask := func(f flow) {
		_, _ = socket.WriteToIP(f.syn(), &net.IPAddr{IP: f.peer.Addr().AsSlice()}) // One that fails is as good as lost.
	}
	own, packet, silent := flows[0].slot.Addr(), make([]byte, 128), maps.Clone(open)
	for try := 0; try < hangUpTries && len(open) > 0; try++ {
		began := time.Now()
		if err := socket.SetWriteDeadline(began.Add(hangUpSendTime)); err != nil {
			return err
		}
		for f := range open {
			ask(f)
		}
		// On a busy host, reading the answers and asking again take longer than the pause, and about twice as long as that did.
		if err := socket.SetReadDeadline(time.Now().Add(hangUpPause + 3*time.Since(began))); err != nil {
			return err
		}
		for askedAgain := map[flow]bool{}; len(open) > 0; {
			size, from, err := socket.ReadFromIP(packet)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else if err != nil {
				return err
			} else if size < tcpHeader {
				continue
			}
			f := flow{netip.AddrPortFrom(own, binary.BigEndian.Uint16(packet[2:])), endpoint(from.IP, binary.BigEndian.Uint16(packet))}
			if delete(silent, f); packet[flagsAt]&(synFlag|resetFlag) != 0 {
				delete(open, f)
			} else if open[f] && !askedAgain[f] {
				askedAgain[f] = true
				ask(f)
			}
		}
	}
	// The others have had their reset, and a firewall may keep a port from being used again so soon.
	if len(silent) > 0 {
		return fmt.Errorf("%d of %d got no answer from their peers", len(silent), len(flows))
	}
	return nil
}

// syn is a TCP header, for the kernel to put an IP header on.
func (f flow) syn() []byte {
	header := make([]byte, tcpHeader)
	binary.BigEndian.PutUint16(header[0:], f.slot.Port())
	binary.BigEndian.PutUint16(header[2:], f.peer.Port())
	binary.BigEndian.PutUint32(header[4:], rand.Uint32())
	header[12], header[flagsAt] = tcpHeader/4<<4, synFlag
	binary.BigEndian.PutUint16(header[14:], 0xffff)
	var sum uint32
	for word := range slices.Chunk(slices.Concat(f.slot.Addr().AsSlice(), f.peer.Addr().AsSlice(), []byte{0, unix.IPPROTO_TCP, 0, tcpHeader}, header), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(header[16:], ^uint16(sum))
	return header
}
