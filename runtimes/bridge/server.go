package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// A server is the image's first process. When it ends, so do all that it has started.
type server struct {
	process *os.Process
	output  *output
	ended   chan struct{}
}

// variable returns the value that a process with that environment sees.
func variable(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// withVariable returns a copy in which the variable has that value.
func withVariable(env []string, name, value string) []string {
	others := slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return append(others, name+"="+value)
}

func startServer(entry wire.Entrypoint, load *wire.Message, stdout, stderr io.Writer) (_ *server, err error) {
	if host := load.Env["__OW_API_HOST"]; host != "" {
		entry.Env = withVariable(entry.Env, "__OW_API_HOST", host)
	}
	group, err := os.Open(guest.CgroupDir)
	if err != nil {
		return nil, err
	}
	defer group.Close()
	s := &server{ended: make(chan struct{})}
	var streams [2]*os.File
	if s.output, streams, err = newOutput(stdout, stderr); err != nil {
		return nil, err
	}
	failure, failed, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer failure.Close()
	cmd := &exec.Cmd{
		Path: guest.BridgePath, Args: []string{enterName, string(encode(entry))}, Stdout: streams[0], Stderr: streams[1], ExtraFiles: []*os.File{failed},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid: true, UseCgroupFD: true, CgroupFD: int(group.Fd()), Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP,
		},
	}
	if err := errors.Join(cmd.Start(), streams[0].Close(), streams[1].Close(), failed.Close()); err != nil {
		return nil, err
	}
	if why, _ := io.ReadAll(failure); len(why) > 0 {
		return nil, fmt.Errorf("%s in image %s", why, load.Server.Image)
	}
	s.process = cmd.Process
	go func() {
		_ = cmd.Wait() // The agent tells an exit from a lack of memory.
		close(s.ended)
	}()
	return s, nil
}

// awaitListening returns the first connection. The agent keeps the time limit.
func (s *server) awaitListening() (net.Conn, error) {
	for began := time.Now(); ; {
		if conn, err := net.DialTCP("tcp4", nil, address); err == nil {
			return conn, nil
		}
		select {
		case <-s.ended:
			return nil, errNeverListened
		// Each try takes the processor from the server, so the pauses grow.
		case <-time.After(min(time.Millisecond+time.Since(began)/20, 100*time.Millisecond)):
		}
	}
}

func (s *server) kill() {
	_ = s.process.Kill() // It may have ended.
	<-s.ended
}
