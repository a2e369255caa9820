package standalone

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/store"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// standIn takes the place of the VMs, which e2e/ tests this front end with. An action's name says what it does.
type standIn struct {
	// release ends an activation of "slow".
	release  chan struct{}
	prepared chan invoker.Request
	// forget, if set, is called in place of forgetting.
	forget func(fullName string)
	// answer, if set, makes the records.
	answer func(context.Context, invoker.Request) *whisk.Activation

	mu        sync.Mutex
	requests  []invoker.Request
	forgotten []string
	clock     int64
}

func (in *standIn) Invoke(ctx context.Context, r invoker.Request) *whisk.Activation {
	in.mu.Lock()
	in.requests = append(in.requests, r)
	in.clock = max(in.clock+1, time.Now().UnixMilli())
	start := in.clock
	in.mu.Unlock()
	if in.answer != nil {
		return in.answer(ctx, r)
	}
	a := &whisk.Activation{
		ID: r.ActivationID, Namespace: r.Namespace, Subject: r.Subject, Name: r.Action.Name, Version: r.Action.Version, Cause: r.Cause,
		Start: start, End: start + 3, Duration: 3, Logs: []string{}, Response: in.run(ctx, r),
		Annotations: r.Annotations.With("path", r.Action.FullName()).With("waitTime", 0).With("kind", r.Action.Kind).
			With("timeout", false).With("limits", r.Action.Limits),
	}
	if r.Action.Name == "hello" {
		a.Logs = []string{wireTime + " stdout: hello log", wireTime + " stderr: to stderr"}
	}
	return a
}

const wireTime = "2026-01-01T00:00:00.000000000Z"

func (in *standIn) run(ctx context.Context, r invoker.Request) whisk.Response {
	result := r.Params
	switch params, _ := whisk.ParseObject(r.Params); r.Action.Name {
	case "hello":
		who, named := asString(params.Get("name"))
		if !named {
			who = "stranger"
		}
		result = fmt.Appendf(nil, `{"greeting":"hello %s"}`, who)
	case "arr":
		result = []byte(`[1,2]`)
	case "envy":
		result = without(params, r.InitArgs...).Object()
	case "webhttp":
		result = []byte(`{"statusCode":201,"headers":{"x-demo":"1","Content-Type":"text/plain"},"body":"made"}`)
	case "return":
		result = params.Get("value")
	case "fail":
		return whisk.Failure(whisk.ApplicationError, params.Get("value"))
	case "e-application":
		return whisk.Failure(whisk.ApplicationError, object{"why": "bad input"})
	case "e-run-502":
		return whisk.Failure(whisk.DeveloperError, "stand-in runtime: action raised")
	case "slow":
		select {
		case <-in.release:
		case <-ctx.Done():
			return whisk.Failure(whisk.InternalError, "canceled")
		}
	}
	return whisk.Response{Result: result, Size: len(result)}
}

func (in *standIn) Prepare(_ context.Context, r invoker.Request) error {
	in.prepared <- r
	return nil
}

func (in *standIn) Epoch() invoker.Epoch {
	in.mu.Lock()
	defer in.mu.Unlock()
	return invoker.Epoch(len(in.forgotten))
}

func (in *standIn) Forget(fullName string, _ *whisk.Action) error {
	if in.forget != nil {
		in.forget(fullName)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.forgotten = append(in.forgotten, fullName)
	return nil
}

// take returns the calls since it was last asked, once all that have been accepted have ended.
func (f *fixture) take() []invoker.Request {
	f.t.Helper()
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		busy := false
		_ = f.throttle.with(FirstNamespace, func(u *usage) error { busy = u.inFlight > 0; return nil })
		if !busy {
			break
		} else if time.Since(began) > patience {
			f.t.Fatal("an activation does not end")
		}
	}
	f.vms.mu.Lock()
	defer f.vms.mu.Unlock()
	requests := f.vms.requests
	f.vms.requests = nil
	return requests
}

// A fixture is a server with a client that has one key.
type fixture struct {
	*Server
	t   *testing.T
	vms *standIn
	key string
}

func open(t *testing.T, changes ...func(*Config)) *fixture {
	vms := &standIn{release: make(chan struct{}), prepared: make(chan invoker.Request, 1000)}
	config := Config{
		Invoker: vms, Kinds: must(kinds.NewTable(map[string]string{"python:default": "python:3.10"}, nil, kinds.Stock)), DataDir: t.TempDir(),
		Retention: store.Retention{Age: time.Hour, Bytes: 1 << 30}, Quota: Quota{PerMinute: 60_000, Concurrent: 5000}, Log: slog.Default(),
		Highest: whisk.HighestLimits,
	}
	for _, change := range changes {
		change(&config)
	}
	s := must(Open(config))
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return &fixture{s, t, vms, s.Key}
}

func (f *fixture) as(key string) *fixture { return &fixture{f.Server, f.t, f.vms, key} }

// send takes a line such as "GET actions/a". A path without a slash in front is under the caller's namespace.
func (f *fixture) send(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/namespaces/_/" + path
	}
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	if id, secret, given := strings.Cut(f.key, ":"); given {
		request.SetBasicAuth(id, secret)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = "127.0.0.1:13233"
	f.ServeHTTP(response, request)
	return response
}

// expect checks the status and parts of the reply, and returns its body.
func (f *fixture) expect(line, body string, status int, parts ...string) string {
	f.t.Helper()
	got := f.send(line, body)
	if got.Code != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got.Body.String(), part) }) {
		f.t.Errorf("%.100s %.200s:\n got %d %.1000s\nwant %d with %q", line, body, got.Code, got.Body, status, parts)
	}
	return got.Body.String()
}

func (f *fixture) ok(line, body string, parts ...string) string {
	f.t.Helper()
	return f.expect(line, body, http.StatusOK, parts...)
}

// action stores one, with more members for the body.
func (f *fixture) action(name string, members ...string) {
	f.t.Helper()
	f.ok("PUT actions/"+name+"?overwrite=true", "{"+strings.Join(append(members, `"exec":{"kind":"python:3.10","code":"x()"}`), ",")+"}")
}

func sequenceOf(components ...string) string {
	return `{"exec":{"kind":"sequence","components":["/_/` + strings.Join(components, `","/_/`) + `"]}}`
}

func (f *fixture) sequence(name string, components ...string) {
	f.t.Helper()
	f.ok("PUT actions/"+name+"?overwrite=true", sequenceOf(components...))
}

// pairs gives a member such as "parameters" from an object.
func pairs(member, object string) string {
	return fmt.Sprintf("%q:%s", member, must(whisk.Marshal(must(whisk.ParseObject([]byte(object))))))
}

func (f *fixture) invoke(name, params string) string {
	f.t.Helper()
	return f.ok("POST actions/"+name+"?blocking=true&result=true", params)
}

func decode[T any](text string) (value T) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(fmt.Errorf("%w: %.200s", err, text))
	}
	return value
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.3000s\nwant %.3000s", what, must(whisk.Marshal(got)), must(whisk.Marshal(want)))
	}
}

// names returns those in a list.
func (f *fixture) names(path string) string {
	f.t.Helper()
	var names []string
	for _, entry := range decode[[]struct{ Name string }](f.ok("GET "+path, "")) {
		names = append(names, entry.Name)
	}
	return strings.Join(names, " ")
}

func idOf(reply string) string { return decode[struct{ ActivationID string }](reply).ActivationID }
