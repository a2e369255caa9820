// Command bareinit is PID 1 in the guests of the benchmark's baselines. It boots as the agent does, and then only starts
// programs for the host.
package main

import (
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

func main() { guest.Main(func() (guest.Server, error) { return serve, nil }) }

// serve reads a command, whose words are separated by NULs, and runs it with the connection as its standard input and
// output. An empty one comes before a snapshot, and is hung up on once nothing is left for each clone to write back.
func serve(conn guest.Socket) error {
	defer unix.Close(int(conn))
	m, err := wire.Read(conn, guest.MaxRequest)
	if err != nil {
		return err
	} else if len(m.Body) == 0 {
		unix.Sync()
		return nil
	}
	_, err = guest.Start(strings.Split(string(m.Body), "\x00"), syscall.ProcAttr{Files: []uintptr{uintptr(conn), uintptr(conn), 2}, Env: guest.Environment})
	return err
}
