package registry

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhichAddressesArePublic(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("93.184.0.1"), netip.MustParseAddr("2a00::1")}
	for want, addresses := range map[bool]string{
		true: "93.184.0.2 100.128.0.1 172.32.0.1 2a00::2 ::ffff:93.184.0.2 64:ff9b::93.184.0.2",
		false: `93.184.0.1 ::ffff:93.184.0.1 2a00::1 2a00::1%eth0 0.0.0.0 127.9.9.9 10.1.1.1 100.64.0.1 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1
			224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 fd00::1 fe80::1%eth0 fec0::1 ff02::1`,
	} {
		for _, address := range strings.Fields(addresses) {
			if isPublic(netip.MustParseAddr(address), own) != want {
				t.Errorf("is %s public? want %v", address, want)
			}
		}
	}
	if own := must(ownAddresses()); !slices.Contains(own, netip.MustParseAddr("127.0.0.1")) {
		t.Errorf("this host's addresses are %v", own)
	}
}

func TestWhatAListingOpens(t *testing.T) {
	g := must(New(Config{Allowed: []string{"Registry.test", "[::1]:5000"}})).guard
	for _, c := range []struct {
		endpoint, address string
		plain             bool
		want              string
	}{
		{"registry.test:443", "10.0.0.1", false, ""},
		{"registry.test:80", "127.0.0.1", true, ""},
		{"[::1]:5000", "::1", true, ""},
		{"public.test:443", "93.184.0.2", false, ""},
		{"registry.test:5984", "10.0.0.1", false, "--allow-registry"},
		{"public.test:443", "10.0.0.1", false, "--allow-registry"},
		{"registry.test:80", "10.0.0.1", true, "plain HTTP"},
		{"public.test:80", "93.184.0.2", true, "plain HTTP"},
	} {
		if err := g.judge(c.endpoint, netip.MustParseAddr(c.address), c.plain); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAProxyIsNoWayAroundTheGuard(t *testing.T) {
	asked := make(chan string, 8)
	// It connects to nothing, and echoes.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host + " " + r.Header.Get("Proxy-Authorization")
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		must(io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"))
		_, _ = io.CopyN(conn, conn, 2)
	}))
	defer proxy.Close()
	host := proxy.Listener.Addr().String()
	g := must(New(Config{Allowed: []string{"registry.test"}})).guard
	g.proxy = func(*url.URL) (*url.URL, error) { return url.Parse("http://a:b@" + host) }

	for _, endpoint := range []string{host, strings.Replace(host, "127.0.0.1", "localhost", 1)} {
		if _, err := g.dial(t.Context(), endpoint, false); err == nil || !strings.Contains(err.Error(), "is not public") || len(asked) > 0 {
			t.Fatalf("%s: %v", endpoint, err)
		}
	}
	conn := must(g.dial(t.Context(), "registry.test:443", false))
	defer conn.Close()
	must(io.WriteString(conn, "hi"))
	if echo, request := must(io.ReadAll(conn)), <-asked; string(echo) != "hi" || request != "CONNECT registry.test:443 Basic YTpi" {
		t.Errorf("the proxy got %q, and gave %q", request, echo)
	}
}

func TestTheClosestLoginIsUsed(t *testing.T) {
	file := func(namespace string, keys ...string) AuthFile {
		var logins []string
		for _, key := range keys {
			logins = append(logins, `"`+key+`": {"username": "`+namespace+" "+key+`", "password": "p"}`)
		}
		path := filepath.Join(t.TempDir(), "config.json")
		must(0, os.WriteFile(path, []byte(`{"auths": {`+strings.Join(logins, ",")+`}}`), 0o600))
		return AuthFile{namespace, path}
	}
	files := []AuthFile{file("", "https://index.docker.io/v1/", "a.test", "a.test/team", "*.b.test", "c.test"), file("own", "c.test"), file("other", "d.test")}
	for repository, want := range map[string]string{
		"alpine": " https://index.docker.io/v1/", "a.test/app": " a.test", "a.test/team/app": " a.test/team", "a.test/teams/app": " a.test",
		"eu.b.test/app": " *.b.test", "c.test/app": "own c.test",
		"a.test:5000/app": "", "x.eu.b.test/app": "", "eu.b.test.evil.test/app": "", "d.test/app": "",
	} {
		if got := must(loginFor(files, "own", must(name.NewRepository(repository)))); got.Username != want {
			t.Errorf("%s has the login %q, want %q", repository, got.Username, want)
		}
	}
	must(0, os.Remove(files[1].Path))
	if _, err := loginFor(files, "own", must(name.NewRepository("c.test/app"))); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a file that is gone gave %v", err)
	}
}

func TestAMirrorIsDockerHubsUnlessItNamesARegistry(t *testing.T) {
	client := must(New(Config{Mirrors: []Mirror{{Location: "m.test"}, {"a.test", "m.test/a"}, {"docker.io", "n.test:5000/hub/"}}}))
	for repository, want := range map[string]string{
		"alpine":     "m.test/library/alpine n.test:5000/hub/library/alpine index.docker.io/library/alpine",
		"a.test/app": "m.test/a/app a.test/app",
		"b.test/app": "b.test/app",
	} {
		if got := strings.Join(client.Places(must(name.NewRepository(repository))), " "); got != want {
			t.Errorf("%s is looked for at %s", repository, got)
		}
	}
}
