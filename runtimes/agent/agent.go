package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// maxRequest is above OpenWhisk's 48 MB for code.
const maxRequest = 64 << 20

var background = context.Background()

// An agent is the guest's state. Only the goroutine that serves the host changes it, except where a mutex says so.
type agent struct {
	children *reaper
	group    *cgroup
	logs     *logs
	launcher *launcher
	machine  *machine
	// idleBytes is what the launcher used before it had seen an action. The action is not charged for it.
	idleBytes int64

	// id is this VM's MMDS ID. It is empty in a snapshot.
	id string
	// atHypercall is set while the launcher waits for Resume.
	atHypercall bool
	// wakeErr is why this clone is unfit to run user code.
	wakeErr error

	mu      sync.Mutex
	host    *net.TCPConn
	running map[uint32]*time.Timer
	// ending is how the launcher ended, once it has.
	ending *wire.Message
}

func newAgent(children *reaper) (*agent, error) {
	a := &agent{children: children, logs: newLogs(), running: map[uint32]*time.Timer{}}
	var err error
	if a.machine, err = openMachine(); err != nil {
		return nil, err
	}
	if a.group, err = newCgroup(); err != nil {
		return nil, err
	}
	if a.launcher, err = startLauncher(children, a.group, a.logs); err != nil {
		return nil, err
	}
	a.idleBytes = a.group.stat("memory.stat", "anon") + a.group.stat("memory.stat", "kernel")
	a.logs.take(0)
	return a, nil
}

// serve handles one connection from the host. It returns nil when the host detaches to take a snapshot.
func (a *agent) serve(conn *net.TCPConn) error {
	a.mu.Lock()
	a.host = conn
	a.mu.Unlock()
	for r := bufio.NewReader(conn); ; {
		m, err := wire.Read(r, maxRequest)
		if err != nil {
			return fmt.Errorf("read from the host: %w", err)
		}
		switch {
		case m.Type == wire.Wake:
			a.wake(m)
		case a.wakeErr != nil:
			a.reply(m.ID, platformFault(a.wakeErr))
		case m.Type == wire.Load || m.Type == wire.Annotate:
			a.reply(m.ID, a.load(m))
		case m.Type == wire.Run:
			a.run(m)
		case m.Type == wire.Freeze:
			if err := a.group.freeze(); err != nil {
				return err
			}
			a.reply(m.ID, &wire.Message{Type: wire.Frozen})
		case m.Type == wire.Detach:
			return a.detach(conn)
		}
	}
}

// wake makes the guest fit to run user code, and only then lets it run.
func (a *agent) wake(m *wire.Message) {
	// After a pause the kernel's tick count may jump, which would pass for time in transit.
	if a.id == "" {
		m.ClockNs += sinceLastData(a.host).Nanoseconds()
	}
	err := unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(m.ClockNs)))
	if err == nil && a.id == "" {
		a.id, err = a.machine.becomeUnique(m.Entropy)
	}
	resuming := a.atHypercall
	if err == nil {
		if resuming {
			a.atHypercall = false
			a.launcher.control.send(&wire.Message{Type: wire.Resume, Probe: m.Probe})
		}
		err = a.group.thaw()
	}
	a.wakeErr = err
	switch {
	case m.Probe && err != nil:
		a.reply(m.ID, platformFault(err))
	case m.Probe && resuming:
		a.reply(m.ID, a.await(time.Minute))
	case m.Probe:
		a.reply(m.ID, &wire.Message{Type: wire.Alive})
	case resuming:
		go a.relay()
	}
}

// sinceLastData is how long the host's message has waited in the guest, which in an emulated clone is long enough to
// show on the clock. It is zero if the kernel does not say.
func sinceLastData(conn *net.TCPConn) (waited time.Duration) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				waited = time.Duration(info.Last_data_recv) * time.Millisecond
			}
		})
	}
	return waited
}

// detach leaves the guest as a snapshot should hold it: nothing to write back or collect, no identity, and no socket
// that a clone's first connection could collide with.
func (a *agent) detach(conn *net.TCPConn) error {
	if err := a.group.freeze(); err != nil {
		return err
	}
	unix.Sync()
	a.id = ""
	debug.FreeOSMemory()
	if err := conn.SetLinger(0); err != nil {
		return err
	}
	return conn.Close()
}

// reply answers a request, with the log lines that belong to it.
func (a *agent) reply(id uint32, m *wire.Message) {
	m.ID, m.VM = id, a.id
	if m.Type != wire.Frozen {
		lines, truncated := a.logs.take(id)
		m.LogBytes, m.LogsTruncated, m.Body = len(lines), truncated, append(lines, m.Body...)
	}
	if m.EnteredNs != 0 {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
		m.RanNs, m.EnteredNs = now.Nano()-m.EnteredNs, 0
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// A broken connection fails the next read too, which ends the guest.
	_ = wire.Write(a.host, m)
}

func platformFault(err error) *wire.Message {
	return &wire.Message{Type: wire.Failed, Fault: wire.FaultPlatform, Error: err.Error()}
}

// death waits for the end of a launcher whose channel has closed, and says what killed it.
func (a *agent) death() *wire.Message {
	_ = a.group.set("cgroup.kill", 1)
	<-a.launcher.ended
	if a.group.stat("memory.events", "oom_kill") > 0 {
		return &wire.Message{Type: wire.Failed, Fault: wire.FaultMemory}
	}
	return &wire.Message{Type: wire.Failed, Fault: wire.FaultExited}
}

// await returns the launcher's next control message, or the fault that came instead.
func (a *agent) await(timeout time.Duration) *wire.Message {
	select {
	case m, open := <-a.launcher.control.incoming:
		if !open {
			return a.death()
		}
		return m
	case <-time.After(timeout):
		return &wire.Message{Type: wire.Failed, Fault: wire.FaultTimeout}
	}
}
