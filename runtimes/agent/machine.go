package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

const (
	minEntropy   = 32
	fetchTimeout = 30 * time.Second
)

// A machine is what tells this clone from the others: the kernel's generator and the MMDS ID. Its files stay open
// because they are on the start path.
type machine struct{ random, uuid int }

func openMachine() (*machine, error) {
	random, randomErr := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	uuid, uuidErr := unix.Open(uuidPath, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	m := &machine{random, uuid}
	return m, errors.Join(randomErr, uuidErr)
}

// becomeUnique reseeds the kernel and returns the VM's ID.
func (m *machine) becomeUnique(entropy []byte) (string, error) {
	if err := m.reseed(entropy); err != nil {
		return "", fmt.Errorf("reseed the guest's kernel: %w", err)
	}
	id, err := readMMDS()
	if err != nil {
		return "", fmt.Errorf("read the VM's ID from MMDS: %w", err)
	}
	_, err = unix.Pwrite(m.uuid, []byte(id+"\n"), 0)
	return id, err
}

// reseed does not leave this to VMGenID, which acts some time after the restore.
func (m *machine) reseed(entropy []byte) error {
	if len(entropy) < minEntropy {
		return fmt.Errorf("the host sent %d bytes of entropy, and %d are needed", len(entropy), minEntropy)
	}
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy)))
	info = append(binary.NativeEndian.AppendUint32(info, uint32(len(entropy))), entropy...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(m.random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(m.random, unix.RNDRESEEDCRNG, 0)
}

// dial opens a connection that closes with a reset, which leaves no socket behind to go into a snapshot.
func dial(ip string, port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: fetchTimeout, KeepAlive: -1}
	conn, err := dialer.DialTCP(background, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(netip.MustParseAddr(ip), port))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.SetLinger(0), conn.SetDeadline(time.Now().Add(fetchTimeout))); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// readMMDS speaks MMDS V2. It does without net/http, which would double the agent and the code on the start path.
func readMMDS() (string, error) {
	conn, err := dial(wire.MMDSIP, 80)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	r := bufio.NewReader(conn)
	ask := func(line, header string) (string, error) {
		if _, err := io.WriteString(conn, line+" HTTP/1.1\r\nHost: mmds\r\n"+header+"\r\n\r\n"); err != nil {
			return "", err
		}
		status, err := r.ReadString('\n')
		length := 0
		for field := status; err == nil && field != "\r\n"; field, err = r.ReadString('\n') {
			if value, ok := strings.CutPrefix(field, "Content-Length: "); ok {
				length, _ = strconv.Atoi(strings.TrimSpace(value))
			}
		}
		if err != nil {
			return "", err
		}
		if !strings.HasPrefix(status, "HTTP/1.1 200") {
			return "", fmt.Errorf("%s: %s", line, strings.TrimSpace(status))
		}
		body := make([]byte, length)
		_, err = io.ReadFull(r, body)
		return string(body), err
	}
	token, err := ask("PUT /latest/api/token", "X-metadata-token-ttl-seconds: 60")
	if err != nil {
		return "", err
	}
	return ask("GET /"+wire.MMDSKey, "X-metadata-token: "+token)
}
