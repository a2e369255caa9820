package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

const pythonEntryFile = "__main__.py"

// A launcher is the runtime's process, or the bridge to an image's server, with its two channels.
type launcher struct {
	// entryFile is the name that an action of one source file gets.
	entryFile      string
	control, calls *stream
	process        guest.Child
	ended          bool
	// entered is set once a clone's launcher has said that it calls main, and failure once it has said why it ends.
	entered bool
	failure string
}

func (l *launcher) watch() unix.PollFd {
	if l.ended {
		return unix.PollFd{Fd: -1}
	}
	return unix.PollFd{Fd: int32(l.process.FD), Events: unix.POLLIN}
}

// catchUp reads what a serving launcher has sent on its control channel, which is at most two messages.
func (l *launcher) catchUp() {
	for range 64 {
		switch m := fromLauncher(l.control); {
		case m == nil:
			polled := []unix.PollFd{l.control.watch()}
			if ready, _ := unix.Poll(polled, 0); ready == 0 {
				return
			}
			l.control.handle(polled[0])
		case m.Type == wire.Entering:
			l.entered = true
		case m.Type == wire.Failed:
			l.failure = m.Error
		}
	}
}

// fromLauncher is next, for a peer that is not trusted to name a fault: the host runs an activation again on the word
// of one.
func fromLauncher(s *stream) *wire.Message {
	m := s.next()
	if m != nil {
		m.Fault, m.BeforeMain = "", false
	}
	return m
}

// newChannel returns the agent's end of a new socket, and the launcher's.
func newChannel(keep int) (*stream, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	return newStream(guest.Socket(fds[0]), keep), fds[1], unix.SetNonblock(fds[0], true)
}

// launcherCommand chooses by what the image holds, which is one language.
func launcherCommand(extraFlags []string) (argv []string, entryFile string, err error) {
	if guest.OnOCI {
		return []string{guest.BridgePath}, "", nil
	}
	const node = "/opt/fireworks/runtimes/node/"
	if _, err := os.Stat(node); err != nil {
		return []string{"/opt/runtime/bin/python", "/opt/fireworks/runtimes/python/launcher.py"}, pythonEntryFile, nil
	}
	flags, err := os.ReadFile(node + "flags")
	if err != nil {
		return nil, "", err
	}
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, "", err
	}
	// The cgroup is the limit. V8's own must not come first.
	argv = []string{"/opt/runtime/bin/node", fmt.Sprintf("--max-old-space-size=%d", info.Totalram>>20)}
	return slices.Concat(argv, strings.Fields(string(flags)), extraFlags, []string{node + "launcher.js"}), "index.js", nil
}

func startLauncher(group *cgroup, output *logs, with startup) (*launcher, error) {
	argv, entryFile, err := launcherCommand(with.flags)
	if err != nil {
		return nil, err
	}
	null, nullErr := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	stdout, stdoutErr := output.pipe(0)
	stderr, stderrErr := output.pipe(1)
	control, controlFD, controlErr := newChannel(guest.MaxRequest)
	calls, callsFD, callsErr := newChannel(0) // The load has the limit.
	if err := errors.Join(nullErr, stdoutErr, stderrErr, controlErr, callsErr); err != nil {
		return nil, err
	}
	var inherited []uintptr
	for _, fd := range []int{null, stdout, stderr, controlFD, callsFD} {
		inherited = append(inherited, uintptr(fd))
		defer unix.Close(fd)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 65536, Max: 65536}); err != nil {
		return nil, err
	}
	attr := syscall.ProcAttr{Files: inherited}
	// The bridge is not charged to the action. It puts the image's server into the cgroup.
	if !guest.OnOCI {
		attr.Dir, attr.Env = guest.ActionDir, with.environment()
		attr.Sys = &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: int(group.dir.Fd())}
	}
	process, err := guest.Start(argv, attr)
	return &launcher{entryFile: entryFile, control: control, calls: calls, process: process}, err
}
