// Command agent is a guest's PID 1. It makes the guest look like an ordinary Linux, runs the launcher in a cgroup, and
// serves the host's messages (internal/wire) on one TCP connection at a time.
//
// A clone pays for each piece of code that it runs for the first time: in page faults on KVM, and in translation when
// it is emulated. So the agent is one loop around poll, with no goroutines, timers or package net, and it allocates
// nothing between a restore and a plain answer.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

func init() { runtime.LockOSThread() }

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
	if err := boot(); err != nil {
		return err
	}
	if err := quietRuntime(); err != nil {
		return err
	}
	serve := serveBare
	if os.Getenv(wire.BareVariable) == "" {
		a, err := newAgent()
		if err != nil {
			return err
		}
		serve = a.serve
	}
	listener, err := listen()
	if err != nil {
		return err
	}
	fmt.Println(wire.BootedLine)
	for {
		conn, err := listener.accept()
		if err == nil {
			err = serve(conn)
		}
		if err != nil {
			return err
		}
	}
}

// quietRuntime keeps Go's runtime from working in a clone. A collection would copy shared pages, so it waits until
// there is something to win. The monitor thread would wake every 20 µs after each message, to schedule goroutines that
// the agent does not have, so the kernel is allowed to let it sleep.
func quietRuntime() error {
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(128 << 20)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if thread.Name() != "1" {
			err = errors.Join(err, os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", strconv.AppendInt(nil, int64(time.Hour), 10), 0))
		}
	}
	return err
}
