package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

func TestTrafficIsServedUntilTheSaveAndOnlyACloneSaysEntering(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	defer web.Close()
	defer func(old *net.TCPAddr) { address = old }(address)
	address = web.Listener.Addr().(*net.TCPAddr)

	ours, theirs := net.Pipe()
	orders := make(chan string, 3)
	go func() {
		for lines := bufio.NewScanner(theirs); lines.Scan(); fmt.Fprintln(theirs, "ready") {
			orders <- lines.Text()
		}
	}()
	logs, _, err := newOutput(io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	b := &bridge{
		load:   &wire.Message{Program: wire.Program{Server: &wire.Server{}, ResultLimit: 100}},
		server: &server{output: logs}, jvms: []*jvm{{conn: ours, lines: bufio.NewReader(ours)}},
	}
	var control, calls *os.File
	b.control, control = channel(t)
	b.calls, calls = channel(t)
	ended := make(chan error)
	go func() { ended <- cmp.Or(b.serveTraffic(), b.snapshot(), b.runActivations(true)) }()

	expect := func(want wire.Type, order string) {
		t.Helper()
		if got := receive(control); got.Type != want || got.Unsafe != "" {
			t.Fatalf("got %+v, want %s", got, want)
		}
		if got := <-orders; got != order || len(orders) > 0 {
			t.Fatalf("before %s the JVM got %q and %d more orders", want, got, len(orders))
		}
	}
	call := func(id uint32) {
		t.Helper()
		send(calls, &wire.Message{Type: wire.Run, ID: id, Body: fmt.Appendf(nil, `{"env":{"__OW_DEADLINE":"7"},"value":%d}`, id)})
		if got := receive(calls); got.ID != id || string(got.Body) != fmt.Sprintf(`{"deadline":"7","value":%d}`, id) {
			t.Fatalf("activation %d gave %+v", id, got)
		}
	}
	expect(wire.Serving, "serving")
	call(1)
	call(2)
	send(calls, &wire.Message{Type: wire.Save})
	expect(wire.Hypercall, "snapshot")
	send(control, &wire.Message{Type: wire.Resume, Body: []byte("fw-1")})
	call(3)
	expect(wire.Entering, "resume fw-1")
	send(calls, &wire.Message{Type: wire.Save})
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
}

func channel(t *testing.T) (bridges, agents *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	bridges, agents = os.NewFile(uintptr(fds[0]), "bridge"), os.NewFile(uintptr(fds[1]), "agent")
	t.Cleanup(func() { bridges.Close(); agents.Close() })
	if err := agents.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return bridges, agents
}

func TestOnlyCompilerThreadsAreCalmed(t *testing.T) {
	for name, want := range map[string]uint32{"C2 CompilerThre": unix.SCHED_BATCH, "HTTP-Dispatcher": unix.SCHED_NORMAL} {
		// A process is named after its file.
		path := filepath.Join(t.TempDir(), name)
		if err := os.Symlink("/bin/sleep", path); err != nil {
			t.Fatal(err)
		}
		cmd := &exec.Cmd{Path: path, Args: []string{"sleep", "60"}}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// Start may return before the kernel has renamed it.
		pid := strconv.Itoa(cmd.Process.Pid)
		for range 1000 {
			if comm, _ := os.ReadFile("/proc/" + pid + "/comm"); string(comm) == name+"\n" {
				break
			}
			time.Sleep(5 * time.Millisecond)
		}
		calmCompilers(pid)
		if got, err := unix.SchedGetAttr(cmd.Process.Pid, 0); err != nil || got.Policy != want {
			t.Errorf("%s has %+v, %v", name, got, err)
		}
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
}
