package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

// tunnel answers a CONNECT. What passes is the guest's own TLS, so the connection is not kept and its length has no bound.
func (s *session) tunnel(w http.ResponseWriter, r *http.Request) {
	address := r.URL.Host
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
		s.fail(w, r, statusError{http.StatusBadRequest, fmt.Errorf("CONNECT needs a host and a port, not %.200q", r.RequestURI)})
		return
	}
	if err := s.permit(address); err != nil {
		s.fail(w, r, err)
		return
	}
	server, err := s.guest.Dial(r.Context(), address)
	if err != nil {
		s.fail(w, r, fmt.Errorf("the connection to %.300s failed: %w", address, err))
		return
	}
	defer server.Close()
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer s.conn.Close()
	guest := s.conn.TCPConn
	abort := func() { reset(guest); reset(server) }
	defer context.AfterFunc(s.life, abort)()
	pass := func(to, from *net.TCPConn, first []byte) {
		_, err := to.Write(first)
		if err == nil {
			_, err = io.Copy(to, from)
		}
		if err != nil || to.CloseWrite() != nil {
			abort()
		}
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	var sending sync.WaitGroup
	sending.Go(func() { pass(server, guest, early) })
	pass(guest, server, []byte("HTTP/1.1 200 Connection established\r\n\r\n"))
	sending.Wait()
}
