package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func dockerArchive(reference string, image v1.Image) []byte {
	var buffer bytes.Buffer
	check(tarball.Write(must(name.ParseReference(reference)), image, &buffer))
	return buffer.Bytes()
}

func ociArchive(t *testing.T, reference string, index v1.ImageIndex) []byte {
	dir := t.TempDir()
	named := layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": reference})
	check(must(layout.Write(dir, empty.Index)).AppendIndex(index, named))
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	check(archive.AddFS(os.DirFS(dir)))
	check(archive.Close())
	return buffer.Bytes()
}

func gzipped(data []byte) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	must(writer.Write(data))
	check(writer.Close())
	return buffer.Bytes()
}

func TestArchivesServeEveryNamespaceBeforeAnyRegistry(t *testing.T) {
	t.Parallel()
	hub, shelf, progress := startRegistry(t, false), t.TempDir(), new(diary)
	hub.push("a:1", saying("from the registry"))
	at := func(path string) string { return hub.host + "/" + path }
	index := indexOf(imageOf("arm64", v1.Config{}), saying("c"))
	for file, data := range map[string][]byte{
		"a.tar":     dockerArchive(at("a:1"), saying("a")),
		"b.tar.gz":  gzipped(dockerArchive(at("b"), saying("b"))),
		"c.tar":     ociArchive(t, at("c:1"), index),
		"d.tgz":     gzipped(ociArchive(t, at("d:1"), indexOf(saying("d")))),
		"anonymous": ociArchive(t, "latest", indexOf(saying("e"))),
		"README":    []byte("These are our images."),
	} {
		check(os.WriteFile(filepath.Join(shelf, file), data, 0o600))
	}
	config := settings(t, hub.host)
	config.Archives, config.Progress = []string{shelf}, progress
	store := open(t, config)
	for path, want := range map[string]string{"a:1": "a", "b:latest": "b", "b": "b", "c:1": "c", "c@" + must(index.Digest()).String(): "c", "d:1": "d"} {
		for _, namespace := range []string{"one", "two"} {
			request := Request{namespace, at(path)}
			wantMessage(t, store, get(t, store, request), want)
			wantChanged(t, store, request, false)
		}
	}
	if seen := hub.seen(); seen != "" {
		t.Errorf("the registry was asked:\n%s", seen)
	}
	if said := progress.String(); strings.Count(said, "README: it is not a whole tar") != 1 || strings.Count(said, "anonymous: it names no image") != 1 {
		t.Errorf("want one line for each file that is of no use:\n%s", said)
	}

	request, file, next := Request{"one", at("a:1")}, filepath.Join(shelf, "a.tar"), gzipped(dockerArchive(at("a:1"), saying("newer")))
	check(os.WriteFile(file, next[:len(next)/2], 0o600))
	if _, err := store.Check(t.Context(), request); err == nil || !strings.Contains(err.Error(), "--image-archive") {
		t.Errorf("half an archive gave %v", err)
	}
	check(os.WriteFile(file, next, 0o600))
	wantChanged(t, store, request, true)
	wantMessage(t, store, get(t, store, request), "newer")
	check(os.Remove(file))
	wantChanged(t, store, request, true)
	wantMessage(t, store, get(t, store, request), "from the registry")
}
