package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// maxStateBytes is far above the devices' state and the firmware's memory, which is all that is saved.
const maxStateBytes = 64 << 20

// A monitor speaks QMP over a socket that QEMU inherits, so there is no path to wait for.
type monitor struct {
	conn    *net.UnixConn
	decoder *json.Decoder
	// migration is the latest status that an event has reported.
	migration string
}

type object = map[string]any

type command struct {
	Execute   string `json:"execute"`
	Arguments object `json:"arguments,omitempty"`
	file      *os.File
}

func newMonitor() (m *monitor, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "qmp"), os.NewFile(uintptr(fds[1]), "qmp")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return &monitor{conn: conn.(*net.UnixConn), decoder: json.NewDecoder(conn)}, theirs, nil
}

// run sends each command and waits for its answer.
func (m *monitor) run(ctx context.Context, commands ...command) error {
	for _, c := range commands {
		line, err := json.Marshal(c)
		if err != nil {
			return err
		}
		var rights []byte
		if c.file != nil {
			rights = unix.UnixRights(int(c.file.Fd()))
		}
		_, _, err = m.conn.WriteMsgUnix(line, rights, nil)
		for answered := false; err == nil && !answered; {
			answered, err = m.next(ctx)
		}
		if err != nil {
			return fmt.Errorf("QEMU's %s: %w", c.Execute, err)
		}
	}
	return nil
}

// next reads one answer or event.
func (m *monitor) next(ctx context.Context) (answered bool, err error) {
	defer context.AfterFunc(ctx, func() { _ = m.conn.SetDeadline(time.Unix(1, 0)) })()
	var message struct {
		Return json.RawMessage
		Error  *struct{ Desc string }
		Event  string
		Data   struct{ Status string }
	}
	switch err := m.decoder.Decode(&message); {
	case err != nil && ctx.Err() != nil:
		return false, context.Cause(ctx)
	case err != nil:
		return false, errors.New("the hypervisor ended")
	case message.Error != nil:
		return true, errors.New(message.Error.Desc)
	case message.Event == "MIGRATION":
		m.migration = message.Data.Status
	}
	return message.Return != nil, nil
}

// migrate saves the machine's state or loads it, through QEMU's end of a pipe, and waits for the outcome. It closes that end.
// A file would be simpler, but the newest releases refuse a file's descriptor, and the oldest take no file by its name.
func (m *monitor) migrate(ctx context.Context, verb string, theirs *os.File) error {
	m.migration = ""
	err := m.run(ctx,
		command{Execute: "getfd", Arguments: object{"fdname": "state"}, file: theirs},
		command{Execute: verb, Arguments: object{"uri": "fd:state"}})
	theirs.Close()
	for err == nil && m.migration != "completed" {
		if m.migration == "failed" {
			return fmt.Errorf("QEMU's %s failed", verb)
		}
		_, err = m.next(ctx)
	}
	return err
}

// load gives the machine that state.
func (m *monitor) load(ctx context.Context, state []byte) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = ours.Write(state) // QEMU reports a state that ends early.
		ours.Close()
	}()
	return m.migrate(ctx, "migrate-incoming", theirs)
}

// save writes the machine's state. QEMU may keep the pipe open, so end has to end its process.
func (m *monitor) save(ctx context.Context, state io.Writer, end func() error) error {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan error)
	go func() {
		// Past the bound the pipe breaks, and QEMU reports a failure.
		_, err := io.Copy(state, io.LimitReader(ours, maxStateBytes))
		copied <- errors.Join(err, ours.Close())
	}()
	return errors.Join(m.migrate(ctx, "migrate", theirs), end(), <-copied)
}
