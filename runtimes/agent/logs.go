package main

import (
	"bytes"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// logs turns the action's output into OpenWhisk's log lines, and keeps no more of them than the limit.
type logs struct {
	limit int
	// pipes are in the order of streamNames. One that has no writer left is -1.
	pipes [2]guest.Socket
	// sheets has one entry for each activation that the launcher names, and entry 0 for the pipes.
	sheets map[uint32]*sheet
	buffer [32 << 10]byte
}

var streamNames = [2]string{"stdout", "stderr"}

// A sheet is log lines that have not been sent.
type sheet struct {
	lines     []byte
	unended   map[string][]byte
	truncated bool
	// shown is how much of lines the host has had a copy of.
	shown int
}

func newLogs() *logs { return &logs{limit: 64 << 10, sheets: map[uint32]*sheet{}} }

// pipe returns the writing end of a new stream.
func (l *logs) pipe(stream int) (int, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	l.pipes[stream] = guest.Socket(fds[0])
	return fds[1], unix.SetNonblock(fds[0], true)
}

func (l *logs) watch(stream int) unix.PollFd {
	return unix.PollFd{Fd: int32(l.pipes[stream]), Events: unix.POLLIN}
}

// drain reads what a pipe can hold, and no more however fast its writer is.
func (l *logs) drain(stream int) {
	for range 4 {
		n, err := unix.Read(int(l.pipes[stream]), l.buffer[:])
		if n == 0 && err == nil {
			l.pipes[stream] = -1
		}
		if n <= 0 {
			return
		}
		l.add(0, streamNames[stream], l.buffer[:n])
	}
}

// add records output. An ID other than 0 ties it to one activation.
func (l *logs) add(id uint32, stream string, text []byte) {
	// The action can write frames too, and each name that it made up would get an unended line of its own.
	if stream != streamNames[1] {
		stream = streamNames[0]
	}
	l.sheet(id).write(stream, text, l.limit)
}

// complete reads the pipes, and ends their last lines and those of that activation. The launcher flushes before it
// reports, so all that came before a report is in the pipes by now.
func (l *logs) complete(id uint32) {
	for stream := range l.pipes {
		l.drain(stream)
	}
	for _, key := range []uint32{0, id} {
		for _, stream := range streamNames {
			if s, ok := l.sheets[key]; ok && len(s.unended[stream]) > 0 {
				s.write(stream, []byte("\n"), l.limit)
			}
		}
	}
}

// take returns the lines so far, from the pipes and for that activation.
func (l *logs) take(id uint32) (lines []byte, truncated bool) {
	l.complete(id)
	for _, key := range []uint32{0, id} {
		if s, ok := l.sheets[key]; ok {
			delete(l.sheets, key)
			lines, truncated = append(lines, s.lines...), truncated || s.truncated
		}
	}
	return lines, truncated
}

// unshown returns the lines that a sheet has gained since it was last asked, and leaves them for take.
func (l *logs) unshown(id uint32) (lines []byte) {
	if s, ok := l.sheets[id]; ok {
		lines, s.shown = s.lines[s.shown:], len(s.lines)
	}
	return lines
}

func (l *logs) sheet(id uint32) *sheet {
	if l.sheets[id] == nil {
		l.sheets[id] = &sheet{unended: map[string][]byte{}}
	}
	return l.sheets[id]
}

func (s *sheet) write(stream string, text []byte, limit int) {
	if s.truncated {
		return
	}
	prefix := wire.LogPrefix(stream)
	for piece := range bytes.Lines(text) {
		line := append(s.unended[stream], piece...)
		s.unended[stream] = line
		room := limit - len(s.lines) - len(prefix)
		if len(line) > room {
			if room > 1 {
				s.lines = append(append(append(s.lines, prefix...), line[:room-1]...), '\n')
			}
			s.truncated, s.unended = true, nil
			return
		}
		if line[len(line)-1] == '\n' {
			s.lines = append(append(s.lines, prefix...), line...)
			s.unended[stream] = line[:0]
		}
	}
}
