package httpd

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// grace is how long a connection may wait for its client before a new one can replace it. Without it, a burst of new
// connections would replace each other before any had been read.
const grace = 500 * time.Millisecond

// progress is how many bytes renew the grace, so that a trickle does not.
const progress = 32 << 10

// A table is the open connections of a listener, and knows which of them wait for their clients.
type table struct {
	limits  Limits
	stopped context.Context
	stop    context.CancelFunc
	// freed is signalled when a connection closes.
	freed chan struct{}

	mu   sync.Mutex
	open map[net.Conn]*connection
	// waiting has *connection, the one that has waited longest first.
	waiting list.List
	// headers is the sum of their largeHeaders.
	headers int
}

// A connection's fields are guarded by its table's lock.
type connection struct {
	table *table
	conn  net.Conn
	// waits counts, because a proxy reads a request while it writes the reply.
	waits int
	// since is when the present wait began. waited is the time of earlier ones, in which moved bytes came or went.
	since   time.Time
	waited  time.Duration
	moved   int
	place   *list.Element
	timeout *time.Timer
	// arriving is the memory of the headers that are being read, and parsed that of the last request's.
	arriving, parsed int
}

func newTable(limits Limits) *table {
	t := &table{limits: limits, freed: make(chan struct{}, 1), open: map[net.Conn]*connection{}}
	t.stopped, t.stop = context.WithCancel(context.Background())
	return t
}

// add returns when there is room. The server accepts nothing meanwhile, so later clients wait in the kernel's queue.
func (t *table) add(conn net.Conn) *connection {
	for t.stopped.Err() == nil && !t.makeRoom() {
		select {
		case <-t.freed:
		case <-time.After(grace / 5):
		case <-t.stopped.Done():
		}
	}
	c := &connection{table: t, conn: conn}
	t.mu.Lock()
	c.timeout = time.AfterFunc(t.limits.Patience, c.cut)
	t.open[conn] = c
	t.mu.Unlock()
	c.wait(+1, 0)
	return c
}

func (t *table) makeRoom() bool {
	t.mu.Lock()
	full, longest := len(t.open) >= t.limits.Connections, t.waiting.Front()
	replace := full && longest != nil && longest.Value.(*connection).stalledFor() >= grace
	t.mu.Unlock()
	if replace {
		longest.Value.(*connection).cut()
	}
	return !full || replace
}

func (t *table) remove(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.open[conn]; c != nil {
		c.leaveQueue()
		delete(t.open, conn)
	}
	select {
	case t.freed <- struct{}{}:
	default:
	}
}

// wait notes that a wait for the client has begun (+1) or ended (-1), and how many bytes it has moved.
func (c *connection) wait(change, moved int) {
	t := c.table
	defer t.trimHeaders()
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.waits > 0 {
		c.waited = c.stalledFor()
	}
	if c.moved += moved; c.moved >= progress {
		c.moved, c.waited = 0, 0
	}
	c.leaveQueue()
	c.since = time.Now()
	if c.waits += change; c.waits > 0 && t.open[c.conn] == c {
		c.place = t.waiting.PushBack(c)
		t.headers += c.largeHeaders()
		c.timeout.Reset(t.limits.Patience)
	}
}

func (c *connection) stalledFor() time.Duration { return c.waited + time.Since(c.since) }

func (c *connection) leaveQueue() {
	c.timeout.Stop()
	if c.place != nil {
		c.table.waiting.Remove(c.place)
		c.table.headers -= c.largeHeaders()
		c.place = nil
	}
}

func (c *connection) cut() {
	conn := c.conn
	// TLS would first wait for the client to take a goodbye.
	if secure, is := conn.(*tls.Conn); is {
		conn = secure.NetConn()
	}
	_ = conn.Close() // It may be closed already.
	c.table.remove(c.conn)
}
