package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// marker is what OpenWhisk's runtimes print on both streams after each activation.
const marker = "XXX_THE_END_OF_A_WHISK_ACTIVATION_XXX\n"

// output passes a server's two streams on without their markers.
type output struct {
	streams [2]*stream
	// unmarked is set once markers have failed to come, so that only one activation waits in vain.
	unmarked bool
}

// newOutput also returns the pipes' ends for the server.
func newOutput(stdout, stderr io.Writer) (o *output, theirs [2]*os.File, err error) {
	o = &output{}
	for i, to := range []io.Writer{stdout, stderr} {
		s := &stream{to: to, marked: make(chan struct{}, 1)}
		var ours *os.File
		if ours, theirs[i], err = os.Pipe(); err != nil {
			return nil, theirs, err
		}
		if s.pipe, err = ours.SyscallConn(); err != nil {
			return nil, theirs, err
		}
		o.streams[i] = s
		go func() {
			_ = s.pipe.Read(func(fd uintptr) bool {
				for {
					if more, ended := s.passOn(fd); !more {
						return ended
					}
				}
			})
		}()
	}
	return o, theirs, nil
}

func (o *output) expectMarkers() {
	for _, s := range o.streams {
		select {
		case <-s.marked:
		default:
		}
	}
}

func (o *output) awaitMarkers(patience time.Duration) {
	if o.unmarked {
		return
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for _, s := range o.streams {
		select {
		case <-s.marked:
		case <-timeout.C:
			if o.flush(); len(s.marked) == 0 {
				o.unmarked = true
				fmt.Fprintln(o.streams[1].to, "There was an issue while collecting your logs. Data might be missing.")
			}
			return
		}
	}
}

// flush returns when all that the server has written so far has been passed on.
func (o *output) flush() {
	for _, s := range o.streams {
		_ = s.pipe.Control(func(fd uintptr) { s.passOn(fd) }) // The pipe is never closed.
		s.release()
	}
}

type stream struct {
	pipe syscall.RawConn
	// marked holds a token once a marker has come.
	marked chan struct{}

	mu sync.Mutex
	to io.Writer
	// held may be the start of a marker.
	held    []byte
	midLine bool
	// buffer takes all that a pipe holds.
	buffer [64 << 10]byte
}

// passOn does not wait for the server.
func (s *stream) passOn(fd uintptr) (more, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := unix.Read(int(fd), s.buffer[:])
	if n > 0 {
		s.filter(s.buffer[:n])
	}
	return n > 0, err == nil
}

func (s *stream) filter(text []byte) {
	if len(s.held) > 0 {
		text = append(s.held, text...)
	}
	for {
		before, after, found := bytes.Cut(text, []byte(marker))
		if !found {
			break
		}
		if s.write(before); s.midLine {
			s.write([]byte("\n"))
		}
		select {
		case s.marked <- struct{}{}:
		default:
		}
		text = after
	}
	sure := max(0, len(text)-len(marker))
	for !bytes.HasPrefix([]byte(marker), text[sure:]) {
		sure++
	}
	s.write(text[:sure])
	s.held = bytes.Clone(text[sure:])
}

// release is for the end of an activation. The agent ends the last line then.
func (s *stream) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(s.held)
	s.held, s.midLine = nil, false
}

func (s *stream) write(text []byte) {
	if len(text) > 0 {
		s.midLine = text[len(text)-1] != '\n'
		_, _ = s.to.Write(text) // The agent's pipe breaks only as the guest ends.
	}
}
