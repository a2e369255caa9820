package qemu

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"

	"fireworks/internal/wire"
)

// maxMMDSBytes bounds all that a guest sends on one connection.
const maxMMDSBytes = 64 << 10

// An mmds answers as Firecracker's MMDS V2 does, for the one key that we store.
type mmds struct{ id, token string }

func newMMDS(id string) *mmds { return &mmds{id, rand.Text()} }

func (m *mmds) serve(_ context.Context, conn *net.TCPConn) { m.converse(conn) }

func (m *mmds) converse(conn io.ReadWriter) {
	for r := bufio.NewReader(io.LimitReader(conn, maxMMDSBytes)); ; {
		request, err := http.ReadRequest(r)
		if err != nil || request.Body.Close() != nil {
			return
		}
		status, body := m.answer(request)
		_, err = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\n\r\n%s", status, http.StatusText(status), len(body), body)
		if err != nil {
			return
		}
	}
}

func (m *mmds) answer(request *http.Request) (int, string) {
	switch {
	case request.Method == http.MethodPut && request.URL.Path == "/latest/api/token":
		if request.Header.Get("X-metadata-token-ttl-seconds") == "" {
			return http.StatusBadRequest, "the header X-metadata-token-ttl-seconds is missing"
		}
		return http.StatusOK, m.token
	case request.Header.Get("X-metadata-token") != m.token:
		return http.StatusUnauthorized, "the header X-metadata-token is missing or wrong"
	case request.Method == http.MethodGet && request.URL.Path == "/"+wire.MMDSKey:
		return http.StatusOK, m.id
	}
	return http.StatusNotFound, "no such key"
}
