package oci

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"fireworks/internal/files"
	"fireworks/oci/internal/fault"
	"fireworks/oci/internal/stream"
	"fireworks/oci/rootfs"
)

// pull gets a manifest from a place, and sees to it that the image is on disk.
func (s *Store) pull(ctx context.Context, request Request, place string, from source, tagOrDigest string) (*binding, error) {
	m, err := s.lookUp(ctx, request, from, tagOrDigest)
	if err != nil {
		return nil, err
	}
	stored, evicted, err := s.have(ctx, request, place, from, m)
	s.removed(evicted)
	if err != nil {
		return nil, err
	}
	s.disk.touch(m.digest)
	return &binding{Request: request, Place: place, Named: m.named, Digest: m.digest, entrypoint: stored.Entrypoint}, nil
}

func (s *Store) lookUp(ctx context.Context, request Request, from source, tagOrDigest string) (*manifest, error) {
	lookups := s.tenant(request.Namespace).lookups
	if err := lookups.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer lookups.Release(1)
	ctx, cancel := context.WithTimeout(ctx, manifestTimeout)
	defer cancel()
	return readManifest(ctx, from, tagOrDigest)
}

// have downloads an image unless it has come from that place before. Anyone can serve a copy of a manifest, so having one
// proves nothing about another place's layers.
func (s *Store) have(ctx context.Context, request Request, place string, from source, m *manifest) (stored *record, evicted []string, err error) {
	reuse := func() (*record, error) {
		if stored := s.disk.readRecord(m.digest); stored == nil || !slices.Contains(stored.Places, place) {
			return nil, nil
		}
		return s.disk.share(ctx, m.digest, place, request.Namespace)
	}
	if stored, err = reuse(); stored != nil || err != nil {
		return stored, nil, err
	}
	// In this order, whoever holds something that other namespaces want is not waiting for its own namespace.
	own := s.tenant(request.Namespace).download
	if err := own.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer own.Release(1)
	// The lock names the place, so that a slow registry cannot hold up the same image from another.
	lock, err := s.disk.lock(ctx, "download "+place+" "+m.digest)
	if err != nil {
		return nil, nil, err
	}
	defer lock.Close()
	if stored, err = reuse(); stored != nil || err != nil {
		return stored, nil, err
	}
	if err := s.downloads.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer s.downloads.Release(1)

	late := fault.New("The image could not be pulled within %.0f minutes.", downloadTimeout.Minutes())
	ctx, cancel := context.WithTimeoutCause(ctx, downloadTimeout, late)
	defer cancel()
	progress := s.report(request.Reference, place, m)
	defer func() { progress.end(stored, err) }()
	stored, evicted, err = s.download(ctx, request.Namespace, place, from, m, progress)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return stored, evicted, err
}

func (s *Store) download(ctx context.Context, namespace, place string, from source, m *manifest, progress *progress) (*record, []string, error) {
	maxBytes := s.config.DiskBytes / 2
	entrypoint, diffIDs, err := readConfig(ctx, from, m)
	if err != nil {
		return nil, nil, err
	}
	if progress.total > maxBytes {
		return nil, nil, fault.TooLarge(maxBytes)
	}
	spool, err := files.Unnamed(s.disk.scratch.Path)
	if err != nil {
		return nil, nil, err
	}
	defer spool.Close()
	tree := rootfs.NewTree(spool, maxBytes)
	// The manifest's sizes may be false.
	received := &stream.Bounded{Left: maxBytes, Over: fault.TooLarge(maxBytes)}
	for i, layer := range m.layers {
		blob, err := from.Blob(ctx, layer.Digest)
		if err != nil {
			return nil, nil, err
		}
		received.Reader = io.TeeReader(blob, progress)
		err = tree.Add(ctx, received, diffIDs[i])
		blob.Close()
		if err != nil {
			return nil, nil, err
		}
	}

	progress.converting.Store(true)
	lock, err := s.disk.lock(ctx, "convert "+m.digest)
	if err != nil {
		return nil, nil, err
	}
	defer lock.Close()
	if stored, err := s.disk.share(ctx, m.digest, place, namespace); stored != nil || err != nil {
		return stored, nil, err
	}
	stored := &record{Digest: m.digest, Entrypoint: entrypoint, Places: []string{place}, Namespaces: []string{namespace}}
	evicted, err := s.disk.add(ctx, stored, tree)
	return stored, evicted, err
}

// A progress tells of one download. It counts what is written to it.
type progress struct {
	total      int64
	received   atomic.Int64
	converting atomic.Bool
	end        func(*record, error)
}

func (p *progress) Write(data []byte) (int, error) {
	p.received.Add(int64(len(data)))
	return len(data), nil
}

func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

func (s *Store) report(reference, place string, m *manifest) *progress {
	p := &progress{}
	for _, layer := range m.layers {
		p.total += min(max(layer.Size, 0), 1<<50)
	}
	if place == inArchive {
		place = "an archive"
	}
	s.say("Pulling image %s from %s.", reference, place)
	began, stop := time.Now(), make(chan struct{})
	go func() {
		ticker := time.NewTicker(3 * time.Second)
		defer ticker.Stop()
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
			switch received := mebibytes(p.received.Load()); {
			case p.converting.Load():
				s.say("Pulling image %s: making its file system.", reference)
			case p.total == 0:
				s.say("Pulling image %s: %d MiB.", reference, received)
			default:
				s.say("Pulling image %s: %d of %d MiB.", reference, received, mebibytes(p.total))
			}
		}
	}()
	p.end = func(stored *record, err error) {
		stop <- struct{}{}
		switch {
		case errors.Is(err, errClosed):
			s.say("Stopped pulling image %s.", reference)
		case err != nil:
			s.say("Could not pull image %s: %v", reference, err)
		case stored != nil:
			s.say("Pulled image %s in %.1f s: %s, %d MiB on disk.", reference, time.Since(began).Seconds(), m.digest, mebibytes(stored.Bytes))
		}
	}
	return p
}
