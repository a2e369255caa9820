package main

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

const never = time.Duration(1<<63 - 1)

// An agent is the guest's state.
type agent struct {
	host     *stream
	group    *cgroup
	logs     *logs
	launcher *launcher
	machine  *machine
	clock    *clock
	// idleBytes is what the launcher used before it had seen an action. The action is not charged for it.
	idleBytes int64

	// id is this VM's MMDS ID. It is empty in a snapshot.
	id []byte
	// loaded is set from the first load on, and so is not set in a base snapshot.
	loaded bool
	// atHypercall is set while the launcher waits for Resume, and resumed after that. serving is set once it takes activations.
	atHypercall, resumed, serving bool
	// training is the load of a guest that serves activations before its snapshot is taken.
	training *wire.Message
	// wakeErr is why this clone is unfit to run user code.
	wakeErr error

	running []activation
	// followed has the requests whose log lines the host wants at once, oldest first.
	followed []uint32
	// ending is how the launcher ended, once it has.
	ending *wire.Message
}

func newAgent() (*agent, error) {
	a := &agent{host: newStream(-1, guest.MaxRequest), logs: newLogs(), running: make([]activation, 0, 8)}
	var err error
	if a.machine, err = openMachine(); err != nil {
		return nil, err
	}
	if a.clock, err = openClock(); err != nil {
		return nil, err
	}
	if a.group, err = newCgroup(); err != nil {
		return nil, err
	}
	if a.launcher, err = startLauncher(a.group, a.logs, startup{}); err != nil {
		return nil, err
	}
	// The host keeps the time limit on a boot.
	ready := a.await(time.Hour)
	if lines, _ := a.logs.take(0); ready.Type != wire.Ready {
		return nil, fmt.Errorf("the launcher did not start:\n%s", lines)
	}
	a.idleBytes = a.group.stat("memory.stat", "anon") + a.group.stat("memory.stat", "kernel")
	return a, nil
}

// serve handles one connection from the host. It returns nil when the host detaches to take a snapshot.
func (a *agent) serve(conn guest.Socket) error {
	a.host.socket = conn
	for {
		m := a.host.next()
		if m != nil && m.Followed {
			a.follow(m.ID)
		}
		switch {
		case m == nil && a.host.ended != nil:
			return fmt.Errorf("read from the host: %w", a.host.ended)
		case m == nil:
			a.wait(a.relay())
		case m.Type == wire.Wake:
			a.wake(m)
		case m.Type == wire.Follow:
			// It may have crossed the reply.
			if a.find(m.ID) >= 0 {
				a.follow(m.ID)
			}
		case a.wakeErr != nil:
			a.reply(m.ID, platformFault(a.wakeErr))
		case m.Type == wire.Run || m.Type == wire.RunKafka || m.Type == wire.RunKcat:
			a.run(m)
		case m.Type == wire.Load || m.Type == wire.Annotate:
			a.reply(m.ID, a.load(m))
		case m.Type == wire.Save:
			a.reply(m.ID, a.save())
		case m.Type == wire.Freeze:
			if err := a.group.freeze(); err != nil {
				return err
			}
			a.reply(m.ID, &wire.Message{Type: wire.Frozen})
		case m.Type == wire.Detach:
			return a.detach()
		}
	}
}

// wait is the only place where the agent sleeps. It returns when something has happened, or at the deadline.
func (a *agent) wait(deadline time.Duration) {
	guest.Reap()
	a.showLogs()
	l, timeoutMs := a.launcher, -1
	if deadline != never {
		timeoutMs = int(max(0, deadline-now()+time.Millisecond-1).Milliseconds())
	}
	polled := [...]unix.PollFd{a.host.watch(), l.control.watch(), l.calls.watch(), l.watch(), a.logs.watch(0), a.logs.watch(1)}
	// What a serving launcher says there matters only once it has failed, and is no reason to wake.
	if a.serving {
		polled[1].Fd = -1
	}
	if _, err := unix.Poll(polled[:], timeoutMs); err != nil {
		return // A child has ended.
	}
	a.host.handle(polled[0])
	l.control.handle(polled[1])
	l.calls.handle(polled[2])
	if polled[3].Revents != 0 {
		// A forked child may hold the sockets open. The agent then still gets what was sent, and the end.
		l.ended = true
		_ = a.group.set("cgroup.kill", 1)
	}
	for i, pipe := range polled[4:] {
		if pipe.Revents != 0 {
			a.logs.drain(i)
		}
	}
}

// wake makes the guest fit to run user code, and only then lets it run.
func (a *agent) wake(m *wire.Message) {
	// After a pause the kernel's tick count may jump, which would pass for time in transit.
	if a.id == nil {
		m.Ns += a.host.socket.SinceLastData().Nanoseconds()
	}
	err := a.clock.set(m.Ns)
	if err == nil && a.id == nil {
		a.id, err = a.machine.becomeUnique(m.Body)
	}
	if err == nil {
		if a.atHypercall && m.Probe {
			a.launcher.control.send(&wire.Message{Type: wire.Resume, Probe: true})
		} else if a.atHypercall {
			a.atHypercall, a.resumed, a.serving = false, true, true
			a.launcher.control.sendPlain(wire.Resume, 0, 0, nil, a.machine.names.current, nil)
		}
		// A launcher of ours holds the action's threads back itself. The bridge is outside the cgroup, and needs it frozen.
		if !guest.OnOCI || !a.atHypercall {
			err = a.group.thaw()
		}
	}
	switch a.wakeErr = err; {
	case !m.Probe:
	case err != nil:
		a.reply(m.ID, platformFault(err))
	case a.atHypercall:
		faultOnce()
		a.reply(m.ID, a.await(time.Minute))
	default:
		a.reply(m.ID, &wire.Message{Type: wire.Alive})
	}
}

// faultOnce takes a standby through the kernel's code for a new page, which nearly every activation needs.
func faultOnce() {
	if page, err := unix.Mmap(-1, 0, 1, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
		page[0] = 1
		_ = unix.Munmap(page) // It was just mapped.
	}
}

// detach leaves the guest as a snapshot should hold it: nothing to write back or collect, no identity, and no socket
// that a clone's first connection could collide with.
func (a *agent) detach() error {
	if err := a.group.freeze(); err != nil {
		return err
	}
	if err := a.machine.hangUp(); err != nil {
		return err
	}
	unix.Sync()
	a.id = nil
	if debug.FreeOSMemory(); !a.loaded {
		wipeFreedPages()
	}
	return a.host.socket.Reset()
}

// reply answers a request, with the log lines that belong to it.
func (a *agent) reply(id uint32, m *wire.Message) {
	a.unfollow(id)
	var lines []byte
	if m.Type != wire.Frozen {
		lines, m.LogsTruncated = a.logs.take(id)
	}
	if (m.Type == wire.Result || m.Type == wire.Alive) && m.Error == "" && m.Profile == nil && m.Learned == nil && m.Verdicts == nil && m.Dropped == 0 && !m.LogsTruncated && !m.TmpFull && !m.Refused {
		header := append(append(append(make([]byte, 0, 128), `{"vm":"`...), a.id...), `","logBytes":`...)
		a.host.sendPlain(m.Type, id, m.Ns, append(strconv.AppendInt(header, int64(len(lines)), 10), '}'), lines, m.Body)
		return
	}
	m.ID, m.VM, m.LogBytes, m.Body = id, string(a.id), len(lines), append(lines, m.Body...)
	a.host.send(m)
}

func platformFault(err error) *wire.Message {
	return &wire.Message{Type: wire.Failed, Fault: wire.FaultPlatform, Error: err.Error()}
}

// death waits for the end of a launcher whose channel has closed, and says what killed it.
func (a *agent) death() *wire.Message {
	_ = a.group.set("cgroup.kill", 1)
	a.launcher.process.Await(time.Minute)
	if a.group.stat("memory.events", "oom_kill") > 0 {
		return &wire.Message{Type: wire.Failed, Fault: wire.FaultMemory}
	}
	return &wire.Message{Type: wire.Failed, Fault: wire.FaultExited}
}

// await returns the launcher's next control message, or the fault that came instead.
func (a *agent) await(timeout time.Duration) *wire.Message {
	for deadline := now() + timeout; ; a.wait(deadline) {
		switch m := fromLauncher(a.launcher.control); {
		case m != nil:
			m = new(*m)
			m.Body = slices.Clone(m.Body)
			return m
		case a.launcher.control.ended != nil:
			return a.death()
		case now() >= deadline:
			return &wire.Message{Type: wire.Failed, Fault: wire.FaultTimeout}
		}
	}
}
