package main

import (
	"bytes"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// logs turns the action's output into OpenWhisk's log lines, and keeps no more of them than the limit.
type logs struct {
	mu    sync.Mutex
	limit int
	pipes map[string]int
	// sheets has one entry for each activation that the launcher names, and entry 0 for the pipes.
	sheets map[uint32]*sheet
	buffer [32 << 10]byte
}

// A sheet is log lines that have not been sent.
type sheet struct {
	lines     []byte
	unended   map[string][]byte
	truncated bool
}

func newLogs() *logs {
	return &logs{limit: 64 << 10, pipes: map[string]int{}, sheets: map[uint32]*sheet{}}
}

func (l *logs) setLimit(limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = limit
}

// pipe returns the writing end of a new stream.
func (l *logs) pipe(stream string) (int, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return 0, err
	}
	file := os.NewFile(uintptr(fds[0]), stream)
	conn, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pipes[stream] = fds[0]
	go func() {
		// The callback runs whenever the pipe is readable, for the life of the guest.
		_ = conn.Read(func(uintptr) bool {
			for more := true; more; {
				l.mu.Lock()
				more = l.drain(stream)
				l.mu.Unlock()
			}
			return false
		})
	}()
	return fds[1], nil
}

// drain reads what a pipe can hold, and reports whether a writer has kept pace with it.
func (l *logs) drain(stream string) bool {
	for range 4 {
		n, _ := unix.Read(l.pipes[stream], l.buffer[:])
		if n <= 0 {
			return false
		}
		l.sheet(0).write(stream, l.buffer[:n], l.limit)
	}
	return true
}

// add records output that the launcher has tied to one activation.
func (l *logs) add(id uint32, stream string, text []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sheet(id).write(stream, text, l.limit)
}

// take returns the lines so far, from the pipes and for that activation. The launcher flushes before it reports, so
// all that came before a report is in the pipes by now.
func (l *logs) take(id uint32) (lines []byte, truncated bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for stream := range l.pipes {
		l.drain(stream)
	}
	for _, key := range []uint32{0, id} {
		if s, ok := l.sheets[key]; ok {
			delete(l.sheets, key)
			for _, stream := range []string{"stdout", "stderr"} {
				if len(s.unended[stream]) > 0 {
					s.write(stream, []byte("\n"), l.limit)
				}
			}
			lines, truncated = append(lines, s.lines...), truncated || s.truncated
		}
	}
	return lines, truncated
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
