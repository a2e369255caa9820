package oci

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"fireworks/oci/registry"
)

func TestANamespaceNeedsItsOwnLoginEvenForAStoredImage(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, true)
	private := saying("secret")
	reference, mistyped := hub.push("private:1", private), writeFile(t, loginFile(hub.host, "guess"))
	config := settings(t, hub.host)
	config.Registries.Auth = []registry.AuthFile{
		{Namespace: "owner", Path: writeFile(t, loginFile(hub.host, password))}, {Namespace: "partner", Path: mistyped},
	}
	store := open(t, config)
	wantMessage(t, store, get(t, store, Request{"owner", reference}), "secret")
	pinned := hub.host + "/private@" + digest(private)
	for _, reference := range []string{reference, pinned} {
		wantChanged(t, store, Request{"stranger", reference}, true)
		wantRefusal(t, store, Request{"stranger", reference}, "--registry-auth has none for this namespace")
	}
	wantRefusal(t, store, Request{"partner", pinned}, "refused the login")

	// The file is now as Docker writes it, saved by an editor on Windows.
	auth := base64.StdEncoding.EncodeToString([]byte("alice:" + password))
	check(os.WriteFile(mistyped, fmt.Appendf(nil, "\ufeff{\"auths\":\r\n{\"https://%s/v1/\": {\"auth\": %q}}}\r\n", hub.host, auth), 0o600))
	hub.seen()
	wantMessage(t, store, get(t, store, Request{"partner", reference}), "secret")
	if seen := hub.seen(); strings.Contains(seen, "/blobs/") {
		t.Errorf("the layers were downloaded again:\n%s", seen)
	}
}

func TestACopiedManifestDoesNotOpenTheStoredImage(t *testing.T) {
	t.Parallel()
	hub, own, private := startRegistry(t, false), startRegistry(t, false), saying("secret")
	store := open(t, settings(t, hub.host, own.host))
	file := must(os.Stat(must(store.Root(t.Context(), get(t, store, Request{"owner", hub.push("private", private)})))))
	layer := must(must(private.Layers())[0].Digest()).String()
	for _, copied := range []*server{hub, own} {
		reference := copied.push("copy", private)
		copied.answer("/copy/blobs/"+layer, status(http.StatusNotFound))
		wantRefusal(t, store, Request{"stranger", reference}, "no such image")
		copied.answer("/copy/blobs/"+layer, status(http.StatusOK))
		wantRefusal(t, store, Request{"forger", reference}, "does not match its digest")
	}
	// One who has all the layers shares the file.
	shared := must(store.Root(t.Context(), get(t, store, Request{"friend", own.push("whole", private)})))
	if !os.SameFile(file, must(os.Stat(shared))) {
		t.Error("the image was converted again")
	}
}

func TestRedirectsAndTokenServersMustBeListedToo(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	var reached atomic.Int32
	other := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reached.Add(1); r.URL.Path == "/token" {
			fmt.Fprint(w, `{"token": "t"}`)
			return
		}
		hub.handler.ServeHTTP(w, r)
	}))
	named := strings.Replace(other, "127.0.0.1", "localhost", 1)
	redirect := func(host string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+host+r.URL.Path, http.StatusFound)
		}
	}
	challenge := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer t" {
			hub.handler.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+named+`/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
	request := Request{"guest", hub.push("app", saying("x"))}
	for _, c := range []struct {
		part, host string
		handler    http.HandlerFunc
	}{{"/blobs/", other, redirect(other)}, {"/manifests/", named, redirect(named)}, {"/", named, challenge}} {
		hub.answer(c.part, c.handler)
		reached.Store(0)
		wantRefusal(t, open(t, settings(t, hub.host)), request, `"`+c.host+`" is not public, so it is used only if --allow-registry lists it`)
		if reached.Load() != 0 {
			t.Errorf("%s: the server that is not listed was reached", c.part)
		}
		store := open(t, settings(t, hub.host, c.host))
		wantMessage(t, store, get(t, store, request), "x")
		before := reached.Load()
		wantChanged(t, store, request, false)
		if before == 0 || c.part == "/" && reached.Load() != before {
			t.Errorf("%s: the listed server had %d requests, and %d after a check", c.part, before, reached.Load())
		}
	}
	hub.answer("/manifests/", redirect(hub.host))
	wantRefusal(t, open(t, settings(t, hub.host)), request, "redirects more than 10 times")
	hub.answer("/manifests/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 5<<20)) })
	wantRefusal(t, open(t, settings(t, hub.host)), request, "is over 4 MiB")
}

func TestACertificateMustBeTrusted(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	hub.push("app", saying("x"))
	secure := httptest.NewUnstartedServer(hub)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(secure.Close)
	host := secure.Listener.Addr().String()
	config, request := settings(t, host), Request{"guest", host + "/app"}
	wantRefusal(t, open(t, config), request, "--registry-ca-file")
	config.Registries.CAFiles = []string{writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))}
	store := open(t, config)
	wantMessage(t, store, get(t, store, request), "x")
}

func TestAMirrorIsAskedFirst(t *testing.T) {
	t.Parallel()
	hub, mirror := startRegistry(t, false), startRegistry(t, false)
	mirror.push("cache/both", saying("mirrored"))
	config := settings(t, hub.host, mirror.host)
	config.Registries.Mirrors = []registry.Mirror{{Registry: hub.host, Location: mirror.host + "/cache"}}
	store := open(t, config)
	for reference, want := range map[string]string{hub.push("both", saying("own")): "mirrored", hub.push("only", saying("own")): "own"} {
		wantMessage(t, store, get(t, store, Request{"guest", reference}), want)
		wantChanged(t, store, Request{"guest", reference}, false)
	}
	wantRefusal(t, store, Request{"guest", hub.host + "/none"}, mirror.host+" has no such image. The registry "+hub.host+" has no such image.")
	config.Registries.Allowed = []string{hub.host}
	wantRefusal(t, open(t, config), Request{"other", hub.host + "/only"}, "--allow-registry")
}

func TestBadSettingsNameTheirFlag(t *testing.T) {
	auth := func(text string) func(*Config) {
		return func(c *Config) { c.Registries.Auth = []registry.AuthFile{{Path: writeFile(t, text)}} }
	}
	for want, spoil := range map[string]func(*Config){
		"--image-disk":                       func(c *Config) { c.DiskBytes = 0 },
		"--image-archive":                    func(c *Config) { c.Archives = []string{c.Dir + "/none"} },
		"--allow-registry https://a.test":    func(c *Config) { c.Registries.Allowed = []string{"https://a.test"} },
		"--allow-registry a.test:99999":      func(c *Config) { c.Registries.Allowed = []string{"a.test:99999"} },
		"--allow-registry 10.0.0.0/8":        func(c *Config) { c.Registries.Allowed = []string{"10.0.0.0/8"} },
		"--registry-mirror https://a.test":   func(c *Config) { c.Registries.Mirrors = []registry.Mirror{{Location: "https://a.test"}} },
		"--registry-ca-file":                 func(c *Config) { c.Registries.CAFiles = []string{writeFile(t, "text")} },
		"--registry-auth: open":              func(c *Config) { c.Registries.Auth = []registry.AuthFile{{Path: c.Dir + "/none"}} },
		"names only credential helpers":      auth(`{"auths": {"a.test": {}}, "credsStore": "desktop"}`),
		`it has no "auths"`:                  auth(`{"kind": "Secret"}`),
		"is not a Docker config.json: it mu": auth(`{"auths": {"a.test": {"auth": "` + password + `"}}}`),
	} {
		config := settings(t)
		spoil(&config)
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
