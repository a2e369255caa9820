package oci

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"fireworks/oci/registry"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// alice is the one user of a registry that wants a login. The hash is bcrypt's of her password.
const (
	password = "open sesame"
	htpasswd = "alice:$2b$04$fireworksfireworksfireajYExIJiNu0FbY2eaM1Ev3GgYdM7Bgy\n"
)

// A server is Debian's docker-registry, behind a front that notes requests and can answer in its place.
type server struct {
	host   string // the front's
	direct string // for pushes, which the front does not see

	mu        sync.Mutex
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) (answered bool)
	handler   http.Handler
}

func startRegistry(t *testing.T, wantsLogin bool) *server {
	t.Helper()
	dir := t.TempDir()
	socket := filepath.Join(must(os.MkdirTemp("", "registry")), "socket") // A test's own folder may have too long a name.
	t.Cleanup(func() { os.RemoveAll(filepath.Dir(socket)) })
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {net: unix, addr: %q, relativeurls: true}\n", dir, socket)
	if wantsLogin {
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", writeFile(t, htpasswd))
	}
	process := exec.Command("docker-registry", "serve", writeFile(t, config))
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log := must(process.StderrPipe())
	if err := process.Start(); err != nil {
		t.Fatalf("these tests need Debian's docker-registry: %v", err)
	}
	t.Cleanup(func() { _ = process.Process.Kill(); _ = process.Wait() })
	defer time.AfterFunc(30*time.Second, func() { _ = process.Process.Kill() }).Stop()
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "listening on"); {
		if !lines.Scan() {
			t.Fatal("docker-registry did not start")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "registry" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
	}
	s := &server{direct: serve(t, proxy), handler: proxy}
	s.host = serve(t, s)
	return s
}

func serve(t *testing.T, handler http.Handler) (host string) {
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return listening.Listener.Addr().String()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	intercept := s.intercept
	s.mu.Unlock()
	if intercept == nil || !intercept(w, r) {
		s.handler.ServeHTTP(w, r)
	}
}

// answer has handler take the requests whose paths contain part. A nil one ends that.
func (s *server) answer(part string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if handler == nil || !strings.Contains(r.URL.Path, part) {
			return false
		}
		handler(w, r)
		return true
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "a private body", code) }
}

// seen returns the requests since it was last called.
func (s *server) seen() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.requests = nil }()
	return strings.Join(s.requests, "\n")
}

// push returns the reference by which the store is to ask for the image or index.
func (s *server) push(path string, image remote.Taggable) string {
	login := remote.WithAuth(&authn.Basic{Username: "alice", Password: password})
	check(remote.Push(must(name.ParseReference(s.direct+"/"+path)), image, login))
	return s.host + "/" + path
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loginFile(host, password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"username": "alice", "password": %q}}}`, host, password)
}

func layerWith(file, text string, options ...tarball.LayerOption) v1.Layer {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	check(archive.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(text))}))
	must(archive.Write([]byte(text)))
	check(archive.Close())
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buffer.Bytes())), nil }
	return must(tarball.LayerFromOpener(open, options...))
}

func imageOf(architecture string, config v1.Config, layers ...v1.Layer) v1.Image {
	file := &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}}
	return must(mutate.AppendLayers(must(mutate.ConfigFile(empty.Image, file)), layers...))
}

// saying is an image whose /message has that text.
func saying(text string) v1.Image {
	return imageOf("amd64", v1.Config{Cmd: []string{"/server"}}, layerWith("message", text))
}

func digest(image v1.Image) string { return must(image.Digest()).String() }

// A diary collects a store's lines of progress, or the digests that it has evicted.
type diary struct {
	mu   sync.Mutex
	text string
}

func (d *diary) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.text += string(p)
	return len(p), nil
}

func (d *diary) note(digest string) { fmt.Fprintln(d, digest) }

func (d *diary) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text
}

func settings(t *testing.T, allowed ...string) Config {
	return Config{Dir: t.TempDir(), DiskBytes: 64 << 20, Registries: registry.Config{Allowed: allowed}}
}

func open(t *testing.T, config Config) *Store {
	store := must(Open(config))
	t.Cleanup(func() { check(store.Close()) })
	return store
}

func get(t *testing.T, store *Store, request Request) Image {
	t.Helper()
	image, err := store.Get(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

// wantMessage reads /message from the image's file system.
func wantMessage(t *testing.T, store *Store, image Image, want string) {
	t.Helper()
	path, err := store.Root(t.Context(), image)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(must(exec.Command("/usr/sbin/debugfs", "-R", "cat /message", path).Output())); got != want {
		t.Fatalf("/message is %.40q, want %.40q", got, want)
	}
}

func wantChanged(t *testing.T, store *Store, request Request, want bool) {
	t.Helper()
	if changed, err := store.Check(t.Context(), request); changed != want || err != nil {
		t.Fatalf("Check gave %v, %v; want %v", changed, err, want)
	}
}

func wantPullError(t *testing.T, err error, reference, cause string) {
	t.Helper()
	if _, ok := errors.AsType[*PullError](err); !ok ||
		!strings.HasPrefix(err.Error(), "Failed to pull container image '"+reference+"'. ") || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want a PullError with %q", err, cause)
	}
	if strings.Contains(err.Error(), "private body") || strings.Contains(err.Error(), password) {
		t.Fatalf("the error tells too much: %v", err)
	}
}

func wantRefusal(t *testing.T, store *Store, request Request, cause string) {
	t.Helper()
	_, err := store.Get(t.Context(), request)
	wantPullError(t, err, request.Reference, cause)
}
