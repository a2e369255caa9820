package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fireworks/internal/kinds"
	"fireworks/invoker"
	"fireworks/rig"
	"fireworks/runtimes"
	"fireworks/snapshotter"
)

// copyImage makes a cache with a Node.js image that may be damaged, and returns both folders. With its lower layers the
// image can be built again, even here with no network.
func copyImage(t *testing.T, withLowerLayers bool) (cache, image string) {
	if rig.Nested() {
		t.Skip("copying and building images takes minutes inside the emulated host, and neither depends on the hypervisor")
	}
	cache = must(os.MkdirTemp(cacheDir(), "test-"))
	t.Cleanup(func() { check(t, os.RemoveAll(cache)) })
	name, from, to := runtimes.ID(must(kinds.Own(node))), cacheDir()+"/layers/", cache+"/layers/"
	shell("mkdir " + to + "; cp -a " + from + name + " " + to)
	if withLowerLayers {
		shell("cp -al " + from + "debian-* " + from + "runtime-nodejs20-* " + to)
	}
	return cache, to + name
}

// rot changes a byte, and leaves the file's time as it was.
func rot(path string) {
	shell("time=$(stat -c %y " + path + "); printf '\\125' | dd of=" + path + " bs=1 seek=3000001 conv=notrunc; touch -d \"$time\" " + path)
}

func TestADamagedImageIsBuiltAgainAndItsSnapshotsWithIt(t *testing.T) {
	cache, image := copyImage(t, true)
	// On the cache's file system, snapshots link the image's root.
	useDataDir(t, filepath.Join(cache, "data"))
	check(t, os.Remove(image+"/vmlinux"))
	contains(t, "what `image` printed", succeeds(t, "image", node, "--cache-dir", cache).stderr.String(), image+"/vmlinux is missing", "Built the nodejs:20 image")

	s, b := serve(t, "--cache-dir", cache), newBarrier(t)
	d := s.deploy(t, "reader", action{kind: node, code: "async function main(p) { if (p.url) await fetch(p.url); return {found: typeof require(p.name)}; }"}).snapshotted()
	answers := func(when string, start invoker.Start) {
		equal(t, "the start "+when, d.answers(object{"name": "uuid"}, object{"found": "object"}).Start, start)
	}
	running := d.begin(object{"url": b.url(), "name": "uuid"})
	b.await(t, 1)
	shell("dd if=/dev/zero of=" + image + "/root bs=1M count=$(($(stat -c %s " + image + "/root) >> 20)) conv=notrunc")
	status, text := fetchPage(http.DefaultClient, s.url+"/healthz")
	equal(t, "/healthz", []any{status, strings.Contains(text, image+"/root")}, []any{http.StatusServiceUnavailable, true})
	b.open()
	contains(t, "the call that was under way", fmt.Sprintf("%s", d.await(running).Response), "whisk internal error", "The guest image is damaged")
	answers("after the root was overwritten", invoker.Cold)
	contains(t, "the server's log", s.stderr.String(), image+"/root has changed since it was built")
	status, _ = fetchPage(http.DefaultClient, s.url+"/healthz")
	equal(t, "/healthz once it is built again", status, http.StatusOK)
	d.snapshotted()

	rot(image + "/root")
	contains(t, "what `image` printed", succeeds(t, "image", node, "--cache-dir", cache).stderr.String(), image+"/root has changed")
	answers("while the VM and the snapshot still have the root that rotted", invoker.Cold)
	d.snapshotted()

	// On another file system the snapshots would have a copy, which can rot by itself.
	base := slices.MaxFunc(slices.DeleteFunc(snapshotter.List(dataDir), func(e snapshotter.Entry) bool { return e.RootSum == "" }),
		func(a, b snapshotter.Entry) int { return cmp.Compare(a.Generation, b.Generation) })
	shell("cp -a " + image + "/root " + image + "/copy; mv " + image + "/copy " + image + "/root")
	rot(base.Dir + "/root")
	doctor := newCommand(t, "doctor", "--cache-dir", cache, "--boot-timeout", "1ms")
	_ = doctor.Run()
	contains(t, "doctor's report", doctor.stdout.String(), "ok    images", base.Dir+"/root is damaged")
	answers("after the snapshots' copy has rotted", invoker.Cold)
}

func TestADamagedImageThatCannotBeBuiltAgainIsNamed(t *testing.T) {
	cache, image := copyImage(t, false)
	// As in the container image, there are no tools to build with.
	tools := must(os.MkdirTemp("", "tools-"))
	t.Cleanup(func() { check(t, os.RemoveAll(tools)) })
	shell("chmod 755 " + tools + "; for tool in iptables iptables-restore qemu-system-x86_64 prlimit ldd; do ln -s $(command -v $tool) " + tools + "; done")
	c := newCluster(t)
	path := os.Getenv("PATH")
	t.Setenv("PATH", tools)
	m := c.start("damaged", "--cache-dir", cache)
	commands := map[string]*command{}
	for name, args := range map[string][]string{"doctor": nil, "image": {node}, "run": {tempFile(t, "a.js", "function main() {}"), "--data-dir", t.TempDir()}} {
		commands[name] = newCommand(t, append([]string{name, "--cache-dir", cache}, args...)...)
	}
	t.Setenv("PATH", path)
	c.await(m)
	status, _ := m.get("/healthz")
	equal(t, "/healthz at first", status, http.StatusOK)

	rot(image + "/initrd")
	named := image + "/initrd has changed since it was built"
	equal(t, "whether doctor fails", commands["doctor"].Run() != nil, true)
	contains(t, "doctor's report", commands["doctor"].stdout.String(), "FAIL  images", named, "cannot be built again", "skip  action")
	commands["image"].refuses(t, named, "mmdebstrap is missing")
	commands["run"].refuses(t, named)
	status, _ = m.get("/healthz?only=process")
	equal(t, "what the chart's liveness probe gets", status, http.StatusOK)
	for _, route := range []string{"/healthz", "/readyz"} {
		status, text := m.get(route)
		equal(t, route, []any{status, strings.Contains(text, named)}, []any{http.StatusServiceUnavailable, true})
	}
}
