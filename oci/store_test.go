package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"fireworks/internal/wire"
)

func TestCallersShareOnePullAndThenNeedNoNetwork(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	pushed := imageOf("amd64", v1.Config{
		Entrypoint: []string{"/bin/proxy"}, Cmd: []string{"-v"}, Env: []string{"A=b"}, User: "7:8", WorkingDir: "/srv",
	}, layerWith("message", "hello"))
	request := Request{"guest", hub.push("app:1", pushed)}
	config, progress := settings(t, hub.host), new(diary)
	config.Progress = progress
	// Two stores on one folder are as two processes.
	stores := []*Store{open(t, config), open(t, config)}
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() { must(stores[i%2].Get(t.Context(), request)) })
	}
	callers.Wait()
	if seen := hub.seen(); strings.Count(seen, "/blobs/") != 2 {
		t.Errorf("want one request for the configuration and one for the layer:\n%s", seen)
	}
	if said := progress.String(); strings.Count(said, " from ") != 1 || strings.Count(said, "Pulled image") != 1 {
		t.Errorf("progress:\n%s", said)
	}
	image := get(t, stores[0], request)
	want := wire.Entrypoint{Argv: []string{"/bin/proxy", "-v"}, Env: []string{"A=b"}, User: "7:8", Dir: "/srv"}
	if image.Digest != digest(pushed) || !reflect.DeepEqual(image.Entrypoint, want) {
		t.Errorf("got %+v", image)
	}
	wantMessage(t, stores[0], image, "hello")
	if info := must(os.Stat(must(stores[0].Root(t.Context(), image)))); info.Mode() != 0o444 || info.Size() != 2<<20 {
		t.Errorf("the file has mode %v and %d bytes", info.Mode(), info.Size())
	}
	if seen := hub.seen(); seen != "" {
		t.Errorf("a known image took requests:\n%s", seen)
	}
}

func indexOf(images ...v1.Image) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: must(image.ConfigFile()).Platform()}})
	}
	return index
}

func TestAnIndexGivesItsImageForAMD64WithLayersOfAnyCompression(t *testing.T) {
	t.Parallel()
	hub, command := startRegistry(t, false), v1.Config{Cmd: []string{"x"}}
	plain := must(io.ReadAll(must(layerWith("plain", "p").Uncompressed())))
	ours := mutate.ConfigMediaType(mutate.MediaType(imageOf("amd64", command,
		layerWith("message", "old", tarball.WithMediaType(types.OCILayer)),
		static.NewLayer(plain, types.OCIUncompressedLayer),
		layerWith("message", "new", tarball.WithCompression(compression.ZStd), tarball.WithMediaType(types.OCILayerZStd)),
	), types.OCIManifestSchema1), types.OCIConfigJSON)
	store := open(t, settings(t, hub.host))
	request := Request{"guest", hub.push("multi", indexOf(imageOf("arm64", command, layerWith("message", "arm")), ours))}
	image := get(t, store, request)
	if image.Digest != digest(ours) {
		t.Errorf("got %s", image.Digest)
	}
	wantMessage(t, store, image, "new")
	wantChanged(t, store, request, false)
}

func TestEachFailureHasItsOwnSentence(t *testing.T) {
	t.Parallel()
	hub, command := startRegistry(t, false), v1.Config{Cmd: []string{"x"}}
	arm := imageOf("arm64", command, layerWith("a", "a"))
	broken := serve(t, status(http.StatusTeapot))
	cut := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	config := settings(t, hub.host, broken, cut)
	config.DiskBytes = 8 << 20
	store := open(t, config)
	var many []v1.Layer
	for range maxLayers + 1 {
		many = append(many, layerWith("a", "a"))
	}
	for reference, cause := range map[string]string{
		hub.host + "/missing":           "has no such image",
		hub.push("arm", arm):            `it is for "linux/arm64", and actions run on linux/amd64`,
		hub.push("index", indexOf(arm)): `it is for "linux/arm64", and actions run on linux/amd64`,
		hub.push("idle", imageOf("amd64", v1.Config{}, layerWith("a", "a"))):                         "no entry point or command",
		hub.push("large", saying(strings.Repeat("0", 5<<20))):                                        "may take 4 MiB, which is half of --image-disk",
		hub.push("full", saying(strings.Repeat("0", 4<<20-9000))):                                    "may take 4 MiB, which is half of --image-disk",
		hub.push("deep", imageOf("amd64", command, many...)):                                         "more than 128 layers",
		hub.push("junk", imageOf("amd64", command, static.NewLayer([]byte("junk"), types.OCILayer))): "not a whole tar archive",
		hub.push("wordy", imageOf("amd64", v1.Config{Cmd: []string{strings.Repeat("x", 5<<20)}})):    "configuration is over 4 MiB",
		broken + "/app":     "HTTP status 418",
		cut + "/app":        "cannot be reached",
		hub.direct + "/arm": "only if --allow-registry lists it",
		hub.host + "/../x":  "not an image's name",
	} {
		wantRefusal(t, store, Request{"guest", reference}, cause)
	}
	for _, pattern := range []string{"images/*", "scratch/*/*"} {
		if left := must(filepath.Glob(filepath.Join(config.Dir, pattern))); left != nil {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestAMovedTagIsNoticedWithOneRequest(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	store := open(t, settings(t, hub.host))
	request := Request{"guest", hub.push("app", saying("one"))}
	pinned := Request{"guest", request.Reference + "@" + digest(saying("one"))}
	wantChanged(t, store, request, true)
	get(t, store, request)
	get(t, store, pinned)
	hub.seen()
	wantChanged(t, store, request, false)
	wantChanged(t, store, pinned, false)
	if seen := hub.seen(); seen != "HEAD /v2/app/manifests/latest" {
		t.Errorf("the checks took:\n%s", seen)
	}
	hub.push("app", saying("two"))
	wantMessage(t, store, get(t, store, request), "one")
	wantChanged(t, store, request, true)
	wantMessage(t, store, get(t, store, request), "two")
	wantChanged(t, store, request, false)
	wantMessage(t, store, get(t, store, pinned), "one")

	// A registry that works and has an image that cannot run is not covered up by the old one.
	tagged := Request{"guest", hub.push("app:1", saying("one"))}
	get(t, store, tagged)
	hub.push("app:1", imageOf("arm64", v1.Config{}))
	wantChanged(t, store, tagged, true)
	wantRefusal(t, store, tagged, "wrong architecture")
}

func TestOnlyLatestNeedsItsRegistryEvenAfterARestart(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	config := settings(t, hub.host)
	store := open(t, config)
	latest, tagged := Request{"guest", hub.push("app", saying("one"))}, Request{"guest", hub.push("app:1", saying("one"))}
	moving := Request{"guest", hub.push("app:2", saying("one"))}
	for _, request := range []Request{latest, tagged, moving} {
		get(t, store, request)
	}
	hub.push("app:2", saying("two"))
	wantChanged(t, store, moving, true)
	hub.answer("/", status(http.StatusTeapot))
	wantMessage(t, store, get(t, store, moving), "one")
	for range 2 {
		_, err := store.Check(t.Context(), latest)
		wantPullError(t, err, latest.Reference, "HTTP status 418")
		wantChanged(t, store, tagged, false)
		wantMessage(t, store, get(t, store, tagged), "one")
		wantRefusal(t, store, Request{"other", tagged.Reference}, "HTTP status 418")
		check(store.Close())
		store = open(t, config)
	}
}

// stall holds requests for layers under a path until release is called. It tells when the first has come.
func stall(hub *server, part string) (arrived <-chan struct{}, release func()) {
	came, released := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(came) })
	hub.answer(part, func(w http.ResponseWriter, r *http.Request) {
		announce()
		select {
		case <-released:
			hub.handler.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	return came, func() { close(released) }
}

func TestAPullOutlivesItsCallerAndHoldsUpNoOtherNamespace(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	store := open(t, settings(t, hub.host))
	arrived, release := stall(hub, "/slow/blobs/")
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	var slow []Request
	for i := range maxDownloads + 1 {
		slow = append(slow, Request{"greedy", hub.push(fmt.Sprint("slow:", i), saying(fmt.Sprint(i)))})
		_, err := store.Get(gone, slow[i])
		wantPullError(t, err, slow[i].Reference, "still being pulled")
		<-arrived
	}
	// This is the very image that the stalled download is of.
	wantMessage(t, store, get(t, store, Request{"modest", hub.push("quick", saying("0"))}), "0")
	release()
	for i, request := range slow {
		wantMessage(t, store, get(t, store, request), fmt.Sprint(i))
	}
	if seen := hub.seen(); strings.Count(seen, "GET /v2/slow/manifests/") != len(slow) {
		t.Errorf("a pull was begun again:\n%s", seen)
	}
}

func TestCloseEndsAPull(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	config := settings(t, hub.host)
	store := open(t, config)
	arrived, _ := stall(hub, "/blobs/")
	go func() { <-arrived; check(store.Close()) }()
	if _, err := store.Get(t.Context(), Request{"guest", hub.push("app", saying("x"))}); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}

func TestReferences(t *testing.T) {
	pin := "@sha256:" + strings.Repeat("a", 64)
	for _, good := range []string{"alpine", "r", "openwhisk/java8action:nightly", "localhost:5000/a/b_c.d:V1", "[::1]:5000/a", "a/b:1" + pin} {
		if _, err := parseReference(good); err != nil {
			t.Error(err)
		}
	}
	for _, bad := range []string{"", "Alpine", "a b", "https://example.com/a", "example.com/../a", "a:", "a@sha256:1", "a\n", "u:p@example.com/a"} {
		if _, err := parseReference(bad); err == nil {
			t.Errorf("%q passed", bad)
		}
	}
}
