// Package oci pulls container images, and keeps each as one read-only file system that a guest can mount.
//
// Images are a tenant's input. A namespace gets one only after a registry has given its manifest to that namespace's login.
package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"fireworks/internal/wire"
	"fireworks/oci/archive"
	"fireworks/oci/registry"
	"fireworks/oci/rootfs"
)

// Config is a store's settings.
type Config struct {
	// Dir may be shared by several processes.
	Dir string
	// DiskBytes is the budget for converted images. One image may take half of it.
	DiskBytes int64
	// Progress gets a line at the start and the end of a pull, and every few seconds between. It may be nil.
	Progress io.Writer
	// Evicted is called, outside locks, after this store has removed an image for room or as damaged. It may be nil.
	Evicted func(digest string)

	Registries registry.Config
	// Archives are files, or folders of them. Their images are served to every namespace, before any registry is asked.
	Archives []string
}

// A Request names an image for the namespace that owns an action.
type Request struct{ Namespace, Reference string }

// An Image is what a request stood for at one time.
type Image struct {
	// Digest is that of the manifest for linux/amd64.
	Digest string
	// Entrypoint's slices are shared, and must not be changed.
	Entrypoint wire.Entrypoint

	request Request
	place   string
}

// A Store may be used by many goroutines.
type Store struct {
	config     Config
	disk       *disk
	registries *registry.Client
	archives   *archive.Shelf
	downloads  *semaphore.Weighted

	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	saying  sync.Mutex

	mu      sync.Mutex
	names   map[Request]*binding
	flights map[flightKey]*flight
	tenants map[string]*tenant
}

var errClosed = errors.New("the store of images is closed")

// Open checks the settings and clears what a crash has left. It does not use the network.
func Open(config Config) (*Store, error) {
	if least := int64(2 * rootfs.Alignment); config.DiskBytes < least {
		return nil, fmt.Errorf("--image-disk must be at least %d MiB", least>>20)
	}
	s := &Store{
		config: config, downloads: semaphore.NewWeighted(maxDownloads),
		names: map[Request]*binding{}, flights: map[flightKey]*flight{}, tenants: map[string]*tenant{},
	}
	var err error
	if s.registries, err = registry.New(config.Registries); err != nil {
		return nil, err
	}
	if s.archives, err = archive.NewShelf(config.Archives, s.say); err != nil {
		return nil, err
	}
	if s.disk, err = openDisk(config.Dir, config.DiskBytes); err != nil {
		return nil, fmt.Errorf("open the store of images: %w", err)
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s, nil
}

// Close ends the pulls that are under way, and waits for them.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.ctx.Err() != nil
	s.cancel(errClosed)
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.running.Wait()
	s.registries.Close()
	return s.disk.scratch.Close()
}

func (s *Store) say(format string, args ...any) {
	if s.config.Progress != nil {
		s.saying.Lock()
		defer s.saying.Unlock()
		fmt.Fprintf(s.config.Progress, format+"\n", args...)
	}
}

// Get answers a request that it knows from memory, and pulls the image otherwise. The pull goes on when ctx ends.
func (s *Store) Get(ctx context.Context, request Request) (Image, error) {
	s.mu.Lock()
	known := s.names[request]
	if known != nil && !known.moved {
		s.mu.Unlock()
		s.disk.touch(known.Digest)
		return known.image(), nil
	}
	f := s.join(flightKey{request: request, job: pulling}, func(ctx context.Context, f *flight) (err error) {
		f.binding, err = s.bind(ctx, request, known)
		return err
	})
	s.mu.Unlock()
	if err := f.wait(ctx); err != nil {
		return Image{}, err
	}
	return f.binding.image(), nil
}

// Check reports whether a request now stands for another image than Get last gave. If so, the next Get pulls that one.
func (s *Store) Check(ctx context.Context, request Request) (changed bool, err error) {
	s.mu.Lock()
	f := s.join(flightKey{request: request, job: checking}, func(ctx context.Context, f *flight) (err error) {
		f.changed, err = s.check(ctx, request)
		return err
	})
	s.mu.Unlock()
	if err := f.wait(ctx); err != nil {
		return false, err
	}
	return f.changed, nil
}

// Root returns an image's file, having checked all of it. It pulls the image again if the file is gone or damaged.
// Another pull may evict the file at any time, so the caller links or opens it at once.
func (s *Store) Root(ctx context.Context, image Image) (path string, err error) {
	if image.place == "" {
		return "", errors.New("the image did not come from Get")
	}
	s.mu.Lock()
	f := s.join(flightKey{request: image.request, job: restoring, digest: image.Digest}, func(ctx context.Context, _ *flight) error {
		return s.restore(ctx, image)
	})
	s.mu.Unlock()
	if err := f.wait(ctx); err != nil {
		return "", err
	}
	return s.disk.rootPath(image.Digest), nil
}

// removed forgets the names of images that are gone, and tells the store's owner.
func (s *Store) removed(digests []string) {
	for _, digest := range digests {
		s.mu.Lock()
		for request, known := range s.names {
			if known.Digest == digest {
				delete(s.names, request)
			}
		}
		s.mu.Unlock()
		if s.config.Evicted != nil {
			s.config.Evicted(digest)
		}
	}
}

// How long the parts of a pull may take.
const (
	checkTimeout    = 5 * time.Second  // for each registry or mirror
	manifestTimeout = 30 * time.Second // likewise
	downloadTimeout = time.Hour
)
