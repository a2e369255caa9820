package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

// patience bounds every wait. It is long because Numba compiles for minutes under nested emulation.
const patience = 8 * time.Minute

const (
	node   = "nodejs:20"
	python = "python:3.11"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	// The pause grows with the wait, since on an emulated host asking takes time from the VMs.
	for began := time.Now(); !holds(); time.Sleep(min(50*time.Millisecond+time.Since(began)/6, 3*time.Second)) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// equal compares two values as JSON.
func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	var plain [2]any
	for i, value := range []any{got, want} {
		decoder := json.NewDecoder(bytes.NewReader(must(json.Marshal(value))))
		decoder.UseNumber()
		if err := decoder.Decode(&plain[i]); err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(plain[0], plain[1]) {
		t.Errorf("%s:\n got %.1500s\nwant %.1500s", what, must(json.Marshal(got)), must(json.Marshal(want)))
	}
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// commandTime bounds the life of a command, such as a server.
var commandTime = 4 * patience

// A command is a run of bin/fireworks.
type command struct {
	*exec.Cmd
	stdout, stderr lockedBuffer
}

func newCommand(t *testing.T, args ...string) *command {
	ctx, cancel := context.WithTimeout(context.Background(), commandTime)
	t.Cleanup(cancel)
	c := &command{Cmd: exec.CommandContext(ctx, program, args...)}
	// With standbys, which start an activation gets would depend on timing.
	c.Env = append(os.Environ(), "FIREWORKS_DATA_DIR="+dataDir, "FIREWORKS_BOOT_TIMEOUT="+patience.String(), "FIREWORKS_SPARES=1", "FIREWORKS_STANDBY=0")
	c.Stdout, c.Stderr = &c.stdout, &c.stderr
	return c
}

// A server is a running `fireworks standalone`.
type server struct {
	*command
	url, key string
	stop     func()
	stopped  bool
}

// serve starts a server that is stopped when the test ends, and must then leave nothing behind.
func serve(t *testing.T, flags ...string) *server {
	checkForLeaks(t)
	return startServer(t, flags...)
}

func startServer(t *testing.T, flags ...string) *server {
	s := &server{command: newCommand(t, append([]string{"standalone", "--listen", "127.0.0.1:0"}, flags...)...)}
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Wait() }()
	s.stop = sync.OnceFunc(func() {
		s.stopped = true
		_ = s.Process.Signal(syscall.SIGTERM)
		if err := <-ended; err != nil || t.Failed() {
			t.Errorf("the server ended with %v, and printed:\n%s", err, &s.stderr)
		}
	})
	t.Cleanup(s.stop)
	eventually(t, "the server is ready", func() bool {
		props, _ := os.ReadFile(filepath.Join(dataDir, "wskprops"))
		n, _ := fmt.Sscanf(string(props), "APIHOST=%s\nAUTH=%s\n", &s.url, &s.key)
		if len(ended) > 0 {
			t.FailNow()
		}
		return n == 2
	})
	return s
}

func (s *server) call(method, path string, body any) (int, []byte) {
	request := must(http.NewRequest(method, s.url+"/api/v1/namespaces/_/"+path, bytes.NewReader(must(whisk.Marshal(body)))))
	user, password, _ := strings.Cut(s.key, ":")
	request.SetBasicAuth(user, password)
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

// An action is what a test deploys. Its code is source, or an archive as bytes.
type action struct {
	kind, main, image string
	code              any
	annotations       object
	limits            object
	parameters        []object
}

// fresh gives each activation a VM of its own.
var fresh = object{"fireworks-reuse": false}

// unsnapshotted spares a test that is about loading the time of making a snapshot.
var unsnapshotted = object{"fireworks-snapshot": false, "fireworks-reuse": false}

// A deployed action is deleted when its test ends.
type deployed struct {
	*server
	t    *testing.T
	name string
}

func (s *server) deploy(t *testing.T, name string, a action) deployed {
	t.Helper()
	annotations := []object{}
	if code, _ := a.code.(string); code == testdata("eval.py") {
		// Learning what a test's code imports would start a VM at any moment, to make the snapshot again. Many tests count VMs.
		annotations = append(annotations, object{"key": "fireworks-jit", "value": false})
	}
	for key, value := range a.annotations {
		annotations = append(annotations, object{"key": key, "value": value})
	}
	if archive, ok := a.code.([]byte); ok {
		a.code = base64.StdEncoding.EncodeToString(archive)
	}
	limits := object{"timeout": 300_000}
	maps.Copy(limits, a.limits)
	exec := object{"kind": a.kind, "code": a.code, "main": a.main}
	if a.image != "" {
		exec["image"] = a.image
	}
	if status, body := s.call("PUT", "actions/"+name+"?overwrite=true", object{
		"exec": exec, "annotations": annotations, "limits": limits, "parameters": a.parameters,
	}); status != http.StatusOK {
		t.Fatalf("create %s: %d %s", name, status, body)
	}
	t.Cleanup(func() {
		if !s.stopped {
			s.call("DELETE", "actions/"+name, nil)
		}
	})
	return deployed{s, t, name}
}

// snapshot waits for the action's newest snapshot to be one that the test wants.
func (d deployed) snapshot(wanted ...func(snapshotter.Entry) bool) (found snapshotter.Entry) {
	d.t.Helper()
	eventually(d.t, d.name+" has its snapshot", func() bool {
		for _, entry := range snapshotter.List(dataDir) {
			if entry.Action == "guest/"+d.name && entry.Generation > found.Generation {
				found = entry
			}
		}
		if log := d.stderr.String(); strings.Contains(log, `"made no snapshot" action=guest/`+d.name+" ") {
			d.t.Fatalf("no snapshot of %s:\n%s", d.name, log)
		}
		return found.Generation > 0 && (len(wanted) == 0 || wanted[0](found))
	})
	return found
}

// snapshotted returns once the next new VM will be a restore.
func (d deployed) snapshotted() deployed {
	d.t.Helper()
	if declined := d.snapshot().Declined; declined != "" {
		d.t.Fatalf("%s is not snapshotted: %s", d.name, declined)
	}
	return d
}

// A record is an activation as the API returns it.
type record struct {
	ActivationID string
	Annotations  whisk.KeyValues
	Logs         []string
	Response     struct {
		Status string
		Result json.RawMessage
	}
	invoker.Report `json:"-"`
}

func (r record) log() string { return strings.Join(r.Logs, "\n") }

func (d deployed) begin(params any) string {
	if params == nil {
		params = object{}
	}
	var accepted struct{ ActivationID string }
	if status, body := d.call("POST", "actions/"+d.name, params); status != http.StatusAccepted || json.Unmarshal(body, &accepted) != nil {
		d.t.Fatalf("invoke %s: %d %s", d.name, status, body)
	}
	return accepted.ActivationID
}

func (d deployed) await(id string) (r record) {
	d.t.Helper()
	eventually(d.t, d.name+" has answered", func() bool {
		status, body := d.call("GET", "activations/"+id, nil)
		return status == http.StatusOK && json.Unmarshal(body, &r) == nil
	})
	r.Report = must(invoker.ReportOf(&whisk.Activation{Annotations: r.Annotations}))
	return r
}

func (d deployed) invoke(params any) record { d.t.Helper(); return d.await(d.begin(params)) }

// result is that of an activation which must have succeeded.
func result[T any](t *testing.T, r record) (value T) {
	t.Helper()
	if r.Response.Status != "success" {
		t.Fatalf("%s: %.3000s\n%.3000s", r.Response.Status, r.Response.Result, r.log())
	}
	if err := json.Unmarshal(r.Response.Result, &value); err != nil {
		t.Fatalf("%v: %.3000s", err, r.Response.Result)
	}
	return value
}

// answers invokes the action and checks its result.
func (d deployed) answers(params, want any) record {
	d.t.Helper()
	r := d.invoke(params)
	equal(d.t, "the result of "+d.name, result[json.RawMessage](d.t, r), want)
	return r
}

// fails invokes the action and checks its status and parts of its result.
func (d deployed) fails(params any, status string, parts ...string) record {
	d.t.Helper()
	r := d.invoke(params)
	if r.Response.Status != status {
		d.t.Errorf("%s ended with %s, not %s: %.1000s\n%.2000s", d.name, r.Response.Status, status, r.Response.Result, r.log())
	}
	contains(d.t, "the result of "+d.name, string(r.Response.Result), parts...)
	return r
}

func testdata(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }

// An entry is a file for zipOf.
type entry struct {
	name, content string
	mode          fs.FileMode
}

func zipOf(entries ...entry) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Store}
		if e.mode != 0 {
			header.SetMode(e.mode)
		}
		must(io.WriteString(must(w.CreateHeader(header)), e.content))
	}
	if err := w.Close(); err != nil {
		panic(err)
	}
	return archive.Bytes()
}

func useDataDir(t *testing.T, dir string) {
	shared := dataDir
	dataDir = dir
	t.Cleanup(func() { dataDir = shared })
}
