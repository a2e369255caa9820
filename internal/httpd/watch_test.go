package httpd

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"time"
)

type deadlines struct {
	http.ResponseWriter
	set int
}

func (d *deadlines) SetReadDeadline(time.Time) error { d.set++; return nil }

func TestALargeBodyEarnsMoreTime(t *testing.T) {
	c, reply := newTable(Limits{Connections: 1, Patience: time.Hour}).add(nil), &deadlines{}
	defer c.timeout.Stop()
	body, piece := &watchedBody{connection: c, reply: reply}, make([]byte, arrivalBytes/4)
	for _, want := range []int{0, 0, 0, 1, 1, 1, 1, 2} {
		body.ReadCloser = io.NopCloser(bytes.NewReader(piece))
		if _, err := io.Copy(io.Discard, body); err != nil || reply.set != want {
			t.Fatalf("the deadline moved %d times, not %d: %v", reply.set, want, err)
		}
	}
}
