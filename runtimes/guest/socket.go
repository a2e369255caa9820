package guest

import (
	"errors"
	"io"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// A Socket is a descriptor whose calls go straight to the kernel.
type Socket int

// AddressOf takes an IPv4 address that is known to be valid.
func AddressOf(ip string, port int) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: netip.MustParseAddr(ip).As4(), Port: port}
}

func newSocket() (Socket, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	return Socket(fd), unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
}

func listen() (Socket, error) {
	s, err := newSocket()
	if err != nil {
		return s, err
	}
	return s, errors.Join(unix.Bind(int(s), AddressOf(wire.GuestIP, wire.AgentPort)), unix.Listen(int(s), 8))
}

func (s Socket) accept() (Socket, error) {
	// unix.Accept4 would allocate the peer's address.
	for {
		fd, _, errno := unix.Syscall6(unix.SYS_ACCEPT4, uintptr(s), 0, 0, unix.SOCK_CLOEXEC, 0, 0)
		if errno == 0 {
			return Socket(fd), nil
		} else if errno != unix.EINTR && errno != unix.ECONNABORTED {
			return -1, errno
		}
	}
}

// NewClient makes a socket on which no call waits longer than patience.
func NewClient(patience time.Duration) (Socket, error) {
	s, err := newSocket()
	timeout := unix.NsecToTimeval(int64(patience))
	return s, errors.Join(err,
		unix.SetsockoptTimeval(int(s), unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout),
		unix.SetsockoptTimeval(int(s), unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout))
}

// Connect returns once the peer has answered.
func (s Socket) Connect(to *unix.SockaddrInet4) error {
	for {
		if err := unix.Connect(int(s), to); err == nil || errors.Is(err, unix.EISCONN) {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (s Socket) Read(buffer []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(s), buffer); {
		case n > 0:
			return n, nil
		case err == nil:
			return 0, io.EOF
		case !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
}

func (s Socket) Write(content []byte) (written int, err error) {
	for written < len(content) {
		n, err := unix.Write(int(s), content[written:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

// Reset closes a connection so that nothing of it is left to go into a snapshot.
func (s Socket) Reset() error {
	return errors.Join(unix.SetsockoptLinger(int(s), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}), unix.Close(int(s)))
}

// SinceLastData is how long the peer's message has waited in the guest, which in an emulated clone is long enough to
// show on the clock. It is zero if the kernel does not say.
func (s Socket) SinceLastData() time.Duration {
	var info unix.TCPInfo
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return time.Duration(info.Last_data_recv) * time.Millisecond
}
