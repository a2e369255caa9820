package testbed

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
)

// TLSEchoAction sends many full packets to the server at its parameter url, and reports whether they all came back.
const TLSEchoAction = `
function main({ url }) {
	const sent = require('crypto').randomBytes(100000);
	return new Promise((resolve) => {
		const request = require('https').request(url, { method: 'POST', rejectUnauthorized: false, timeout: 90000 }, async (reply) => {
			resolve({ echoed: Buffer.concat(await reply.toArray()).equals(sent) });
		});
		request.on('timeout', () => resolve({ stalled: true })).on('error', (error) => resolve({ failed: error.code })).end(sent);
	});
}`

// ServeTLSEcho is that server.
func ServeTLSEcho(listener net.Listener) *httptest.Server {
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})}}
	server.StartTLS()
	return server
}
