package oci

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheNamespaceThatHoldsTheMostLosesItsLeastRecentlyUsed(t *testing.T) {
	t.Parallel()
	hub, evicted := startRegistry(t, false), new(diary)
	config := settings(t, hub.host)
	config.DiskBytes, config.Evicted = 8<<20, evicted.note // four small images
	store := open(t, config)
	use := func(namespace, text string) Image { return get(t, store, Request{namespace, hub.host + "/" + text}) }
	for _, text := range []string{"oldest", "a", "b", "c", "d"} {
		hub.push(text, saying(text))
	}
	use("modest", "oldest")
	a, b, c := use("greedy", "a"), use("greedy", "b"), use("greedy", "c")
	use("greedy", "a")
	use("modest", "d")
	if got := evicted.String(); got != b.Digest+"\n" {
		t.Fatalf("evicted %q, want only b", got)
	}
	// Root gets it back by its digest, though the tag has moved on.
	hub.push("b", saying("another"))
	wantMessage(t, store, b, "b")
	if got := evicted.String(); got != b.Digest+"\n"+c.Digest+"\n" {
		t.Fatalf("evicted %q, want b and c", got)
	}
	hub.seen()
	wantMessage(t, store, a, "a")
	if held := must(filepath.Glob(config.Dir + "/images/*")); len(held) != 4 || hub.seen() != "" {
		t.Errorf("want a among four images: %v", held)
	}
}

func TestARestartKeepsImagesAndClearsWhatACrashLeft(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	config, request := settings(t, hub.host), Request{"guest", hub.push("app", saying("kept"))}
	store := open(t, config)
	before := get(t, store, request)
	check(store.Close())
	abandoned := filepath.Join(config.Dir, "scratch", "1234")
	check(os.MkdirAll(abandoned+"/half", 0o700))
	hub.seen()
	store = open(t, config)
	after := get(t, store, request)
	wantMessage(t, store, after, "kept")
	if seen := hub.seen(); seen != "" || fmt.Sprint(before) != fmt.Sprint(after) {
		t.Errorf("%v became %v, with these requests:\n%s", before, after, seen)
	}
	if _, err := os.Stat(abandoned); !os.IsNotExist(err) {
		t.Errorf("the crash's folder: %v", err)
	}
}

func TestDamageIsMendedByAPull(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	request := Request{"guest", hub.push("app", saying("precious"))}
	edit := func(file, from, to string) func(string) {
		return func(folder string) {
			path := filepath.Join(folder, file)
			text := strings.Replace(string(must(os.ReadFile(path))), from, to, 1)
			check(os.Remove(path))
			check(os.WriteFile(path, []byte(text), 0o444))
		}
	}
	for name, damage := range map[string]func(folder string){
		"contents": edit(rootFile, "precious", "previous"),
		"command":  edit(recordFile, "/server", "/serves"),
		"no file":  func(folder string) { check(os.Remove(filepath.Join(folder, rootFile))) },
	} {
		config, evicted := settings(t, hub.host), new(diary)
		config.Evicted = evicted.note
		first := open(t, config)
		damage(filepath.Dir(must(first.Root(t.Context(), get(t, first, request)))))
		store := open(t, config)
		image := get(t, store, request)
		wantMessage(t, store, image, "precious")
		if image.Entrypoint.Argv[0] != "/server" || evicted.String() != image.Digest+"\n" {
			t.Errorf("%s: got %v, and evicted %q", name, image.Entrypoint, evicted)
		}
	}
}

func TestAnImageThatCannotBeHadAgainIsLookedUpByName(t *testing.T) {
	t.Parallel()
	hub := startRegistry(t, false)
	store, request := open(t, settings(t, hub.host)), Request{"guest", hub.push("app:1", saying("old"))}
	old := get(t, store, request)
	check(os.RemoveAll(filepath.Dir(must(store.Root(t.Context(), old))))) // as another process evicts it
	hub.push("app:1", saying("new"))
	hub.answer(old.Digest, status(http.StatusNotFound))
	_, err := store.Root(t.Context(), old)
	wantPullError(t, err, request.Reference, "no such image")
	wantMessage(t, store, get(t, store, request), "new")
}

func TestNamingAnImageThatOthersUseDoesNotEndangerIt(t *testing.T) {
	shared, own := &record{Bytes: 2, Namespaces: []string{"", "greedy"}}, &record{Bytes: 10, Namespaces: []string{"greedy"}}
	if chosen := victim([]*record{shared, own}, own); chosen != 1 {
		t.Errorf("image %d is to go", chosen)
	}
}
