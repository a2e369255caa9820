package oci

import (
	"context"
	"errors"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"

	"fireworks/internal/wire"
	"fireworks/oci/internal/fault"
	"fireworks/oci/registry"
)

// inArchive is the place of all images from archives. No repository has such a name.
const inArchive = "archive"

// A binding records that a place has given a namespace an image under a name.
type binding struct {
	Request Request
	Place   string
	Named   string // the digest that the name stood for, which may be an index's
	Digest  string

	entrypoint wire.Entrypoint
	moved      bool // guarded by the store's lock
}

func (b *binding) image() Image {
	return Image{Digest: b.Digest, Entrypoint: b.entrypoint, request: b.Request, place: b.Place}
}

func parseRequest(request Request) (name.Reference, error) {
	reference, err := parseReference(request.Reference)
	if err != nil {
		return nil, fault.New("That is not an image's name: %v.", err)
	}
	return reference, nil
}

// recall returns what an earlier process or this one knows of a request, or nil.
func (s *Store) recall(request Request, reference name.Reference) *binding {
	s.mu.Lock()
	known := s.names[request]
	s.mu.Unlock()
	if known != nil {
		return known
	}
	known = s.disk.readName(request)
	if known == nil || !slices.Contains(s.registries.Places(reference.Context()), known.Place) {
		return nil
	}
	return known
}

// remember makes Get answer with b, unless replace is false and it has an answer. It returns the one that holds.
func (s *Store) remember(b *binding, replace bool) *binding {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.names[b.Request]; known != nil && !replace {
		return known
	}
	var siblings []Request
	for request := range s.names {
		if request.Namespace == b.Request.Namespace {
			siblings = append(siblings, request)
		}
	}
	if len(siblings) >= maxNames {
		delete(s.names, siblings[0])
	}
	b.moved = false
	s.names[b.Request] = b
	return b
}

// bind finds out what a request stands for, and has that image on disk. moved is what it stood for until a check, or nil.
func (s *Store) bind(ctx context.Context, request Request, moved *binding) (*binding, error) {
	reference, err := parseRequest(request)
	if err != nil {
		return nil, err
	}
	shelved, digest, err := s.archives.Find(ctx, reference)
	if err != nil {
		return nil, err
	}
	var b *binding
	if shelved != nil {
		if b, err = s.pull(ctx, request, inArchive, shelved, digest); err != nil {
			return nil, err
		}
		return s.remember(b, true), nil
	}
	if moved == nil {
		if b = s.recall(request, reference); b != nil {
			s.disk.touch(b.Digest)
			s.mu.Lock()
			moved = s.names[request] // A check may have come first.
			current := moved == nil || !moved.moved
			s.mu.Unlock()
			if current {
				return s.remember(b, false), nil
			}
		}
	}
	err = s.ask(request, reference, func(place string, from *registry.Repository) (err error) {
		b, err = s.pull(ctx, request, place, from, reference.Identifier())
		return err
	})
	if moved != nil && moved.Place != inArchive && outlivesRegistry(reference, err) {
		s.say("Image %s stays as it was. %v", request.Reference, err)
		return s.remember(moved, true), nil
	}
	if err != nil {
		return nil, err
	}
	if err := s.disk.writeName(b); err != nil {
		return nil, err
	}
	return s.remember(b, true), nil
}

// ask tries a registry's mirrors and then the registry, until one of them serves. If none does, it tells of each.
func (s *Store) ask(request Request, reference name.Reference, try func(place string, from *registry.Repository) error) error {
	var failures string
	for _, place := range s.registries.Places(reference.Context()) {
		from, err := s.registries.Open(request.Namespace, place)
		if err == nil {
			err = try(place, from)
		}
		cause, ok := errors.AsType[*fault.Fault](err)
		if !ok || !cause.OfRegistry {
			return err
		}
		failures += " " + cause.Sentence
	}
	return fault.Registry("%s", failures[1:])
}

func (s *Store) check(ctx context.Context, request Request) (changed bool, err error) {
	reference, err := parseRequest(request)
	if err != nil {
		return false, err
	}
	known := s.recall(request, reference)
	if known == nil {
		return true, nil
	}
	shelved, current, err := s.archives.Find(ctx, reference)
	switch {
	case err != nil:
		return false, err
	case shelved != nil || known.Place == inArchive:
	case isPinned(reference):
		current = known.Named
	default:
		err := s.ask(request, reference, func(_ string, from *registry.Repository) (err error) {
			ctx, cancel := context.WithTimeout(ctx, checkTimeout)
			defer cancel()
			current, err = from.Digest(ctx, reference.Identifier())
			return err
		})
		if outlivesRegistry(reference, err) {
			current = known.Named
		} else if err != nil {
			return false, err
		}
	}
	if current == known.Named {
		return false, nil
	}
	// A pull may have ended meanwhile, with the new image.
	known = s.remember(known, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	known.moved = known.Named != current
	return true, nil
}

// restore sees to it that an image's file is there and whole.
func (s *Store) restore(ctx context.Context, image Image) error {
	whole, removed, err := s.disk.verify(ctx, image.Digest)
	if removed {
		s.say("The stored copy of image %s is damaged, and has been removed.", image.request.Reference)
		s.removed([]string{image.Digest})
	}
	if whole || err != nil {
		return err
	}
	if image.place != inArchive {
		from, err := s.registries.Open(image.request.Namespace, image.place)
		if err != nil {
			return err
		}
		_, err = s.pull(ctx, image.request, image.place, from, image.Digest)
		return s.forgetIf(err, image)
	}
	reference, err := parseRequest(image.request)
	if err != nil {
		return err
	}
	shelved, _, err := s.archives.Find(ctx, reference)
	if err != nil {
		return err
	}
	if shelved != nil {
		if _, err := shelved.Manifest(ctx, image.Digest); err == nil {
			_, err = s.pull(ctx, image.request, inArchive, shelved, image.Digest)
			return err
		}
	}
	return s.forgetIf(fault.New("The archive that it came from has been replaced or removed."), image)
}

// forgetIf makes the next Get start from the name, if the image cannot be had by its digest any more.
func (s *Store) forgetIf(err error, image Image) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.names[image.request]; err != nil && known != nil && known.Digest == image.Digest {
		delete(s.names, image.request)
	}
	return err
}
