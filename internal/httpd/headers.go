package httpd

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
)

const (
	// smallHeaders is how much memory a connection's headers may take without counting against sharedHeaders.
	smallHeaders = 16 << 10
	// sharedHeaders bounds the rest, for all connections that wait for their clients. It has room for one request of
	// 1 MiB in the shortest lines. It cannot count the buffer that net/http takes from a pool to read headers,
	// which is as long as the longest line that was ever copied into it.
	sharedHeaders = 64 << 20
	// lineCost is about what a line takes in an http.Header, beside its text.
	lineCost = 128
)

// largeHeaders is what the connection counts against sharedHeaders while it waits for its client.
func (c *connection) largeHeaders() int { return max(0, c.arriving+c.parsed-smallHeaders) }

// headersRead counts bytes that came while the server was reading a request's headers.
func (c *connection) headersRead(p []byte) {
	p, _, _ = bytes.Cut(p, []byte("\r\n\r\n")) // A body may follow.
	c.table.mu.Lock()
	c.setHeaders(c.arriving+len(p)+lineCost*bytes.Count(p, []byte("\n")), c.parsed)
	c.table.mu.Unlock()
	c.table.trimHeaders()
}

// headersEnded keeps them counted until the next request's have ended, since the server holds them while it waits for a
// body, and their first line while the connection is idle.
func (c *connection) headersEnded() {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.setHeaders(0, c.arriving)
}

func (c *connection) setHeaders(arriving, parsed int) {
	before := c.largeHeaders()
	c.arriving, c.parsed = arriving, parsed
	if c.place != nil && c.largeHeaders() != before {
		c.table.headers += c.largeHeaders() - before
		c.table.waiting.MoveToBack(c.place) // Those that have stalled go before one that is still sending.
	}
}

// trimHeaders closes connections with large headers, the one that has waited longest first, until the rest fit.
func (t *table) trimHeaders() {
	var excess []*connection
	t.mu.Lock()
	for place := t.waiting.Front(); t.headers > sharedHeaders; {
		c := place.Value.(*connection)
		if place = place.Next(); c.largeHeaders() > 0 {
			c.leaveQueue()
			excess = append(excess, c)
		}
	}
	t.mu.Unlock()
	for _, c := range excess {
		c.cut()
	}
}

// A meteredListener's connections tell the table of their headers, for which net/http has no hook.
type meteredListener struct {
	net.Listener
	log *slog.Logger
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if secure, is := conn.(*tls.Conn); is {
		return &secureConn{meteredConn{Conn: conn}, secure, l.log}, nil
	}
	return &meteredConn{Conn: conn}, nil
}

type meteredConn struct {
	net.Conn
	connection *connection
	// active is set from the end of a request's headers to the end of its reply. net/http has no Read under way when it changes.
	active bool
}

// metered finds the meteredConn in either kind of connection that a meteredListener returns.
func metered(conn net.Conn) *meteredConn {
	if secure, is := conn.(*secureConn); is {
		return &secure.meteredConn
	}
	return conn.(*meteredConn)
}

func (m *meteredConn) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	if !m.active {
		m.connection.headersRead(p[:n])
	}
	return n, err
}

// CloseWrite lets a client that is still sending read a refusal.
func (m *meteredConn) CloseWrite() error {
	if conn, can := m.Conn.(interface{ CloseWrite() error }); can {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A secureConn does what net/http does only for a bare *tls.Conn.
type secureConn struct {
	meteredConn
	tls *tls.Conn
	log *slog.Logger
}

// ConnectionState is called by net/http once, before it reads. After a failed handshake, that read fails too.
func (s *secureConn) ConnectionState() tls.ConnectionState {
	if err := s.tls.Handshake(); err != nil {
		s.log.Warn("a TLS handshake failed", "client", s.RemoteAddr(), "error", err)
		if plain, is := errors.AsType[tls.RecordHeaderError](err); is && plain.Conn != nil {
			_, _ = io.WriteString(plain.Conn, "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n")
		}
	}
	return s.tls.ConnectionState()
}
