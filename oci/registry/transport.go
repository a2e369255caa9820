package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"fireworks/oci/internal/fault"
	"fireworks/oci/internal/stream"
)

const (
	// MaxDocument bounds a manifest, an image's configuration and any other response that is not a layer.
	MaxDocument  = 4 << 20
	maxRedirects = 10
	maxSilence   = time.Minute
)

// isBlob is a key in a request's context. Whoever sets it bounds the response.
type isBlob struct{}

// A carrier sends the library's requests through the guard, and adds the bounds that the library lacks.
type carrier struct{ secure, plain *http.Transport }

func newCarrier(g *guard, caFiles []string) (*carrier, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("read the system's certificates: %w", err)
	}
	for _, path := range caFiles {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--registry-ca-file: %w", err)
		}
		if !roots.AppendCertsFromPEM(withoutBOM(text)) {
			return nil, fmt.Errorf("--registry-ca-file: %s has no certificate in PEM format", path)
		}
	}
	transport := func(plain bool) *http.Transport {
		return &http.Transport{
			DialContext:     func(ctx context.Context, _, endpoint string) (net.Conn, error) { return g.dial(ctx, endpoint, plain) },
			TLSClientConfig: &tls.Config{RootCAs: roots}, TLSHandshakeTimeout: dialTimeout, ForceAttemptHTTP2: true,
			ResponseHeaderTimeout: maxSilence, MaxResponseHeaderBytes: 256 << 10, DisableCompression: true,
			MaxIdleConns: 64, IdleConnTimeout: 90 * time.Second,
		}
	}
	return &carrier{secure: transport(false), plain: transport(true)}, nil
}

func (c *carrier) RoundTrip(request *http.Request) (*http.Response, error) {
	redirects := 0
	for earlier := request.Response; earlier != nil; earlier = earlier.Request.Response {
		if redirects++; redirects > maxRedirects {
			return nil, fault.Registry("The registry redirects more than %d times.", maxRedirects)
		}
	}
	transport := c.plain
	if request.URL.Scheme == "https" {
		transport = c.secure
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	guarded := &body{reader: response.Body, closer: response.Body, cancel: cancel}
	if ctx.Value(isBlob{}) == nil {
		over := fault.New("The image is too large: its manifest, or another answer of its registry, is over %d MiB.", MaxDocument>>20)
		guarded.reader = &stream.Bounded{Reader: response.Body, Left: MaxDocument, Over: over}
	}
	response.Body = guarded
	return response, nil
}

// A body gives up on a server that has stopped sending.
type body struct {
	reader io.Reader
	closer io.Closer
	cancel context.CancelCauseFunc
}

func (b *body) Read(p []byte) (int, error) {
	timer := time.AfterFunc(maxSilence, func() { b.cancel(context.DeadlineExceeded) })
	defer timer.Stop()
	return b.reader.Read(p)
}

func (b *body) Close() error {
	defer b.cancel(nil)
	return b.closer.Close()
}
