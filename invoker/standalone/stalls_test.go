package standalone

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"fireworks/internal/whisk"
)

// A staller is a client that takes no reply until it is released.
type staller struct {
	*httptest.ResponseRecorder
	reached func()
	release chan struct{}
}

func (s staller) Write(p []byte) (int, error) {
	s.reached()
	<-s.release
	return s.ResponseRecorder.Write(p)
}

func (f *fixture) request(line string, body io.Reader) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	request := httptest.NewRequest(method, "/api/v1/namespaces/_/"+path, body)
	id, secret, _ := strings.Cut(f.key, ":")
	request.SetBasicAuth(id, secret)
	return request
}

// stall returns once the reply has begun. finish reads it.
func (f *fixture) stall(line, body string) (finish func() string) {
	reached, done := make(chan struct{}), make(chan struct{})
	client := staller{httptest.NewRecorder(), sync.OnceFunc(func() { close(reached) }), make(chan struct{})}
	go func() { defer close(done); f.ServeHTTP(client, f.request(line, strings.NewReader(body))) }()
	<-reached
	finish = sync.OnceValue(func() string { close(client.release); <-done; return client.Body.String() })
	f.t.Cleanup(func() { finish() })
	return finish
}

func TestStalledClientsHoldNoGateAndNoTransaction(t *testing.T) {
	f := open(t)
	// Whatever has passed these gates shuts out all else.
	f.memory.changes, f.memory.reads, f.memory.decodes = newGate(1), newGate(1), newGate(1)
	code, _ := randomArchive(3 << 20)
	params := `{"k":"` + strings.Repeat("x", 500<<10) + `"}`
	f.ok("PUT actions/echo", withCode(code))
	id := idOf(f.ok("POST actions/echo?blocking=true", params))

	var uploading sync.WaitGroup
	defer uploading.Wait()
	body, sender := io.Pipe()
	defer sender.Close()
	uploading.Go(func() { f.ServeHTTP(httptest.NewRecorder(), f.request("PUT actions/never", body)) })
	must(io.WriteString(sender, withCode(code)[:len(code)]))
	stalled := map[string]func() string{
		"an upload": f.stall("PUT actions/a", withCode(code)), "an action": f.stall("GET actions/echo", ""),
		"a record": f.stall("GET activations/"+id, ""), "a page": f.stall("GET activations?docs=true", ""),
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		f.ok("PUT actions/b", withCode(code))
		f.ok("DELETE actions/echo", "", code)
		f.ok("GET activations/"+idOf(f.ok("POST actions/b?blocking=true", params)), "", params)
		// This waits for every open transaction.
		must(0, f.Close())
	}()
	select {
	case <-done:
	case <-time.After(patience):
		t.Error("the others wait")
	}
	for what, finish := range stalled {
		if got := finish(); !strings.Contains(got, code) && !strings.Contains(got, params) {
			t.Errorf("%s ended as %.200s", what, got)
		}
	}
	<-done
}

func TestAListLeavesOutWhatIsDeletedWhileItIsRead(t *testing.T) {
	f := open(t)
	for _, name := range []string{"a", "b", "c"} {
		f.action(name)
	}
	finish := f.stall("GET actions", "")
	f.ok("DELETE actions/b", "")
	same(t, "the list", decode[[]struct{ Name string }](finish()), []struct{ Name string }{{"c"}, {"a"}})
}

func TestAListThatFailsHalfWayBreaksItsConnection(t *testing.T) {
	f := open(t)
	server := httptest.NewServer(f.serve(func(*call) (reply, error) {
		return ok(array{2, func(w io.Writer, i int) error {
			if i == 1 {
				return errUnavailable
			}
			return writeJSON(w, strings.Repeat("x", 1<<20))
		}})
	}))
	defer server.Close()
	response := must(http.Get(server.URL))
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); err == nil {
		t.Error("a part passed for the whole")
	}
}

func TestNamespacesTakeTurnsAtAGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, passed := newGate(1<<20), make(chan string, 6)
		leave := must(g.pass(context.Background(), "busy", 1<<30))
		for _, namespace := range strings.Fields("busy busy busy busy quiet") {
			go func() {
				defer must(g.pass(context.Background(), namespace, 1<<20))()
				passed <- namespace
			}()
			synctest.Wait()
		}
		must(g.pass(context.Background(), "busy", passesFreely))()
		same(t, "those past a full gate", len(passed), 0)
		leave()
		same(t, "the first two", []string{<-passed, <-passed}, []string{"busy", "quiet"})
	})
}

func TestLongSourceComesBackAsItWasSent(t *testing.T) {
	f := open(t)
	// The reply is encoded in pieces, whose ends this puts within characters of each length.
	for shift := range 4 {
		source := strings.Repeat("x", shift) + strings.Repeat("😀é\"\\\n<\u2028€\x00", 70_000)
		code := `"code":` + string(must(whisk.Marshal(source)))
		name := fmt.Sprint("actions/a", shift)
		for _, got := range []string{f.send("PUT "+name, `{"exec":{"kind":"nodejs:20",`+code+`}}`).Body.String(), f.ok("GET "+name, "")} {
			same(t, "the code is in the reply", strings.Contains(got, code), true)
		}
	}
}

func TestOneNamespacesBacklogLeavesRoomForAnothersLargestBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(64 << 20)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var held atomic.Int64
		for range 200 {
			go func() {
				if _, err := g.passForLong(ctx, "busy", 1<<20); err == nil {
					held.Add(1)
				}
			}()
		}
		synctest.Wait()
		same(t, "the busy one's builds", held.Load(), int64(16))
		must(g.passForLong(ctx, "quiet", whisk.MaxCode))()
		same(t, "the wait", ctx.Err(), nil)
	})
}

func TestAClientThatHasClosedItsSendingSideIsServed(t *testing.T) {
	f := open(t)
	code, _ := randomArchive(3 << 20)
	params := `{"k":"` + strings.Repeat("x", 500<<10) + `"}`
	f.action("echo")
	id := idOf(f.ok("POST actions/echo?blocking=true", params))
	// That is all that net/http does about it.
	ended, end := context.WithCancel(t.Context())
	end()
	for line, body := range map[string]string{"PUT actions/large": withCode(code), "GET activations/" + id: ""} {
		got := httptest.NewRecorder()
		f.ServeHTTP(got, f.request(line, strings.NewReader(body)).WithContext(ended))
		same(t, line, got.Code, http.StatusOK)
	}
}
