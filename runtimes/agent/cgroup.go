package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/runtimes/guest"
)

// maxTasks is the stock invoker's limit on a container's processes and threads.
const maxTasks = 1024

// A cgroup holds the launcher, or an image's server, and all that the action starts.
type cgroup struct {
	dir *os.File
	// These stay open because thawing is on the start path.
	freezer, events int
}

func newCgroup() (*cgroup, error) {
	c, controllers := &cgroup{}, "+memory +pids"
	// A JVM heeds the memory limit only if it finds these too.
	if guest.OnOCI {
		controllers += " +cpu +cpuset"
	}
	err := errors.Join(
		os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte(controllers), 0),
		os.Mkdir(guest.CgroupDir, 0o755),
		c.set("pids.max", maxTasks))
	if err != nil {
		return nil, err
	}
	if c.dir, err = os.Open(guest.CgroupDir); err != nil {
		return nil, err
	}
	if c.freezer, err = unix.Open(guest.CgroupDir+"/cgroup.freeze", unix.O_WRONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	c.events, err = unix.Open(guest.CgroupDir+"/cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return c, err
}

func (c *cgroup) set(file string, value int64) error {
	return os.WriteFile(guest.CgroupDir+"/"+file, strconv.AppendInt(nil, value, 10), 0)
}

// stat returns one value from a file of "name value" lines, or zero.
func (c *cgroup) stat(file, name string) int64 {
	content, _ := os.ReadFile(guest.CgroupDir + "/" + file)
	for line := range strings.Lines(string(content)) {
		if text, ok := strings.CutPrefix(line, name+" "); ok {
			value, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return value
		}
	}
	return 0
}

func (c *cgroup) processes() int {
	content, _ := os.ReadFile(guest.CgroupDir + "/cgroup.procs")
	return bytes.Count(content, []byte("\n"))
}

// freeze returns once every thread has stopped.
func (c *cgroup) freeze() error {
	if _, err := unix.Write(c.freezer, []byte("1")); err != nil {
		return fmt.Errorf("freeze the action: %w", err)
	}
	var state [64]byte
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		n, err := unix.Pread(c.events, state[:], 0)
		if err != nil {
			return fmt.Errorf("freeze the action: %w", err)
		}
		if bytes.Contains(state[:n], []byte("frozen 1")) {
			return nil
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(c.events), Events: unix.POLLPRI}}, 1000)
	}
	return errors.New("freeze the action: its threads did not stop")
}

func (c *cgroup) thaw() error {
	if _, err := unix.Write(c.freezer, []byte("0")); err != nil {
		return fmt.Errorf("thaw the action: %w", err)
	}
	return nil
}
