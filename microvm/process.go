package microvm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	netsetup "fireworks/netns-setup"
)

const consoleBytes = 4096

// A Process is a hypervisor's process and the end of its console. The zero value is ready for Start.
type Process struct {
	process *os.Process

	once           sync.Once
	exited, booted chan struct{}

	mu      sync.Mutex
	console []byte
}

func (p *Process) init() {
	p.once.Do(func() { p.exited, p.booted = make(chan struct{}), make(chan struct{}) })
}

// Start runs the command inside the slot.
func (p *Process) Start(cmd *exec.Cmd, slot *netsetup.Slot) error {
	p.init()
	cmd.Stdout, cmd.Stderr = p, p
	// Its own group keeps a terminal's Ctrl-C from it, so that we decide the order of the teardown.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd.Stdin = input
	if err := slot.Do(cmd.Start); err != nil {
		return errors.Join(fmt.Errorf("start the hypervisor: %w", err), lifeline.Close())
	}
	p.process = cmd.Process
	go func() {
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

// Yield lets other processes come first, until the result is called.
func (p *Process) Yield() (undo func()) {
	inverted, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0) // It cannot fail.
	ours := 20 - inverted
	p.setNice(ours + 10)
	return func() { p.setNice(ours) }
}

// Linux keeps a priority for each thread, and new threads inherit it.
func (p *Process) setNice(nice int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID()))
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = syscall.Setpriority(syscall.PRIO_PROCESS, id, nice) // The thread may have ended.
		}
	}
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
