package proxy

import (
	"bufio"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const limit = 1 << 20

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// TestMain has the host trust httptest's certificate, which is for example.com and the names under it.
func TestMain(m *testing.M) {
	dir, server := must(os.MkdirTemp("", "proxy-")), httptest.NewTLSServer(nil)
	defer os.RemoveAll(dir)
	server.Close()
	file := filepath.Join(dir, "roots.pem")
	must(0, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	must(0, os.Setenv("SSL_CERT_FILE", file))
	m.Run()
}

// A world has a proxy, and one server that every name leads to: with TLS on port 443, and without on any other.
type world struct {
	t             *testing.T
	proxy         *Proxy
	secure, plain *httptest.Server
}

func newWorld(t *testing.T, handler http.HandlerFunc) *world {
	w := &world{t, New("proxy.test:3128", limit), httptest.NewUnstartedServer(handler), httptest.NewServer(handler)}
	w.secure.Config.ErrorLog = quiet
	w.secure.StartTLS()
	t.Cleanup(func() { w.proxy.Close(); w.secure.Close(); w.plain.Close() })
	return w
}

// A vm is a guest with a listener of its own, as in a slot.
type vm struct {
	Guest
	address string
	end     func()

	mu    sync.Mutex
	notes string
}

// start gives a guest that may reach all but the hosts whose names begin with "closed".
func (w *world) start(tenant string, changes ...func(*Guest)) *vm {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	v := &vm{address: listener.Addr().String()}
	v.Guest = Guest{Tenant: tenant, Permit: func(address string) error {
		if strings.HasPrefix(address, "closed") {
			return errors.New("not " + address)
		}
		return nil
	}, Dial: func(_ context.Context, address string) (*net.TCPConn, error) {
		server := map[bool]*httptest.Server{true: w.secure, false: w.plain}[strings.HasSuffix(address, ":443")]
		return net.DialTCP("tcp4", nil, server.Listener.Addr().(*net.TCPAddr))
	}, Note: func(text string) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.notes += text + "\n"
	}}
	for _, change := range changes {
		change(&v.Guest)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				w.proxy.Serve(ctx, conn.(*net.TCPConn), v.Guest)
			})
		}
	})
	v.end = func() { cancel(); listener.Close(); serving.Wait() }
	w.t.Cleanup(v.end)
	return v
}

func (v *vm) noted() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.notes
}

func client(transport *http.Transport) *http.Client {
	transport.DisableCompression = true
	return &http.Client{Transport: transport, Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// outcome is the status, a "!" if the answer is the proxy's own, and the body. It is "broken" if there is no whole answer.
func outcome(response *http.Response, err error) string {
	if err != nil {
		return "broken"
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "broken"
	}
	return fmt.Sprint(response.StatusCode, map[bool]string{true: "!"}[response.Header.Get(ErrorHeader) != ""], " ", strings.TrimSpace(string(body)))
}

func (v *vm) do(method, target string, body io.Reader, headers ...string) (*http.Response, error) {
	request := must(http.NewRequest(method, "http://"+v.address+"/"+target, body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	return client(&http.Transport{DisableKeepAlives: true}).Do(request)
}

func (v *vm) get(target string, headers ...string) string {
	return outcome(v.do("GET", target, nil, headers...))
}

func (v *vm) send(text string) (*net.TCPConn, *bufio.Reader) {
	conn := must(net.Dial("tcp4", v.address))
	must(0, conn.SetDeadline(time.Now().Add(time.Minute)))
	must(io.WriteString(conn, text))
	return conn.(*net.TCPConn), bufio.NewReader(conn)
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if start, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, start)) {
		t.Errorf("\n got %.300q\nwant %.300q", got, want)
	}
}

func TestARequestAndItsAnswerPassUnchanged(t *testing.T) {
	v := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"], w.Header()["Content-Encoding"], w.Header()[ErrorHeader] = nil, []string{"gzip"}, []string{"true"}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintf(w, "%s %s %s %v %s", r.Method, r.Host, r.RequestURI, r.Header, must(io.ReadAll(r.Body)))
	}).start("a")
	const path = "/a%2Fb//../c%20d?x=1;y=%zz&x=2"
	for _, method := range []string{"GET", "POST", "PUT", "DELETE"} {
		response := must(v.do(method, "https://example.com"+path, strings.NewReader("<html>"), "User-Agent: u", "X-Forwarded-For: f", "Proxy-Authorization: p"))
		expect(t, fmt.Sprint(response.Header["Content-Type"], response.Header["Content-Encoding"]), "[] [gzip]")
		expect(t, outcome(response, nil), "418 "+method+" example.com "+path+" map[Content-Length:[6] User-Agent:[u] X-Forwarded-For:[f]] <html>")
	}
	for _, target := range []string{"https://example.com/x", "/https://example.com/x", "http://proxy.test:3128/https://example.com/x"} {
		conn, answer := v.send("GET " + target + " HTTP/1.1\r\nHost: closed.example.com\r\n\r\n")
		expect(t, outcome(http.ReadResponse(answer, nil)), "418 GET example.com /x map[]")
		conn.Close()
	}
	for _, target := range []string{"", "example.com/x", "ftp://example.com/", "file:///etc/hostname", "https:///x", "https://example.com:x/"} {
		expect(t, v.get(target), fmt.Sprintf("400! %q is no http or https URL...", target))
	}
}

func TestAConnectionOutlivesItsVMAndServesOnlyItsTenant(t *testing.T) {
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "a=b")
		w.Header().Set("Cache-Control", "public, max-age=600")
		fmt.Fprintf(w, "resumed=%v cookie=%q %s", r.TLS.DidResume, r.Header.Get("Cookie"), r.RemoteAddr)
	})
	first := w.start("a")
	got := first.get("https://example.com/")
	first.end()
	expect(t, w.start("a").get("https://example.com/"), got)
	other := w.start("b").get("https://example.com/")
	if expect(t, other, `200 resumed=false cookie="" ...`); other == got {
		t.Errorf("two tenants got %s", got)
	}
	strict := w.start("a", func(g *Guest) { g.Permit = func(string) error { return errors.New("no") } })
	expect(t, strict.get("https://example.com/"), "403! no")
}

func TestACertificateForAnotherNameIsRefused(t *testing.T) {
	v := newWorld(t, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") }).start("a")
	const want = "the request to other.test failed: tls: failed to verify certificate..."
	expect(t, v.get("https://other.test/?secret"), "502! "+want)
	expect(t, v.noted(), want)
}

func TestEachRedirectIsCheckedAndLosesNothing(t *testing.T) {
	v := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		var status int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err != nil {
			fmt.Fprintf(w, "%s %s key=%s from=%s", r.Method, r.Host, r.Header.Get("Authorization"), r.Referer())
			return
		}
		w.Header().Set("Location", r.URL.RawQuery)
		if r.URL.RawQuery == "" {
			w.Header().Set("Location", r.URL.Path)
		}
		w.WriteHeader(status)
	}).start("a")
	for target, want := range map[string]string{
		"https://example.com/302?/end":                              "200 GET example.com key=k from=",
		"http://other.test/301?https://example.com/":                "200 GET example.com key= from=",
		"https://example.com/307?/302?https://closed.example.com/x": "403! not closed.example.com:443",
		"https://example.com/302?http://example.com/":               "302 ",
		"http://example.com/302?file:///etc/hostname":               "302 ",
		"https://example.com/302":                                   "502! the request to example.com was redirected more than 10 times",
	} {
		expect(t, v.get(target, "Authorization: k"), want)
	}
	for status, want := range map[int]string{301: "301 ", 302: "302 ", 303: "200 GET...", 307: "307 ", 308: "308 "} {
		expect(t, outcome(v.do("PUT", fmt.Sprintf("https://example.com/%d?/end", status), strings.NewReader("data"))), want)
	}
	ordinary := client(&http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: v.address})})
	expect(t, outcome(ordinary.Get("http://example.com/302?/end")), "302 ")
}

func TestBodiesAreStreamedBothWaysAtOnce(t *testing.T) {
	v := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		must(0, control.EnableFullDuplex())
		for lines := bufio.NewScanner(r.Body); lines.Scan(); must(0, control.Flush()) {
			fmt.Fprintln(w, lines.Text())
		}
	}).start("a")
	conn, answer := v.send("POST /https://example.com/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
	defer conn.Close()
	response := must(http.ReadResponse(answer, nil))
	expect(t, must(bufio.NewReader(response.Body).ReadString('\n')), "one\n")
	must(io.WriteString(conn, "4\r\ntwo\n\r\n0\r\n\r\n"))
	expect(t, outcome(response, nil), "200 two")
	must(io.WriteString(conn, "PUT /https://example.com/ HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\nagain"))
	expect(t, outcome(http.ReadResponse(answer, nil)), "200 again")
}

func TestABodyThatIsTooLongOrCutShortIsNeverTakenForWhole(t *testing.T) {
	v := newWorld(t, func(w http.ResponseWriter, r *http.Request) {
		var size int
		var how string
		if _, err := fmt.Sscanf(r.URL.Path, "/%d/%s", &size, &how); err != nil {
			received, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, received)
			return
		} else if how == "declared" {
			w.Header().Set("Content-Length", fmt.Sprint(size))
		}
		if fmt.Fprint(w, strings.Repeat("x", size)); how == "cut" {
			panic(http.ErrAbortHandler)
		}
	}).start("a")
	at := func(size int, how string) string { return fmt.Sprintf("https://example.com/%d/%s", size, how) }
	expect(t, v.get(at(limit+1, "chunked")), "broken")
	expect(t, v.noted(), "the answer is longer than the limit of 1048576 bytes\n")
	expect(t, v.get(at(limit+1, "declared")), "502! the answer is longer than the limit of 1048576 bytes")
	expect(t, outcome(v.do("HEAD", at(limit+1, "declared"), nil)), "200 ")
	expect(t, v.get(at(limit, "declared")), "200 "+strings.Repeat("x", limit))
	expect(t, v.get(at(limit, "chunked")), "200 "+strings.Repeat("x", limit))
	expect(t, v.get(at(limit/2, "cut")), "broken")
	// Here only the end of the connection marks the end of the body.
	conn, answer := v.send("GET /" + at(limit/2, "cut") + " HTTP/1.0\r\n\r\n")
	expect(t, outcome(http.ReadResponse(answer, nil)), "broken")
	conn.Close()

	expect(t, outcome(v.do("PUT", "https://example.com/", strings.NewReader(strings.Repeat("x", limit)))), "200 1048576")
	for _, rest := range []string{
		fmt.Sprintf("Content-Length: %d\r\n\r\n", limit+1),
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", limit+1, strings.Repeat("x", limit+1)),
	} {
		conn, answer := v.send("PUT /https://example.com/ HTTP/1.1\r\nHost: x\r\n" + rest)
		got := outcome(http.ReadResponse(answer, nil))
		if !strings.HasPrefix(got, "413! ") || !strings.HasSuffix(got, "the request's body is longer than the limit of 1048576 bytes") {
			t.Errorf("got %q", got)
		}
		conn.Close()
	}
}

func TestATunnelCarriesTheGuestsOwnTLS(t *testing.T) {
	w := newWorld(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
	v := w.start("a")
	ordinary := client(&http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: v.address})})
	expect(t, outcome(ordinary.Get("https://example.com/")), "200 example.com")
	expect(t, outcome(ordinary.Get("https://closed.example.com/")), "broken")
	expect(t, v.noted(), "not closed.example.com:443\n")

	conn, answer := v.send("CONNECT example.com:80 HTTP/1.1\r\nHost: x\r\n\r\nGET / HTTP/1.1\r\nHost: early\r\n\r\n")
	defer conn.Close()
	must(http.ReadResponse(answer, &http.Request{Method: "HEAD"}))
	expect(t, outcome(http.ReadResponse(answer, nil)), "200 early")
	must(0, conn.CloseWrite())
	expect(t, string(must(io.ReadAll(answer))), "")
}

func TestNothingGoesOnForAGuestThatHasGone(t *testing.T) {
	began, ended := make(chan struct{}), make(chan struct{})
	wait := func(ctx context.Context) { began <- struct{}{}; <-ctx.Done(); ended <- struct{}{} }
	w := newWorld(t, func(_ http.ResponseWriter, r *http.Request) { wait(r.Context()) })
	const get = "GET /https://example.com/ HTTP/1.1\r\nHost: x\r\n\r\n"
	for _, request := range []string{get, "CONNECT example.com:80 HTTP/1.1\r\nHost: x\r\n\r\n" + get} {
		v := w.start("a")
		conn, _ := v.send(request)
		<-began
		v.end()
		<-ended
		conn.Close()
	}
	conn, _ := w.start("a", func(g *Guest) {
		g.Dial = func(ctx context.Context, _ string) (*net.TCPConn, error) { wait(ctx); return nil, ctx.Err() }
	}).send(get)
	<-began
	conn.Close()
	<-ended
}
