// Package guest owns what any PID 1 of a guest needs: the boot into an ordinary Linux, the host's connections, and child
// processes. The agent and the benchmark's bare init both stand on it, so their guests differ only in what they serve.
//
// Like the agent, it has no goroutines or timers, and allocates nothing between a restore and a plain answer.
package guest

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

const (
	// MaxRequest is above OpenWhisk's 48 MB for code.
	MaxRequest = 64 << 20
	// SharedName is the host name while an action loads for a snapshot. It resolves in every VM.
	SharedName = "fireworks"
)

// Environment is what an interpreter starts with.
var Environment = []string{
	"PATH=/opt/runtime/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"HOME=/root", "HOSTNAME=" + SharedName, "LANG=C.UTF-8",
}

// A Server handles one connection from the host. An error ends the guest.
type Server func(conn Socket) error

func init() { runtime.LockOSThread() }

// Main boots the guest, calls open, and gives its Server one connection at a time.
func Main(open func() (Server, error)) {
	err := run(open)
	fmt.Fprintln(os.Stderr, "fireworks agent:", err)
	// A reboot ends the hypervisor, so the host learns at once and shows the console.
	_ = unix.IoctlSetInt(int(os.Stderr.Fd()), unix.TCSBRK, 1)
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func run(open func() (Server, error)) error {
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
	serve, err := open()
	if err != nil {
		return err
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
