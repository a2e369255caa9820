package httpd

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const deadline = 30 * time.Second

// stalls are the ways to hold a connection, each as all that its client sends. None reads.
var stalls = map[string]string{
	"silence":          "",
	"half the headers": "GET / HTTP/1.1\r\nHost: h\r\n",
	"idle":             "GET / HTTP/1.1\r\nHost: h\r\n\r\n",
	"half a body":      "POST /read HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nx",
	"an unread body":   "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nx",
	"an unread reply":  "GET /large HTTP/1.1\r\nHost: h\r\n\r\n",
}

type fixture struct {
	*Server
	t       *testing.T
	address string
	// secure is the clients' configuration, if the listener speaks TLS.
	secure *tls.Config
	// began and release are for /work.
	began, release chan struct{}
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

var large = make([]byte, 64<<20)

func start(t *testing.T, limits Limits) *fixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return startOn(t, listener, limits)
}

func startOn(t *testing.T, listener net.Listener, limits Limits) *fixture {
	f := &fixture{t: t, address: listener.Addr().String(), began: make(chan struct{}, 10), release: make(chan struct{})}
	f.Server = New(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/read":
			_, _ = io.Copy(io.Discard, r.Body)
		case "/large":
			_, _ = w.Write(large)
		case "/work":
			f.began <- struct{}{}
			select {
			case <-f.release:
			case <-r.Context().Done():
			}
		}
	}), limits, slog.Default())
	go func() { _ = f.Serve(listener) }()
	t.Cleanup(f.Stop)
	return f
}

func (f *fixture) dial(text string) net.Conn {
	conn, err := net.DialTimeout("tcp", f.address, deadline)
	check(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	check(f.t, conn.SetDeadline(time.Now().Add(deadline)))
	client := conn
	if f.secure != nil {
		client = tls.Client(conn, f.secure)
	}
	_, err = io.WriteString(client, text)
	check(f.t, err)
	return client
}

func (f *fixture) expect(conn net.Conn, status int) {
	f.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if check(f.t, err); response.StatusCode != status {
		f.t.Errorf("got %s, not %d", response.Status, status)
	}
}

func (f *fixture) connections() int {
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	return len(f.table.open)
}

func TestStalledConnectionsGiveWayAndOneAtWorkDoesNot(t *testing.T) {
	for name, stall := range stalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, Limits{Connections: 4, Patience: time.Hour})
			working := f.dial("GET /work HTTP/1.1\r\nHost: h\r\n\r\n")
			<-f.began
			for range 8 {
				f.dial(stall)
			}
			f.expect(f.dial(stalls["idle"]), http.StatusOK)
			if open := f.connections(); open > 4 {
				t.Errorf("%d connections are open", open)
			}
			close(f.release)
			f.expect(working, http.StatusOK)
		})
	}
}

func TestATrickleDoesNotHoldAPlace(t *testing.T) {
	f := start(t, Limits{Connections: 1, Patience: time.Hour})
	slow := f.dial("POST /read HTTP/1.1\r\nHost: h\r\nContent-Length: 999999\r\n\r\n")
	go func() {
		// It ends when either side closes the connection.
		for _, err := slow.Write([]byte("x")); err == nil; _, err = slow.Write([]byte("x")) {
			time.Sleep(grace / 20)
		}
	}()
	f.expect(f.dial(stalls["idle"]), http.StatusOK)
}

func TestPatienceEndsForAClientAndNotForAHandler(t *testing.T) {
	f := start(t, Limits{Connections: 100, Patience: time.Second})
	working := f.dial("GET /work HTTP/1.1\r\nHost: h\r\n\r\n")
	<-f.began
	for _, stall := range stalls {
		f.dial(stall)
	}
	// This one's end shows that all before it have been accepted.
	_, err := io.ReadAll(f.dial(""))
	check(t, err)
	for began := time.Now(); f.connections() > 1; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > deadline {
			t.Fatalf("%d connections stay", f.connections())
		}
	}
	close(f.release)
	f.expect(working, http.StatusOK)
}

func TestStopDoesNotWaitForRoom(t *testing.T) {
	f := start(t, Limits{Connections: 1, Patience: time.Hour})
	working := f.dial("GET /work HTTP/1.1\r\nHost: h\r\n\r\n")
	<-f.began
	waiting := f.dial(stalls["idle"])
	check(t, waiting.SetDeadline(time.Now().Add(2*grace)))
	if _, err := waiting.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the limit: %v", err)
	}
	go f.Stop()
	if _, err := io.ReadAll(working); err != nil {
		t.Errorf("the connection at work stays: %v", err)
	}
}

func TestHeadersMayHaveAMebibyte(t *testing.T) {
	f := start(t, DefaultLimits())
	for size, status := range map[int]int{1000 << 10: http.StatusOK, 1100 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		f.expect(f.dial(fmt.Sprintf("GET / HTTP/1.1\r\nHost: h\r\nCookie: %s\r\n\r\n", strings.Repeat("x", size))), status)
	}
}

func TestAThousandIdleConnectionsLeaveASmallProcessItsDescriptors(t *testing.T) {
	var usual unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	// The clients' ends count against the same limit: it has room for them, and not for as many of the server's.
	const clients, most = 1000, 1600
	if usual.Max < most {
		t.Skipf("this process may open only %d files", usual.Max)
	}
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: most, Max: usual.Max}))
	t.Cleanup(func() { check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)) })
	f := start(t, DefaultLimits())
	for range clients {
		f.dial("")
	}
	f.expect(f.dial(stalls["idle"]), http.StatusOK)
	file, err := os.Open(os.DevNull)
	check(t, err, file.Close())
}
