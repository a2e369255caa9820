package guest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Child is a process that PID 1 has started.
type Child struct {
	pid int
	// FD becomes readable when the process has ended.
	FD int
}

// Start runs a program, which argv names by its full path.
func Start(argv []string, attr syscall.ProcAttr) (c Child, err error) {
	if attr.Sys == nil {
		attr.Sys = &syscall.SysProcAttr{}
	}
	attr.Sys.PidFD = &c.FD
	if c.pid, err = syscall.ForkExec(argv[0], argv, &attr); err != nil {
		return c, fmt.Errorf("start %s: %w", argv[0], err)
	}
	return c, nil
}

// Await returns when the child has ended or the time is up.
func (c Child) Await(timeout time.Duration) {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(c.FD), Events: unix.POLLIN}}, int(max(0, time.Until(deadline)).Milliseconds()+1)); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Reap collects every process that has ended, as PID 1 must.
func Reap() {
	for pid := 1; pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
	}
}

// Output runs a helper to its end and returns what it printed. os/exec would need goroutines.
func Output(timeout time.Duration, argv ...string) ([]byte, error) {
	var streams [2]*os.File
	for i := range streams {
		fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, err
		}
		streams[i] = os.NewFile(uintptr(fd), "output")
		defer streams[i].Close()
	}
	helper, err := Start(argv, syscall.ProcAttr{Files: []uintptr{0, streams[0].Fd(), streams[1].Fd()}})
	if err != nil {
		return nil, err
	}
	defer unix.Close(helper.FD)
	helper.Await(timeout)
	_ = unix.Kill(helper.pid, unix.SIGKILL) // One that has ended keeps its status.
	var status unix.WaitStatus
	if _, err := unix.Wait4(helper.pid, &status, 0, nil); err != nil {
		return nil, err
	}
	if status != 0 {
		complaint, _ := io.ReadAll(io.NewSectionReader(streams[1], 0, 4096))
		return nil, fmt.Errorf("%s ended with status %#x: %s", argv[0], status, bytes.TrimSpace(complaint))
	}
	return io.ReadAll(io.NewSectionReader(streams[0], 0, MaxRequest))
}
