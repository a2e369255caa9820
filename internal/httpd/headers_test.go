package httpd

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"
)

var patient = Limits{Connections: 1000, Patience: time.Hour}

func startSecure(t *testing.T, limits Limits) *fixture {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: lender.TLS.Certificates})
	check(t, err)
	f := startOn(t, listener, limits)
	f.secure = lender.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	f.secure.ServerName = "127.0.0.1"
	return f
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // A sync.Pool keeps its buffers through one collection.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestLargeHeadersOfStalledClientsShareABound(t *testing.T) {
	long := strings.Repeat("x", 1000<<10)
	cookie := " HTTP/1.1\r\nHost: h\r\nCookie: " + long
	var lines strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&lines, "%x:\r\n", i)
	}
	for name, c := range map[string]struct {
		start func(*testing.T, Limits) *fixture
		stall string
	}{
		"unfinished":          {start, "GET /" + cookie},
		"unfinished with TLS": {startSecure, "GET /" + cookie},
		"many short lines":    {start, "GET / HTTP/1.1\r\n" + lines.String()},
		"half a body":         {start, "POST /read" + cookie + "\r\nContent-Length: 9\r\n\r\nx"},
		"idle":                {start, "GET /?" + long + " HTTP/1.1\r\nHost: h\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := c.start(t, patient)
			working := f.dial("GET /work" + cookie + "\r\n\r\n")
			<-f.began
			small := f.dial(stalls["half the headers"])
			before := liveHeap()
			const clients = 200
			for range clients {
				f.dial(c.stall)
			}
			// Each takes a megabyte or more, so fewer than half of them fit. Each may also have a pooled buffer as large.
			fit := func() bool { return f.connections() < clients/2 && liveHeap()-before < sharedHeaders*5/2 }
			for began := time.Now(); !fit(); time.Sleep(100 * time.Millisecond) {
				if time.Since(began) > deadline {
					t.Fatalf("%d connections stay, with %d MiB", f.connections(), (liveHeap()-before)>>20)
				}
			}
			f.expect(f.dial("GET /"+cookie+"\r\n\r\n"), http.StatusOK)
			_, err := fmt.Fprint(small, "\r\n")
			check(t, err)
			f.expect(small, http.StatusOK)
			close(f.release)
			f.expect(working, http.StatusOK)
		})
	}
}

func TestAMebibyteOfTheShortestLinesIsServed(t *testing.T) {
	f := start(t, patient)
	f.expect(f.dial(stalls["half the headers"]+strings.Repeat("a:\n", 1000<<10/3)+"\r\n"), http.StatusOK)
}

func TestBodiesAndEarlierRequestsDoNotCountAsHeaders(t *testing.T) {
	f := start(t, patient)
	const lines = 2 * sharedHeaders / lineCost
	conn := f.dial(fmt.Sprintf("POST /read HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", lines, strings.Repeat("\n", lines)))
	f.expect(conn, http.StatusOK)
	for range 10 {
		_, err := fmt.Fprint(conn, stalls["half the headers"], strings.Repeat("a:\n", lines/10), "\r\n")
		check(t, err)
		f.expect(conn, http.StatusOK)
	}
}

func TestPlainHTTPToASecureListenerIsRefusedInPlainHTTP(t *testing.T) {
	f := startSecure(t, patient)
	f.secure = nil
	f.expect(f.dial(stalls["idle"]), http.StatusBadRequest)
}
