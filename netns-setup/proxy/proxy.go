// Package proxy makes HTTP requests for guests, over connections that outlive their VMs. It owns those connections and the
// HTTP on both sides. Where a guest may connect is for its caller to say. docs/network.md has what a guest sees.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// ErrorHeader marks an answer that is the proxy's own. The body then says what went wrong.
const ErrorHeader = "Fireworks-Error"

const (
	maxHeaderBytes = 64 << 10
	lingerTime     = 10 * time.Second
)

// A Guest is whom a connection comes from. Nothing that it sends can change that.
type Guest struct {
	// Tenant names the guests that may share connections. An address must lead them all to the same place.
	Tenant string
	// Permit is asked about a host:port before each request, redirect and tunnel. The guest is shown its error.
	Permit func(address string) error
	// Dial connects to an address that Permit has accepted.
	Dial func(ctx context.Context, address string) (*net.TCPConn, error)
	// Note adds a line to the action's log.
	Note func(text string)
}

// A Proxy serves all guests.
type Proxy struct {
	// address is where guests reach it.
	address string
	maxBody int64
	pools   pools
}

// New returns a proxy that passes on no body of more than maxBody bytes.
func New(address string, maxBody int64) *Proxy { return &Proxy{address: address, maxBody: maxBody} }

// Close ends the connections that it has kept. No guest may be served any more.
func (p *Proxy) Close() { p.pools.close() }

// quiet takes net/http's complaints about guests and their peers, which must not fill the operator's log.
var quiet = log.New(io.Discard, "", 0)

// Serve returns when the guest is done with the connection. The caller closes it then, or as soon as ctx ends.
func (p *Proxy) Serve(ctx context.Context, conn *net.TCPConn, guest Guest) {
	only := &onlyConn{TCPConn: conn, done: make(chan struct{})}
	server := &http.Server{
		Handler:     &session{p, guest, only, ctx},
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    quiet, MaxHeaderBytes: maxHeaderBytes,
	}
	_ = server.Serve(&onlyListener{conn: only}) // It ends with the listener's error.
	// Closing on a guest that is still sending would reset it, and it might never read why it was refused.
	if conn.CloseWrite() == nil && conn.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

// An onlyConn leaves the real closing to Serve's caller.
type onlyConn struct {
	*net.TCPConn
	done    chan struct{}
	closing sync.Once
}

func (c *onlyConn) Close() error {
	c.closing.Do(func() { close(c.done) })
	return nil
}

// An onlyListener gives a server one connection, and fails when that has ended.
type onlyListener struct {
	conn     *onlyConn
	accepted bool
}

func (l *onlyListener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.conn.done
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *onlyListener) Close() error   { return nil }
func (l *onlyListener) Addr() net.Addr { return l.conn.LocalAddr() }

// reset closes a connection so that its peer cannot take what it has got for all that there was.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // It may be closed already.
	conn.Close()
}

// A session answers the requests on one connection of a guest.
type session struct {
	*Proxy
	guest Guest
	conn  *onlyConn
	// life ends with the guest's VM.
	life context.Context
}

func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		s.tunnel(w, r)
		return
	}
	// A client of an ordinary proxy sends the URL alone. Any other has put it after our address.
	text, inPath := strings.CutPrefix(strings.TrimPrefix(r.RequestURI, "http://"+s.address), "/")
	target, err := url.Parse(text)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		s.fail(w, r, statusError{http.StatusBadRequest, fmt.Errorf("%.200q is no http or https URL, such as https://example.com/file", text)})
		return
	}
	s.forward(w, r, target, inPath)
}

// A statusError is one that the guest gets another status for than 502.
type statusError struct {
	status int
	error
}

func (s *session) permit(address string) error {
	if err := s.guest.Permit(address); err != nil {
		return statusError{http.StatusForbidden, err}
	}
	return nil
}

// fail tells the action's log too, since few clients show the answer to a CONNECT.
func (s *session) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	status := http.StatusBadGateway
	if known, ok := errors.AsType[statusError](err); ok {
		status = known.status
	}
	s.guest.Note(err.Error())
	w.Header().Set(ErrorHeader, "true")
	// The rest of a body is not worth reading.
	w.Header().Set("Connection", "close")
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", fmt.Sprint(len(err.Error())+1))
	w.WriteHeader(status)
	fmt.Fprintln(w, err)
	_ = http.NewResponseController(w).Flush() // Closing the body may wait for the guest, which may be waiting for this.
}
