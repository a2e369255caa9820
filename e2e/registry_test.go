package e2e

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"fireworks/rig"
)

const (
	registry = "127.0.0.1:5000"
	// lockedRegistry has one user, whose login is alice.
	lockedRegistry = "127.0.0.1:5001"
	testImages     = "../.tools/images"
)

var alice = &authn.Basic{Username: "alice", Password: "open sesame"}

var startRegistries = sync.OnceFunc(func() {
	must(rig.StartRegistry(registry, "", filepath.Dir(dataDir)))
	must(rig.StartRegistry(lockedRegistry, "alice:$2b$04$fireworksfireworksfireajYExIJiNu0FbY2eaM1Ev3GgYdM7Bgy\n", filepath.Dir(dataDir)))
})

var allowRegistries = []string{"--allow-registry", registry, "--allow-registry", lockedRegistry}

func serveImages(t *testing.T, flags ...string) *server {
	startRegistries()
	return serve(t, append(flags, allowRegistries...)...)
}

// builtImage is one that scripts/test-images.sh has made.
func builtImage(built string) v1.Image {
	return must(tarball.ImageFromPath(filepath.Join(testImages, built+".tar"), nil))
}

func builtJar(built string) []byte { return must(os.ReadFile(filepath.Join(testImages, built+".jar"))) }

func push(reference string, image v1.Image) string {
	startRegistries()
	must(0, remote.Write(must(name.ParseReference(reference)), image, remote.WithAuth(alice)))
	return reference
}

var pushedImages = map[string]string{}

// pushed returns the reference to a built image in the open registry.
func pushed(built string) string {
	if pushedImages[built] == "" {
		pushedImages[built] = push(registry+"/"+built+":1", builtImage(built))
	}
	return pushedImages[built]
}

// pushVariant pushes the image static with another configuration.
func pushVariant(reference string, change func(*v1.ConfigFile)) string {
	image := builtImage("static")
	config := must(image.ConfigFile()).DeepCopy()
	change(config)
	return push(reference, must(mutate.ConfigFile(image, config)))
}

func withVariable(entry string) func(*v1.ConfigFile) {
	return func(c *v1.ConfigFile) { c.Config.Env = append(c.Config.Env, entry) }
}

// notNested spares an emulated host the boots of a test whose subject does not depend on the hypervisor.
func notNested(t *testing.T) {
	if rig.Nested() {
		t.Skip("it takes minutes inside the emulated host, where other tests run images and a JVM on the same hypervisor")
	}
}
