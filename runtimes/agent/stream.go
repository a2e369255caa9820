package main

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// usualBytes is the buffer that a stream keeps. A longer frame gets one of its own.
const usualBytes = 16 << 10

// A stream is frames on a socket that is polled, so that no peer holds the agent up by stopping half way.
type stream struct {
	socket guest.Socket
	// keep is the most that it takes of a body.
	keep int
	// ended is why nothing more will arrive.
	ended error

	// arrived[taken:] has not been returned yet, and starts with skip bytes of a body that was cut.
	usual, arrived []byte
	taken          int
	skip           int64
	message        wire.Message

	// frames[sent:] is still to be written.
	frames []byte
	sent   int
}

func newStream(s guest.Socket, keep int) *stream {
	usual := touchedBuffer()
	return &stream{socket: s, keep: keep, usual: usual, arrived: usual, frames: touchedBuffer()}
}

// touchedBuffer is empty, and has its pages already. Otherwise each clone would fault them in.
func touchedBuffer() []byte {
	return bytes.Repeat([]byte{1}, usualBytes)[:0]
}

// watch says what the stream waits for. One whose frames nobody takes stops reading.
func (s *stream) watch() unix.PollFd {
	var events int16
	if s.ended == nil && len(s.arrived)-s.taken < cap(s.arrived) {
		events |= unix.POLLIN
	}
	if len(s.frames) > 0 {
		events |= unix.POLLOUT
	}
	if events == 0 {
		return unix.PollFd{Fd: -1}
	}
	return unix.PollFd{Fd: int32(s.socket), Events: events}
}

// handle does what poll has shown to be possible.
func (s *stream) handle(polled unix.PollFd) {
	if polled.Revents&^unix.POLLIN != 0 {
		s.flush()
	}
	if polled.Revents&^unix.POLLOUT == 0 || polled.Events&unix.POLLIN == 0 {
		return
	}
	if s.taken == len(s.arrived) {
		s.arrived = s.usual
	}
	s.arrived, s.taken = append(s.arrived[:0], s.arrived[min(s.taken, len(s.arrived)):]...), 0
	n, err := s.socket.Read(s.arrived[len(s.arrived):cap(s.arrived)])
	if s.arrived = s.arrived[:len(s.arrived)+n]; err != nil && !errors.Is(err, unix.EAGAIN) {
		s.ended = err
	}
}

// next returns a message that has arrived, or nil. It is valid until the next call, and its body until the next handle.
// Code is cut, and left to readCut.
func (s *stream) next() *wire.Message {
	skipped := min(s.skip, int64(len(s.arrived)-s.taken))
	s.skip, s.taken = s.skip-skipped, s.taken+int(skipped)
	rest := s.arrived[s.taken:]
	if len(rest) < wire.FramePrefix {
		return nil
	}
	keep := s.keep
	if wire.CarriesCode(rest) {
		keep = 0
	}
	size, excess, err := wire.Measure(rest, keep)
	if err == nil && size > len(rest) {
		if size > cap(s.arrived) {
			s.arrived, s.taken = append(make([]byte, 0, size), rest...), 0
		}
		return nil
	}
	if err == nil {
		err = s.message.Decode(rest[:size], excess)
	}
	if err != nil {
		s.ended, s.taken = err, len(s.arrived)
		return nil
	}
	s.taken, s.skip = s.taken+size, excess
	return &s.message
}

// readCut fills body with what next has cut from the last message. The socket must be a blocking one.
func (s *stream) readCut(body []byte) error {
	arrived := copy(body, s.arrived[s.taken:])
	s.taken, s.skip = s.taken+arrived, 0
	_, err := io.ReadFull(s.socket, body[arrived:])
	return err
}

func (s *stream) send(m *wire.Message) {
	s.frames, _ = m.Append(s.frames) // All of a message has been JSON before, or is ours.
	s.flush()
}

// sendPlain sends a message that has no header, or one that is encoded already. Its body comes in parts.
func (s *stream) sendPlain(t wire.Type, id uint32, ns int64, header, body, more []byte) {
	s.frames = wire.AppendPrefix(s.frames, t, id, ns, len(header), len(body)+len(more))
	s.frames = append(append(append(s.frames, header...), body...), more...)
	s.flush()
}

// flush drops errors: a peer that cannot be written to has ended, and reading reports that.
func (s *stream) flush() {
	n, err := s.socket.Write(s.frames[s.sent:])
	if s.sent += n; err != nil && errors.Is(err, unix.EAGAIN) {
		return
	}
	if s.frames, s.sent = s.frames[:0], 0; cap(s.frames) > usualBytes {
		s.frames = make([]byte, 0, usualBytes)
	}
}
