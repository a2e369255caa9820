// Command agent is a guest's PID 1. It makes the guest look like an ordinary Linux, runs the launcher in a cgroup, and
// serves the host's messages (internal/wire) on one TCP connection at a time.
package main

import (
	"fmt"
	"net"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

func main() {
	err := run()
	fmt.Fprintln(os.Stderr, "fireworks agent:", err)
	// A reboot ends the hypervisor, so the host learns at once and shows the console.
	_ = unix.IoctlSetInt(int(os.Stderr.Fd()), unix.TCSBRK, 1)
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func run() error {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "the fireworks agent runs only as a guest's init")
		os.Exit(2)
	}
	children := newReaper()
	if err := boot(children); err != nil {
		return err
	}
	if os.Getenv(wire.BareVariable) != "" {
		return listen(func(conn *net.TCPConn) error { return serveBare(children, conn) })
	}
	a, err := newAgent(children)
	if err != nil {
		return err
	}
	return listen(a.serve)
}

func listen(serve func(*net.TCPConn) error) error {
	// Keep-alive probes would only wake an idle guest: the host ends a VM whose connection it has lost.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(background, "tcp4", fmt.Sprintf("%s:%d", wire.GuestIP, wire.AgentPort))
	if err != nil {
		return err
	}
	// A collection in a fresh clone would copy shared pages, so it waits until there is something to win.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(128 << 20)
	fmt.Println(wire.BootedLine)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if err := serve(conn.(*net.TCPConn)); err != nil {
			return err
		}
	}
}
