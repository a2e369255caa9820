package netsetup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// From linux/netfilter/nfnetlink_log.h.
const (
	logMessageConfig = unix.NFNL_SUBSYS_ULOG<<8 | 1
	logAttrCommand   = 1
	logCommandBind   = 1
	logAttrThreshold = 5
	logAttrPayload   = 9
)

func logGroup(instance int) uint16 { return uint16(19800 + instance) }

// A refusalLog reports the packets that the firewall refuses. It uses NFLOG, since the LOG target is silent in any
// namespace but the first, and an invoker in a pod is in another.
type refusalLog struct {
	socket *os.File
	done   chan struct{}
}

// listenForRefusals returns a socket that does not block, for a group of the calling thread's namespace.
func listenForRefusals(group uint16) (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return -1, fmt.Errorf("listen for refused packets: %w", err)
	}
	bind := nl.NewNetlinkRequest(logMessageConfig, 0)
	bind.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_INET, ResId: nl.Swap16(group)})
	bind.AddData(nl.NewRtAttr(logAttrCommand, []byte{logCommandBind}))
	bind.AddData(nl.NewRtAttr(logAttrThreshold, nl.BEUint32Attr(1)))
	if _, err := unix.Write(fd, bind.Serialize()); err != nil {
		return -1, errors.Join(fmt.Errorf("listen for refused packets: %w", err), unix.Close(fd))
	}
	return fd, nil
}

// readRefusals passes on each message's attributes, until a read fails.
func readRefusals(read func([]byte) (int, error), each func(attributes []byte)) {
	for buffer := make([]byte, 64<<10); ; {
		size, err := read(buffer)
		if errors.Is(err, unix.ENOBUFS) {
			continue
		} else if err != nil {
			return
		}
		messages, _ := syscall.ParseNetlinkMessage(buffer[:size])
		for _, message := range messages {
			if message.Header.Type != unix.NLMSG_ERROR && len(message.Data) > nl.SizeofNfgenmsg {
				each(message.Data[nl.SizeofNfgenmsg:])
			}
		}
	}
}

// refusedPackets gives the source of each, and its destination with the port if it has one.
func refusedPackets(attributes []byte) iter.Seq2[netip.Addr, string] {
	return func(yield func(netip.Addr, string) bool) {
		// The parser panics if the last attribute lacks its padding.
		parsed, _ := nl.ParseRouteAttr(attributes[:len(attributes)&^(unix.NLA_ALIGNTO-1)])
		for _, attribute := range parsed {
			packet := attribute.Value
			if attribute.Attr.Type != logAttrPayload || len(packet) < 20 {
				continue
			}
			source, destination := netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
			to := destination.String()
			if at := int(packet[0]&15)*4 + 2; len(packet) >= at+2 && (packet[9] == unix.IPPROTO_TCP || packet[9] == unix.IPPROTO_UDP) {
				to = netip.AddrPortFrom(destination, binary.BigEndian.Uint16(packet[at:])).String()
			}
			if !yield(source, to) {
				return
			}
		}
	}
}

func startRefusalLog(n *Network) (*refusalLog, error) {
	fd, err := listenForRefusals(logGroup(n.instance))
	if err != nil {
		return nil, err
	}
	l := &refusalLog{os.NewFile(uintptr(fd), "nflog"), make(chan struct{})}
	go func() {
		defer close(l.done)
		readRefusals(l.socket.Read, n.logRefusal)
	}()
	return l, nil
}

func (n *Network) logRefusal(attributes []byte) {
	for source, to := range refusedPackets(attributes) {
		n.config.Log.Warn("refused a guest's connection; --allow-egress can open it", "vm", n.owner(source), "to", to)
	}
}

func (l *refusalLog) close() {
	l.socket.Close()
	<-l.done
}
