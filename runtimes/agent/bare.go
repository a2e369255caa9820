package main

import (
	"net"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// serveBare is all that the agent does in the benchmark's baselines. It reads a command, whose words are separated by
// NULs, and runs it with the connection as its standard input and output. An empty one is only hung up on.
func serveBare(children *reaper, conn *net.TCPConn) error {
	defer conn.Close()
	m, err := wire.Read(conn, maxRequest)
	if err != nil || len(m.Body) == 0 {
		return err
	}
	socket, err := conn.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	fd := socket.Fd()
	if err := unix.SetNonblock(int(fd), false); err != nil {
		return err
	}
	_, _, err = children.start(strings.Split(string(m.Body), "\x00"), &syscall.ProcAttr{Files: []uintptr{fd, fd, 2}, Env: environment})
	return err
}
