package main

import (
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// serveBare is all that the agent does in the benchmark's baselines. It reads a command, whose words are separated by
// NULs, and runs it with the connection as its standard input and output. An empty one is only hung up on.
func serveBare(conn socket) error {
	defer unix.Close(int(conn))
	m, err := wire.Read(conn, maxRequest)
	if err != nil || len(m.Body) == 0 {
		return err
	}
	_, err = start(strings.Split(string(m.Body), "\x00"), syscall.ProcAttr{Files: []uintptr{uintptr(conn), uintptr(conn), 2}, Env: environment})
	return err
}
