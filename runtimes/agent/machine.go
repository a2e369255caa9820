package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

const (
	minEntropy   = 32
	fetchTimeout = 30 * time.Second

	tokenRequest = "PUT /latest/api/token HTTP/1.1\r\nHost: mmds\r\nX-metadata-token-ttl-seconds: 60\r\n\r\n"
	idRequest    = "GET /" + wire.MMDSKey + " HTTP/1.1\r\nHost: mmds\r\nX-metadata-token: "
)

var mmdsAddress = guest.AddressOf(wire.MMDSIP, 80)

// A machine is what tells this clone from the others: the kernel's generator, the MMDS ID and the host name. Its files,
// sockets and buffers are made before the snapshot, and a clone closes none of them, because they are on the start path.
type machine struct {
	random int
	// uuid maps the file that actions read the ID from.
	uuid        []byte
	names       *names
	mmds, kafka guest.Socket

	request, response [1024]byte
}

func openMachine() (m *machine, err error) {
	m = &machine{}
	if m.random, err = unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	if m.uuid, err = mapFile(guest.UUIDPath, guest.IDLen); err != nil {
		return nil, err
	}
	if m.names, err = openNames(); err != nil {
		return nil, err
	}
	return m, m.makeSockets()
}

func (m *machine) makeSockets() error {
	var errs [2]error
	m.mmds, errs[0] = guest.NewClient(fetchTimeout)
	m.kafka, errs[1] = guest.NewClient(fetchTimeout)
	return errors.Join(errs[:]...)
}

// hangUp leaves no connection of the agent's open, and has sockets ready for the next ones.
func (m *machine) hangUp() error {
	return errors.Join(m.mmds.Reset(), m.kafka.Reset(), m.makeSockets())
}

// becomeUnique reseeds the kernel, names the guest and returns the VM's ID.
func (m *machine) becomeUnique(entropy []byte) ([]byte, error) {
	if err := m.reseed(entropy); err != nil {
		return nil, fmt.Errorf("reseed the guest's kernel: %w", err)
	}
	id, err := m.readMMDS()
	if err != nil {
		return nil, fmt.Errorf("read the VM's ID from MMDS: %w", err)
	}
	copy(m.uuid, id)
	// Otherwise a timer sends the last ACK, by a longer way and amid the activation. Only speed depends on it.
	_ = unix.SetsockoptInt(int(m.mmds), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1)
	return id, m.names.takeFrom(id)
}

// reseed does not leave this to VMGenID, which acts some time after the restore.
func (m *machine) reseed(entropy []byte) error {
	if len(entropy) < minEntropy {
		return fmt.Errorf("the host sent %d bytes of entropy, and %d are needed", len(entropy), minEntropy)
	}
	info := binary.NativeEndian.AppendUint32(m.request[:0], uint32(8*len(entropy)))
	info = append(binary.NativeEndian.AppendUint32(info, uint32(len(entropy))), entropy...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(m.random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(m.random, unix.RNDRESEEDCRNG, 0)
}

// readMMDS speaks MMDS V2. The result is valid until the next call.
func (m *machine) readMMDS() ([]byte, error) {
	if err := m.mmds.Connect(mmdsAddress); err != nil {
		return nil, err
	}
	token, err := m.ask(append(m.request[:0], tokenRequest...))
	if err != nil {
		return nil, err
	}
	return m.ask(append(append(append(m.request[:0], idRequest...), token...), "\r\n\r\n"...))
}

func (m *machine) ask(request []byte) ([]byte, error) {
	if _, err := m.mmds.Write(request); err != nil {
		return nil, err
	}
	for filled := 0; ; {
		n, err := m.mmds.Read(m.response[filled:])
		if err != nil {
			return nil, err
		}
		filled += n
		head, body, whole := bytes.Cut(m.response[:filled], []byte("\r\n\r\n"))
		if !whole {
			continue
		}
		if !bytes.HasPrefix(head, []byte("HTTP/1.1 200")) {
			return nil, fmt.Errorf("it answered %.100q", head)
		}
		_, field, _ := bytes.Cut(head, []byte("Content-Length: "))
		field, _, _ = bytes.Cut(field, []byte("\r"))
		if length, err := strconv.Atoi(string(field)); err != nil || len(body) >= length {
			return body, err
		}
	}
}

// wipeFreedPages turns what the boot has used and freed into zeros, which take no room in a base snapshot. The kernel hands
// out the pages that were freed last, and clears them first. Only size depends on it.
func wipeFreedPages() {
	if pages, err := unix.Mmap(-1, 0, 48<<20, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE); err == nil {
		_ = unix.Munmap(pages) // They were just mapped.
	}
}
