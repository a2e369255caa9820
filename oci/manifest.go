package oci

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"fireworks/internal/wire"
	"fireworks/oci/internal/fault"
	"fireworks/oci/internal/stream"
	"fireworks/oci/registry"
)

const (
	platform      = "linux/amd64"
	maxLayers     = 128
	maxNesting    = 3
	maxEntrypoint = 128 << 10
)

// A source is a repository or an archive.
type source interface {
	Manifest(ctx context.Context, tagOrDigest string) ([]byte, error)
	Blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error)
}

// A descriptor has only the fields that are used, so that a list of a million empty ones takes little memory.
type descriptor struct {
	Digest   v1.Hash
	Size     int64
	Platform *struct{ OS, Architecture, Variant string }
}

// A manifest is that of an image for our platform.
type manifest struct {
	named  string // the digest that the reference stands for, which may be an index's
	digest string
	config v1.Hash
	layers []descriptor
}

func digestOf(document []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(document)) }

// readManifest follows indexes down to the image for our platform.
func readManifest(ctx context.Context, from source, tagOrDigest string) (*manifest, error) {
	var named string
	for range maxNesting {
		text, err := from.Manifest(ctx, tagOrDigest)
		if err != nil {
			return nil, err
		}
		if named == "" {
			named = digestOf(text)
		}
		var document struct {
			SchemaVersion     int
			Config            descriptor
			Layers, Manifests []descriptor
		}
		const maxObjects = 10_000
		err = fault.New("The image's manifest is not that of a Docker or OCI image.")
		switch {
		case strings.Count(string(text), ",") > 10*maxObjects || json.Unmarshal(text, &document) != nil:
			return nil, err
		case document.SchemaVersion == 1:
			return nil, fault.New("The image has Docker's retired schema 1, and must be pushed again with a current tool.")
		case len(document.Layers) > maxLayers:
			return nil, fault.New("The image is too large: it has more than %d layers.", maxLayers)
		case len(document.Manifests) > 0:
			if tagOrDigest, err = choose(document.Manifests); err != nil {
				return nil, err
			}
		case document.Config.Digest.Algorithm != "sha256":
			return nil, err
		default:
			return &manifest{named, digestOf(text), document.Config.Digest, document.Layers}, nil
		}
	}
	return nil, fault.New("The image's indexes are nested too deeply.")
}

// choose picks from an index. It prefers the image that any x86-64 processor runs.
func choose(images []descriptor) (digest string, err error) {
	var others []string
	best := 0
	for _, image := range images {
		rank := 1 // An entry that names no platform may be for any.
		if p := image.Platform; p != nil {
			switch given := p.OS + "/" + p.Architecture; {
			case given != platform:
				if rank = 0; given != "unknown/unknown" && !slices.Contains(others, given) && len(others) < 8 {
					others = append(others, given)
				}
			case p.Variant == "" || p.Variant == "v1":
				rank = 3
			default:
				rank = 2
			}
		}
		if rank > best && image.Digest.Algorithm == "sha256" {
			digest, best = image.Digest.String(), rank
		}
	}
	if best == 0 {
		return "", wrongPlatform(strings.Join(others, ", "))
	}
	return digest, nil
}

func wrongPlatform(given string) error {
	return fault.New("The image has the wrong architecture: it is for %s, and actions run on %s.", fault.Quote(given), platform)
}

// readConfig returns how the image starts, and the digests that its layers have when they are not compressed.
func readConfig(ctx context.Context, from source, m *manifest) (start wire.Entrypoint, diffIDs []string, err error) {
	blob, err := from.Blob(ctx, m.config)
	if err != nil {
		return start, nil, err
	}
	defer blob.Close()
	over := fault.New("The image is too large: its configuration is over %d MiB.", registry.MaxDocument>>20)
	text, err := io.ReadAll(&stream.Bounded{Reader: blob, Left: registry.MaxDocument, Over: over})
	if err != nil {
		return start, nil, err
	}
	var file struct {
		OS, Architecture string
		Config           struct {
			Entrypoint, Cmd, Env []string
			User, WorkingDir     string
		}
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	if digestOf(text) != m.config.String() || json.Unmarshal(text, &file) != nil || len(file.RootFS.DiffIDs) != len(m.layers) {
		return start, nil, fault.New("The image's configuration is not that of a container image, or does not match its manifest.")
	}
	if given := file.OS + "/" + file.Architecture; given != platform {
		return start, nil, wrongPlatform(given)
	}
	config := file.Config
	// ENTRYPOINT [""] is how a Dockerfile drops that of its base.
	if slices.Equal(config.Entrypoint, []string{""}) {
		config.Entrypoint = nil
	}
	start = wire.Entrypoint{Argv: slices.Concat(config.Entrypoint, config.Cmd), Env: config.Env, User: config.User, Dir: config.WorkingDir}
	if len(start.Argv) == 0 {
		return start, nil, fault.New("The image has no entry point or command.")
	}
	if encoded, _ := json.Marshal(start); len(encoded) > maxEntrypoint {
		return start, nil, fault.New("The image is too large: its command and environment are over %d KiB.", maxEntrypoint>>10)
	}
	return start, file.RootFS.DiffIDs, nil
}
