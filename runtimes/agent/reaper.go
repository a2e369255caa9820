package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A reaper collects every process that ends, as PID 1 must. os/exec would race with it for a child's status, so the
// agent starts all its children here.
type reaper struct {
	mu      sync.Mutex
	waiting map[int]chan<- unix.WaitStatus
}

func newReaper() *reaper {
	r := &reaper{waiting: map[int]chan<- unix.WaitStatus{}}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			r.collect()
		}
	}()
	return r
}

func (r *reaper) collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if waiter, ok := r.waiting[pid]; ok {
			waiter <- status
			delete(r.waiting, pid)
		}
	}
}

func (r *reaper) start(argv []string, attr *syscall.ProcAttr) (int, <-chan unix.WaitStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(argv[0], argv, attr)
	if err != nil {
		return 0, nil, fmt.Errorf("start %s: %w", argv[0], err)
	}
	status := make(chan unix.WaitStatus, 1)
	r.waiting[pid] = status
	return pid, status, nil
}

// output runs a helper to its end and returns what it printed.
func (r *reaper) output(timeout time.Duration, argv ...string) ([]byte, error) {
	var streams [2]*os.File
	for i := range streams {
		fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, err
		}
		streams[i] = os.NewFile(uintptr(fd), "output")
		defer streams[i].Close()
	}
	pid, ended, err := r.start(argv, &syscall.ProcAttr{Files: []uintptr{0, streams[0].Fd(), streams[1].Fd()}})
	if err != nil {
		return nil, err
	}
	killer := time.AfterFunc(timeout, func() { _ = unix.Kill(pid, unix.SIGKILL) })
	status := <-ended
	killer.Stop()
	if status != 0 {
		complaint, _ := io.ReadAll(io.NewSectionReader(streams[1], 0, 4096))
		return nil, fmt.Errorf("%s ended with status %#x: %s", argv[0], status, bytes.TrimSpace(complaint))
	}
	return io.ReadAll(io.NewSectionReader(streams[0], 0, maxRequest))
}
