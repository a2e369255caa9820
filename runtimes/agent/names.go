package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

const (
	// A VM's own name is the prefix and the first twelve digits of its ID.
	namePrefix = "fw-"
	nameLen    = len(namePrefix) + 12
)

// names are the places that hold the guest's host name. The files are mapped, because a clone renames itself on its start path.
type names struct {
	current []byte
	fields  []nameField
}

// A nameField is a part of a file that holds the name, and then padding.
type nameField struct {
	bytes   []byte
	padding byte
}

func openNames() (*names, error) {
	n := &names{current: append(make([]byte, 0, nameLen), guest.SharedName...)}
	return n, errors.Join(
		n.addFile("/etc/hostname", "", '\n', "\n"),
		n.addFile("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"+wire.GuestIP+" ", ' ', " "+guest.SharedName+"\n"),
		unix.Sethostname(n.current))
}

func (n *names) addFile(path, before string, padding byte, after string) error {
	content := fmt.Sprintf("%s%s%s%s", before, guest.SharedName, bytes.Repeat([]byte{padding}, nameLen-len(guest.SharedName)), after)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		return err
	}
	mapped, err := mapFile(path, len(content))
	if err == nil {
		n.fields = append(n.fields, nameField{mapped[len(before):][:nameLen], padding})
	}
	return err
}

func mapFile(path string, size int) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// takeFrom names the guest after its VM's ID.
func (n *names) takeFrom(id []byte) error {
	if len(id) != guest.IDLen {
		return fmt.Errorf("the VM's ID is %.50q", id)
	}
	var name [nameLen]byte
	return n.set(append(append(append(name[:0], namePrefix...), id[:8]...), id[9:13]...))
}

// keepResolving is for a guest whose clones may have kept its present name.
func (n *names) keepResolving() error {
	hosts, err := os.OpenFile("/etc/hosts", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(hosts, "%s %s\n", wire.GuestIP, n.current)
	return errors.Join(err, hosts.Close())
}

func (n *names) set(name []byte) error {
	for _, field := range n.fields {
		// The action may have written something else there.
		if bytes.HasPrefix(field.bytes, n.current) {
			for at := copy(field.bytes, name); at < nameLen; at++ {
				field.bytes[at] = field.padding
			}
		}
	}
	n.current = append(n.current[:0], name...)
	return unix.Sethostname(n.current)
}
