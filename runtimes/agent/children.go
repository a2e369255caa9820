package main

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

// A child is a process that the agent has started. Its descriptor becomes readable when it has ended.
type child struct{ pid, fd int }

func start(argv []string, attr syscall.ProcAttr) (c child, err error) {
	if attr.Sys == nil {
		attr.Sys = &syscall.SysProcAttr{}
	}
	attr.Sys.PidFD = &c.fd
	if c.pid, err = syscall.ForkExec(argv[0], argv, &attr); err != nil {
		return c, fmt.Errorf("start %s: %w", argv[0], err)
	}
	return c, nil
}

// await returns when the child has ended or the time is up.
func (c child) await(timeout time.Duration) {
	for deadline := now() + timeout; now() < deadline; {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}}, int((deadline-now()).Milliseconds()+1)); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// reap collects every process that has ended, as PID 1 must.
func reap() {
	for pid := 1; pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
	}
}

// output runs a helper to its end and returns what it printed. os/exec would need goroutines.
func output(timeout time.Duration, argv ...string) ([]byte, error) {
	var streams [2]*os.File
	for i := range streams {
		fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, err
		}
		streams[i] = os.NewFile(uintptr(fd), "output")
		defer streams[i].Close()
	}
	helper, err := start(argv, syscall.ProcAttr{Files: []uintptr{0, streams[0].Fd(), streams[1].Fd()}})
	if err != nil {
		return nil, err
	}
	defer unix.Close(helper.fd)
	helper.await(timeout)
	_ = unix.Kill(helper.pid, unix.SIGKILL) // One that has ended keeps its status.
	var status unix.WaitStatus
	if _, err := unix.Wait4(helper.pid, &status, 0, nil); err != nil {
		return nil, err
	}
	if status != 0 {
		complaint, _ := io.ReadAll(io.NewSectionReader(streams[1], 0, 4096))
		return nil, fmt.Errorf("%s ended with status %#x: %s", argv[0], status, bytes.TrimSpace(complaint))
	}
	return io.ReadAll(io.NewSectionReader(streams[0], 0, maxRequest))
}
