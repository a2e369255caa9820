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
	// MaxRequest is above the largest payload with the largest default parameters. Code is not counted.
	MaxRequest = 256 << 20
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
// there is something to win.
func quietRuntime() error {
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(128 << 20)
	return lullMonitor()
}

// lullMonitor lets the runtime's monitor sleep for good. It would wake every 20 µs after each message, to schedule
// goroutines that the agent does not have. It is the first thread that the runtime starts, and /proc lists them in that order.
func lullMonitor() error {
	const century = 100 * 365 * 24 * time.Hour
	tasks, err := os.Open("/proc/self/task")
	if err != nil {
		return err
	}
	defer tasks.Close()
	threads, err := tasks.Readdirnames(2)
	if err != nil {
		return err
	}
	// Slack alone is not enough: any timer interrupt ends a sleep that is due, unless a timer that is not due stands before it.
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	return errors.Join(
		unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(century / 2))}, nil),
		os.WriteFile("/proc/"+threads[1]+"/timerslack_ns", strconv.AppendInt(nil, int64(century), 10), 0))
}
