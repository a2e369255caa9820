// Package registry owns the way to registries: which addresses may be reached, logins, mirrors, and what a failure means.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/net/http/httpproxy"

	"fireworks/oci/internal/fault"
)

// A Mirror is asked before Registry, which is Docker Hub if it is empty. Location is HOST[:PORT][/PREFIX].
type Mirror struct{ Registry, Location string }

// Config is what an operator has said of registries.
type Config struct {
	Auth    []AuthFile
	Mirrors []Mirror
	CAFiles []string
	Allowed []string // HOST[:PORT]
}

// A Client keeps connections, and each namespace's tokens.
type Client struct {
	config  Config
	guard   *guard
	carrier *carrier

	mu       sync.Mutex
	sessions map[session]*Repository
}

type session struct {
	namespace, repository string
	login                 authn.AuthConfig
}

const (
	maxSessions = 256
	// A registry may change how it wants to be logged in to, which the library asks only once.
	maxSessionAge = 10 * time.Minute
)

// New checks the settings, without using the network.
func New(config Config) (*Client, error) {
	g := &guard{listed: map[string]bool{}, proxy: httpproxy.FromEnvironment().ProxyFunc()}
	for _, text := range config.Allowed {
		all, err := endpoints(text)
		if err != nil {
			return nil, fmt.Errorf("--allow-registry %s: %w", text, err)
		}
		for _, endpoint := range all {
			g.listed[endpoint] = true
		}
	}
	for _, mirror := range config.Mirrors {
		if err := mirror.check(); err != nil {
			return nil, fmt.Errorf("--registry-mirror %s: %w", strings.TrimPrefix(mirror.Registry+"="+mirror.Location, "="), err)
		}
	}
	for _, file := range config.Auth {
		if _, err := file.read(); err != nil {
			return nil, err
		}
	}
	carrier, err := newCarrier(g, config.CAFiles)
	if err != nil {
		return nil, err
	}
	return &Client{config: config, guard: g, carrier: carrier, sessions: map[session]*Repository{}}, nil
}

func (m Mirror) check() error {
	host, prefix, _ := strings.Cut(m.Location, "/")
	_, _, ofMirror := parseHost(host)
	_, _, ofRegistry := parseHost(cmp.Or(m.Registry, name.DefaultRegistry))
	_, ofPrefix := name.NewRepository("example.com/" + prefix + "/image")
	if errors.Join(ofMirror, ofRegistry, ofPrefix) != nil || strings.Contains(m.Location, "//") {
		return errors.New("give [REGISTRY=]HOST[:PORT][/PREFIX], with no scheme")
	}
	return nil
}

// Close closes idle connections.
func (c *Client) Close() {
	c.carrier.secure.CloseIdleConnections()
	c.carrier.plain.CloseIdleConnections()
}

// Places returns where to look for a repository, each as HOST/PATH: its registry's mirrors, and last the registry.
func (c *Client) Places(repository name.Repository) (places []string) {
	for _, mirror := range c.config.Mirrors {
		if canonical(cmp.Or(mirror.Registry, name.DefaultRegistry)) == canonical(repository.RegistryStr()) {
			places = append(places, strings.TrimSuffix(mirror.Location, "/")+"/"+repository.RepositoryStr())
		}
	}
	return append(places, repository.Name())
}

// A Repository is one place, as one namespace may see it. All errors of its methods are faults.
type Repository struct {
	session
	client *Client
	name   name.Repository
	puller *remote.Puller
	opened time.Time
}

// Open returns one of Places, without using the network.
func (c *Client) Open(namespace, place string) (*Repository, error) {
	host, path, _ := strings.Cut(place, "/")
	all, err := endpoints(host)
	if err != nil {
		return nil, fault.New("The registry's name is not valid.")
	}
	var options []name.Option
	if slices.ContainsFunc(all, c.guard.lists) {
		// The library then tries HTTP after HTTPS, and the guard lets that through only to loopback.
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil {
		return nil, fault.New("The registry's name is not valid.")
	}
	repository := registry.Repo(path)
	login, err := loginFor(c.config.Auth, namespace, repository)
	if err != nil {
		return nil, err
	}
	key := session{namespace, place, login}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.sessions[key]; known != nil && time.Since(known.opened) < maxSessionAge {
		return known, nil
	}
	auth := authn.Anonymous
	if login != (authn.AuthConfig{}) {
		auth = authn.FromConfig(login)
	}
	puller, err := remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(c.carrier), remote.WithUserAgent("fireworks"),
		remote.WithRetryBackoff(remote.Backoff{Duration: 100 * time.Millisecond, Factor: 4, Jitter: 0.1, Steps: 3}))
	if err != nil {
		return nil, err
	}
	if len(c.sessions) >= maxSessions {
		clear(c.sessions)
	}
	c.sessions[key] = &Repository{key, c, repository, puller, time.Now()}
	return c.sessions[key], nil
}

func (c *Client) forget(r *Repository) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions[r.session] == r {
		delete(c.sessions, r.session)
	}
}

func (r *Repository) reference(tagOrDigest string) name.Reference {
	if strings.Contains(tagOrDigest, ":") {
		return r.name.Digest(tagOrDigest)
	}
	return r.name.Tag(tagOrDigest)
}

// Manifest returns a manifest or an index. The library checks it against a digest.
func (r *Repository) Manifest(ctx context.Context, tagOrDigest string) ([]byte, error) {
	found, err := r.puller.Get(ctx, r.reference(tagOrDigest))
	if err != nil {
		return nil, r.explain(err)
	}
	return found.Manifest, nil
}

// Digest says what a tag stands for now.
func (r *Repository) Digest(ctx context.Context, tag string) (string, error) {
	head, err := r.puller.Head(ctx, r.reference(tag))
	if err == nil {
		return head.Digest.String(), nil
	}
	if has[*fault.Fault](err) || ctx.Err() != nil {
		return "", r.explain(err)
	}
	// Not every registry answers HEAD with a digest.
	found, err := r.puller.Get(ctx, r.reference(tag))
	if err != nil {
		return "", r.explain(err)
	}
	return found.Digest.String(), nil
}

// Blob returns a stream that fails at its end if it does not match the digest. The caller bounds its length.
// It always asks the repository, whatever other URLs or inline data a manifest offers: that proves who has the blob.
func (r *Repository) Blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(context.WithValue(ctx, isBlob{}, true), r.name.Digest(digest.String()))
	if err != nil {
		return nil, r.explain(err)
	}
	stream, err := layer.Compressed()
	if err != nil {
		return nil, r.explain(err)
	}
	return &blob{stream, r}, nil
}

type blob struct {
	io.ReadCloser
	from *Repository
}

func (b *blob) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.from.explain(err)
	}
	return n, err
}
