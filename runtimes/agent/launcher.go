package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

var environment = []string{
	"PATH=/opt/runtime/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"HOME=/root", "HOSTNAME=" + hostname, "LANG=C.UTF-8",
}

// A launcher is the runtime's process, with its two channels.
type launcher struct {
	// entryFile is the name that an action of one source file gets.
	entryFile string
	control   *channel
	calls     *channel
	ended     chan struct{}
}

// A channel is the agent's end of one of the launcher's sockets.
type channel struct {
	file     *os.File
	writing  sync.Mutex
	incoming chan *wire.Message
}

func newChannel(keep int) (*channel, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, 0, err
	}
	c := &channel{file: os.NewFile(uintptr(fds[0]), "launcher"), incoming: make(chan *wire.Message, 1)}
	go func() {
		defer close(c.incoming)
		for r := bufio.NewReader(c.file); ; {
			m, err := wire.Read(r, keep)
			if err != nil {
				return
			}
			// Faults are the agent's to name. The host runs an activation again on the word of one.
			m.Fault = ""
			c.incoming <- m
		}
	}()
	return c, fds[1], nil
}

// send drops errors: a launcher that cannot be written to has ended, and its reader reports that.
func (c *channel) send(m *wire.Message) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = wire.Write(c.file, m)
}

// launcherCommand chooses by what the image holds, which is one language.
func launcherCommand() (argv []string, entryFile string, err error) {
	const node = "/opt/fireworks/runtimes/node/"
	if _, err := os.Stat(node); err != nil {
		return []string{"/opt/runtime/bin/python", "/opt/fireworks/runtimes/python/launcher.py"}, "__main__.py", nil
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
	return append(append(argv, strings.Fields(string(flags))...), node+"launcher.js"), "index.js", nil
}

func startLauncher(children *reaper, group *cgroup, output *logs) (*launcher, error) {
	argv, entryFile, err := launcherCommand()
	if err != nil {
		return nil, err
	}
	null, nullErr := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	stdout, stdoutErr := output.pipe("stdout")
	stderr, stderrErr := output.pipe("stderr")
	control, controlFD, controlErr := newChannel(maxRequest)
	calls, callsFD, callsErr := newChannel(wire.MaxResult)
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
	_, status, err := children.start(argv, &syscall.ProcAttr{
		Dir:   actionDir,
		Files: inherited,
		Env:   environment,
		Sys:   &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: int(group.dir.Fd())},
	})
	if err != nil {
		return nil, err
	}
	l := &launcher{entryFile, control, calls, make(chan struct{})}
	go func() {
		<-status
		// A forked child may hold the sockets open. Their readers then still get what was sent, and the end.
		_ = group.set("cgroup.kill", 1)
		close(l.ended)
	}()
	if m := <-control.incoming; m == nil || m.Type != wire.Ready {
		lines, _ := output.take(0)
		return nil, fmt.Errorf("the launcher did not start:\n%s", lines)
	}
	return l, nil
}
