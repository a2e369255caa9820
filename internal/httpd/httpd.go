// Package httpd serves HTTP so that clients which stall, or only hold connections open, cannot shut others out.
package httpd

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sys/unix"
)

// A request has arrivalTime for each arrivalBytes of its body.
const arrivalTime, arrivalBytes = 10 * time.Minute, 64 << 20

// Limits are one listener's.
type Limits struct {
	// Connections is how many may be open. One more replaces that which has waited longest for its client.
	Connections int
	// Patience is how long a connection may wait for its client: for a request's headers, or for a piece of a body.
	Patience time.Duration
}

// DefaultLimits gives a listener at most a quarter of the process's file descriptors, since VMs need theirs.
func DefaultLimits() Limits {
	limits := Limits{Connections: 4096, Patience: time.Minute}
	var descriptors unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) == nil {
		limits.Connections = int(min(uint64(limits.Connections), descriptors.Cur/4))
	}
	return limits
}

// A Server serves one listener.
type Server struct {
	http  *http.Server
	table *table
	log   *slog.Logger
}

// New returns a server that has not begun.
func New(handler http.Handler, limits Limits, log *slog.Logger) *Server {
	t := newTable(limits)
	return &Server{table: t, log: log, http: &http.Server{
		Handler: watched(handler),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			m := metered(conn)
			m.connection = t.add(m.Conn)
			return context.WithValue(ctx, connectionKey{}, m.connection)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch m := metered(conn); state {
			case http.StateActive:
				m.active = true
				m.connection.headersEnded()
			case http.StateNew, http.StateIdle:
				m.active = false
			case http.StateClosed, http.StateHijacked:
				t.remove(m.Conn)
			}
		},
		ReadTimeout: arrivalTime,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}
}

// Serve returns when the listener fails or is closed, or after Stop.
func (s *Server) Serve(listener net.Listener) error {
	return s.http.Serve(meteredListener{listener, s.log})
}

// Stop closes the listener and all connections. It gives the replies under way a second.
func (s *Server) Stop() {
	s.table.stop()
	patience, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(patience) != nil {
		_ = s.http.Close() // It can only fail to close the listener, which Shutdown has done.
	}
}
