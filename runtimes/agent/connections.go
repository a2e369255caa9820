package main

import (
	"fmt"
	"net"
	"strconv"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// A connection is a socket of the action's with a peer outside the guest. No clone could go on using it, since the
// peer and the slot's NAT know only the VM that opened it.
type connection struct {
	*netlink.Socket
	protocol uint8
}

func (c connection) peer() string {
	return net.JoinHostPort(c.ID.Destination.String(), strconv.Itoa(int(c.ID.DestinationPort)))
}

func openConnections() ([]connection, error) {
	var found []connection
	guest := net.ParseIP(wire.GuestIP)
	for protocol, list := range map[uint8]func(uint8) ([]*netlink.Socket, error){
		unix.IPPROTO_TCP: netlink.SocketDiagTCP, unix.IPPROTO_UDP: netlink.SocketDiagUDP,
	} {
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			sockets, err := list(family)
			if err != nil {
				return nil, fmt.Errorf("list the guest's sockets: %w", err)
			}
			for _, s := range sockets {
				peer := s.ID.Destination
				// A socket with no inode has been closed by its owner. One in CLOSE_WAIT is as dead as it was before.
				if s.INode != 0 && s.State != netlink.TCP_CLOSE_WAIT && s.ID.DestinationPort != 0 &&
					s.ID.SourcePort != wire.AgentPort && !peer.IsLoopback() && !peer.Equal(guest) {
					found = append(found, connection{s, protocol})
				}
			}
		}
	}
	return found, nil
}

// abort resets the connections, so that in a clone they fail at once instead of waiting for a peer.
func abort(connections []connection) error {
	for _, c := range connections {
		request := nl.NewNetlinkRequest(nl.SOCK_DESTROY, unix.NLM_F_ACK)
		request.AddRawData(c.diagRequest())
		if _, err := request.Execute(unix.NETLINK_INET_DIAG, 0); err != nil {
			return fmt.Errorf("reset the connection to %s: %w", c.peer(), err)
		}
	}
	return nil
}

// diagRequest is a struct inet_diag_req_v2. netlink.SocketDestroy builds one too, but only for IPv4 sockets.
func (c connection) diagRequest() []byte {
	b := make([]byte, 56)
	b[0], b[1] = c.Family, c.protocol
	b[8], b[9] = byte(c.ID.SourcePort>>8), byte(c.ID.SourcePort)
	b[10], b[11] = byte(c.ID.DestinationPort>>8), byte(c.ID.DestinationPort)
	source, destination := c.ID.Source.To16(), c.ID.Destination.To16()
	if c.Family == unix.AF_INET {
		source, destination = source.To4(), destination.To4()
	}
	copy(b[12:], source)
	copy(b[28:], destination)
	nl.NativeEndian().PutUint32(b[48:], c.ID.Cookie[0])
	nl.NativeEndian().PutUint32(b[52:], c.ID.Cookie[1])
	return b
}
