package archive

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"fireworks/oci/internal/fault"
	"fireworks/oci/internal/stream"
)

const (
	maxDocument  = 4 << 20
	maxDocuments = 64 << 20
)

// An Archive is one file. The library's reader is not used, since it knows neither OCI archives nor compressed ones.
type Archive struct {
	path      string
	names     map[string]string // digests of manifests, by full reference
	documents map[string][]byte // all that is JSON, by digest
	layers    map[string]string // paths in the file, by digest, where they are not blobs/sha256/HEX
	links     map[string]string // docker save links a layer that it has written before
}

func digestOf(document []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(document)) }

type contents struct {
	*tar.Reader
	io.Closer
}

func open(ctx context.Context, path string) (*contents, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	head := make([]byte, 4)
	if n, _ := file.ReadAt(head, 0); !stream.IsCompressed(head[:n]) {
		return &contents{tar.NewReader(file), file}, nil // It skips entries by seeking.
	}
	plain, err := stream.Decompress(&stream.Watched{Ctx: ctx, Reader: file})
	if err != nil {
		file.Close()
		return nil, err
	}
	return &contents{tar.NewReader(plain), file}, nil
}

// read learns the names in an archive.
func read(ctx context.Context, file string) (*Archive, error) {
	entries, err := open(ctx, file)
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	a := &Archive{file, map[string]string{}, map[string][]byte{}, map[string]string{}, map[string]string{}}
	byPath := map[string][]byte{}
	for total := 0; total <= maxDocuments; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return a, a.learnNames(byPath)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
		}
		at := path.Clean(header.Name)
		switch {
		case header.Typeflag == tar.TypeSymlink:
			a.links[at] = path.Join(path.Dir(at), header.Linkname)
		case header.Typeflag == tar.TypeLink:
			a.links[at] = path.Clean(header.Linkname)
		case header.Size <= maxDocument:
			text, err := io.ReadAll(entries)
			if err != nil {
				return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
			}
			if json.Valid(text) {
				byPath[at], a.documents[digestOf(text)] = text, text
				total += len(text)
			}
		}
	}
	return nil, fmt.Errorf("its manifests take more than %d MiB", maxDocuments>>20)
}

func (a *Archive) learnNames(byPath map[string][]byte) error {
	// Docker 25 and later write both lists. The second has the digests that registries know.
	if err := a.learnDockerNames(byPath); err != nil {
		return fmt.Errorf("manifest.json: %w", err)
	}
	if err := a.learnOCINames(byPath["index.json"]); err != nil {
		return fmt.Errorf("index.json: %w", err)
	}
	if len(a.names) == 0 {
		return errors.New("it names no image: make it with `docker save NAME:TAG`, or give an OCI archive's image a whole name with a tag")
	}
	return nil
}

// learnDockerNames makes up the manifests that docker save's own format lacks.
func (a *Archive) learnDockerNames(byPath map[string][]byte) error {
	if byPath["manifest.json"] == nil {
		return nil
	}
	var images []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := json.Unmarshal(byPath["manifest.json"], &images); err != nil {
		return err
	}
	for _, image := range images {
		text := byPath[path.Clean(image.Config)]
		var config struct{ RootFS v1.RootFS }
		if json.Unmarshal(text, &config) != nil || len(config.RootFS.DiffIDs) != len(image.Layers) {
			return fmt.Errorf("the configuration %s is missing, or does not match the layers", image.Config)
		}
		digest, err := v1.NewHash(digestOf(text))
		if err != nil {
			return err
		}
		manifest := v1.Manifest{SchemaVersion: 2, Config: v1.Descriptor{MediaType: types.DockerConfigJSON, Digest: digest}}
		for i, diffID := range config.RootFS.DiffIDs {
			manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: types.DockerUncompressedLayer, Digest: diffID})
			a.layers[diffID.String()] = path.Clean(image.Layers[i])
		}
		if text, err = json.Marshal(manifest); err != nil {
			return err
		}
		a.documents[digestOf(text)] = text
		for _, tag := range image.RepoTags {
			if reference, err := name.ParseReference(tag); err == nil {
				a.names[reference.Name()] = digestOf(text)
			}
		}
	}
	return nil
}

func (a *Archive) learnOCINames(text []byte) error {
	if text == nil {
		return nil
	}
	var index v1.IndexManifest
	if err := json.Unmarshal(text, &index); err != nil {
		return err
	}
	for _, image := range index.Manifests {
		for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
			// The second is often a tag alone, which says nothing of the repository.
			given := image.Annotations[key]
			if reference, err := name.ParseReference(given); err == nil && strings.ContainsAny(given, "/:") {
				digest := image.Digest.String()
				a.names[reference.Name()], a.names[reference.Context().Digest(digest).Name()] = digest, digest
			}
		}
	}
	return nil
}

// Manifest returns a manifest or an index.
func (a *Archive) Manifest(_ context.Context, digest string) ([]byte, error) {
	if text := a.documents[digest]; text != nil {
		return text, nil
	}
	return nil, fault.New("The archive that --image-archive has for it lacks the image for linux/amd64.")
}

// Blob returns a layer or a configuration. The caller checks it against its digest.
func (a *Archive) Blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	if text := a.documents[digest.String()]; text != nil {
		return io.NopCloser(strings.NewReader(string(text))), nil
	}
	wanted, ok := a.layers[digest.String()]
	if !ok {
		wanted = path.Join("blobs", digest.Algorithm, digest.Hex)
	}
	if target, ok := a.links[wanted]; ok {
		wanted = target
	}
	entries, err := open(ctx, a.path)
	if err != nil {
		return nil, err
	}
	for {
		header, err := entries.Next()
		if err != nil {
			entries.Close()
			if errors.Is(err, io.EOF) {
				return nil, fault.New("The archive that --image-archive has for it lacks a layer.")
			}
			return nil, fmt.Errorf("read %s: %w", a.path, err)
		}
		if path.Clean(header.Name) == wanted {
			return entries, nil
		}
	}
}
