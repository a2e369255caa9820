package httpd

import (
	"io"
	"net/http"
	"time"
)

type connectionKey struct{}

// watched tells the table when a connection waits for its client. That is always, except while the handler works.
func watched(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connectionKey{}).(*connection)
		c.wait(-1, progress)
		defer c.wait(+1, progress)
		// The server looks at the type of its own request's body, so the handler gets a copy.
		request := *r
		if r.Body != http.NoBody {
			request.Body = &watchedBody{ReadCloser: r.Body, connection: c, reply: w}
		}
		handler.ServeHTTP(watchedWriter{w, c}, &request)
	}
}

type watchedBody struct {
	io.ReadCloser
	connection *connection
	reply      http.ResponseWriter
	// arrived counts the bytes since the deadline was set.
	arrived int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.connection.wait(+1, 0)
	n, err := b.ReadCloser.Read(p)
	b.connection.wait(-1, n)
	if b.arrived += n; b.arrived >= arrivalBytes && err == nil {
		b.arrived, err = 0, http.NewResponseController(b.reply).SetReadDeadline(time.Now().Add(arrivalTime))
	}
	return n, err
}

type watchedWriter struct {
	http.ResponseWriter
	connection *connection
}

// Write goes by pieces, so that a client which is slow and has not stalled shows progress.
func (w watchedWriter) Write(p []byte) (written int, err error) {
	for more := true; more; more = err == nil && written < len(p) {
		var n int
		w.connection.wait(+1, 0)
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+progress)])
		w.connection.wait(-1, n)
		written += n
	}
	return written, err
}

// FlushError and Unwrap are for http.ResponseController.
func (w watchedWriter) FlushError() error {
	w.connection.wait(+1, 0)
	defer w.connection.wait(-1, 0)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
