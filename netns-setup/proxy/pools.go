package proxy

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	idleTime, handshakeTime = 90 * time.Second, 10 * time.Second
	// Each tenant keeps that many connections that carry no request.
	idlePerTenant, idlePerServer = 32, 16
)

// pools has each tenant's connections and TLS sessions.
type pools struct {
	mu       sync.Mutex
	byTenant map[string]*pool
}

type pool struct {
	*http.Transport
	sessions tls.ClientSessionCache
	used     time.Time
}

func (ps *pools) of(tenant string) *pool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byTenant[tenant]
	if p == nil {
		if ps.byTenant == nil {
			ps.byTenant = map[string]*pool{}
		}
		// One that is still busy goes on by itself, and closes its connections when they have been idle.
		maps.DeleteFunc(ps.byTenant, func(_ string, p *pool) bool { return time.Since(p.used) > 2*idleTime })
		p = newPool()
		ps.byTenant[tenant] = p
	}
	p.used = time.Now()
	return p
}

func (ps *pools) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.byTenant {
		p.CloseIdleConnections()
	}
}

// newPool speaks HTTP/1.1 only. With HTTP/2 the host would buffer megabytes for each request of a guest that does not read.
func newPool() *pool {
	p := &pool{sessions: tls.NewLRUClientSessionCache(idlePerTenant)}
	p.Transport = &http.Transport{
		DialContext: dial, DialTLSContext: p.dialTLS, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
		MaxIdleConns: idlePerTenant, MaxIdleConnsPerHost: idlePerServer, IdleConnTimeout: idleTime,
	}
	return p
}

// A caller is the request that a connection is made for. A Transport would go on connecting after that has ended, so a
// guest could pile up attempts by hanging up on each.
type caller struct {
	request context.Context
	guest   Guest
}

type callerKey struct{}

func withCaller(ctx context.Context, guest Guest) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{ctx, guest})
}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

func dial(ctx context.Context, _, address string) (net.Conn, error) {
	c := callerOf(ctx)
	conn, err := c.guest.Dial(c.request, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// dialTLS verifies the server against the host's own certificate authorities.
func (p *pool) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	plain, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	conn := tls.Client(plain, &tls.Config{ServerName: host, ClientSessionCache: p.sessions})
	ctx, cancel := context.WithTimeout(callerOf(ctx).request, handshakeTime)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		plain.Close()
		return nil, err
	}
	return conn, nil
}
