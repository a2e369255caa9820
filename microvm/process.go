package microvm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	netsetup "fireworks/netns-setup"
)

const (
	consoleBytes = 4096
	// A VM that prints more than this within consoleWindow is ended. A boot prints one line, and a kernel's panic a few KiB.
	maxConsoleBytes = 128 << 10
	// consoleWindow is long, because a console on a slow and busy host takes minutes for that much.
	consoleWindow = 10 * time.Minute
)

// A Process is a hypervisor's process and the end of its console. The zero value is ready for Start.
type Process struct {
	process *os.Process

	once           sync.Once
	exited, booted chan struct{}

	// reaping is held to collect the ended process, after which its ID can be another's.
	reaping sync.RWMutex

	mu      sync.Mutex
	console []byte
	// printed counts the console's bytes since then.
	printed int
	since   time.Time
}

func (p *Process) init() {
	p.once.Do(func() { p.exited, p.booted = make(chan struct{}), make(chan struct{}) })
}

// Start runs the command inside the slot, as that user or else as root. It gets none of our variables, which hold secrets.
func (p *Process) Start(cmd *exec.Cmd, slot *netsetup.Slot, user *syscall.Credential) error {
	p.init()
	cmd.Stdout, cmd.Stderr, cmd.Env, cmd.Dir = p, p, []string{}, "/"
	// Its own group keeps a terminal's Ctrl-C from it, so that we decide the order of the teardown.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Credential: user}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd.Stdin = input
	// The console may be written to before the process is known.
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := slot.Do(cmd.Start); err != nil {
		return errors.Join(fmt.Errorf("start the hypervisor: %w", err), lifeline.Close())
	}
	p.process = cmd.Process
	go func() {
		for errors.Is(unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		}
		p.reaping.Lock()
		defer p.reaping.Unlock()
		_ = cmd.Wait() // The console says more than the status.
		lifeline.Close()
		close(p.exited)
	}()
	return killOnHangUp(input, p.PID())
}

// killOnHangUp has the kernel kill a process when the pipe that it reads loses its writer, as it does if we are killed.
// Pdeathsig is not enough, since the jailer's change of user clears it.
func killOnHangUp(pipe *os.File, pid int) error {
	for _, setting := range [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC | unix.O_NONBLOCK}} {
		// A process that has ended already is for its driver to explain.
		if _, err := unix.FcntlInt(pipe.Fd(), setting[0], setting[1]); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("tie the hypervisor to this process: %w", err)
		}
	}
	return nil
}

// Write keeps the last of the console's output.
func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.since) > consoleWindow {
		p.printed, p.since = 0, time.Now()
	}
	if p.printed += len(text); p.printed > maxConsoleBytes {
		_ = p.process.Kill() // It may have ended already.
	}
	p.console = append(p.console, text...)
	select {
	case <-p.booted:
	default:
		if bytes.Contains(p.console, []byte(wire.BootedLine)) {
			close(p.booted)
		}
	}
	p.console = p.console[max(0, len(p.console)-consoleBytes):]
	return len(text), nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { p.init(); return p.exited }

// PID returns the process's ID. It must have started.
func (p *Process) PID() int { return p.process.Pid }

// AwaitBoot returns when the guest's agent says on the console that it listens, or when ctx ends.
func (p *Process) AwaitBoot(ctx context.Context) error {
	select {
	case <-p.booted:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Explain adds the end of the console to an error.
func (p *Process) Explain(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The guest chose these bytes, and they are going to a terminal.
	printable := strings.TrimSpace(strings.Map(func(r rune) rune {
		if r != '\n' && (r < ' ' || r > '~') {
			return -1
		}
		return r
	}, string(p.console)))
	if err == nil || printable == "" || errors.Is(err, context.Canceled) {
		return err
	}
	lines := strings.Split(printable, "\n")
	return fmt.Errorf("%w. The console ends with:\n  %s", err, strings.Join(lines[max(0, len(lines)-12):], "\n  "))
}

// PrivateBytes is the memory that this VM shares with no other, or zero if it has ended.
func (p *Process) PrivateBytes() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, after, _ := strings.Cut(string(status), "RssAnon:")
	var kib int64
	_, _ = fmt.Sscan(after, &kib)
	return kib << 10
}

// SetStopped stops all of the process's threads, or lets them go on.
func (p *Process) SetStopped(stopped bool) error {
	if stopped {
		return p.process.Signal(unix.SIGSTOP)
	}
	return p.process.Signal(unix.SIGCONT)
}

// IsStopped reports whether a signal has stopped the process, whoever sent it.
func (p *Process) IsStopped() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, p.PID(), &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && info.Signo != 0
}

// Kill ends the process, if it has started, and waits for that.
func (p *Process) Kill() error {
	if p.process == nil {
		return nil
	}
	if err := p.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill the hypervisor: %w", err)
	}
	<-p.exited
	return nil
}
