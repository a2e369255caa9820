package kinds

import (
	"errors"
	"strings"
	"testing"
)

const runtimesJSON = `{"runtimes": {
	"nodejs": [{"kind": "nodejs:20", "default": true, "image": {"name": "node20"}}, {"kind": "nodejs:14", "image": {"name": "node14"}},
		{"kind": "nodejs:21", "image": {"registry": "r.example:5000/", "prefix": "ow", "name": "node21", "tag": "1"}}],
	"java": [{"kind": "java:8", "image": "ow/java8", "requireMain": true}, {"kind": "java:17", "default": true, "requireMain": true, "image": "ow/java17:2"}],
	"php": [{"kind": "php:8.1", "image": {"prefix": "ow", "name": "php"}}]},
	"blackboxes": [{"prefix": "ow", "name": "skeleton"}]}`

func TestANameLeadsToAnImageThenAnAliasThenOurOwnKindThenTheManifests(t *testing.T) {
	manifest, err := ParseManifest([]byte("\uFEFF" + runtimesJSON))
	if err != nil {
		t.Fatal(err)
	}
	table, err := NewTable(map[string]string{"java:8": "java:17", "nodejs:12": "nodejs:22", "js": "nodejs:default"},
		map[string]string{"nodejs:12": "my/12", "python:3.11": "my/311", "java:17": "my/17", "zig:1": "my/zig"}, manifest)
	if err != nil {
		t.Fatal(err)
	}
	java := Kind{Name: "java:17", Language: Java, Image: "my/17", RequiresMain: true}
	for name, want := range map[string]Kind{
		"nodejs:12":      {Name: "nodejs:12", Language: Node, Image: "my/12"},
		"python:default": {Name: "python:3.11", Language: Python, Image: "my/311"},
		"zig:1":          {Name: "zig:1", Language: "zig", Image: "my/zig"},
		"nodejs:21":      {Name: "nodejs:21", Language: Node, Image: "r.example:5000/ow/node21:1"},
		"php:default":    {Name: "php:8.1", Language: "php", Image: "ow/php:latest"},
		"nodejs:14":      All[0], "nodejs:20": All[1], "js": All[1], "java:8": java, "java:default": java,
	} {
		if got, err := table.Resolve(name); err != nil || got != want {
			t.Errorf("%s leads to %+v, %v", name, got, err)
		}
	}
	for image, usersOwn := range map[string]bool{"ow/skeleton": false, "ow/skeleton:latest": false, "ow/skeleton:2": true} {
		if got, err := table.ResolveAction(Blackbox, image); err != nil || got != (Kind{Name: Blackbox, Language: Blackbox, Image: image, UsersOwn: usersOwn}) {
			t.Errorf("%s leads to %+v, %v", image, got, err)
		}
	}
	if _, err := table.Resolve("go:1.20"); err == nil || !strings.Contains(err.Error(), "'php:8.1', 'zig:1'.") {
		t.Errorf("a kind that is not listed gave %v", err)
	}
}

func TestOnlyKindsOfTheManifestNeedIt(t *testing.T) {
	down, asked := errors.New("down"), false
	table, _ := NewTable(nil, map[string]string{"nodejs:14": "my/14", "java:8": "my/8"}, Stock)
	table = table.Following(func() (Manifest, error) { asked = true; return Manifest{}, down })
	for _, name := range []string{"nodejs:20", "nodejs:14", "python:3", "python:default"} {
		if _, err := table.Resolve(name); err != nil || asked {
			t.Errorf("%s gave %v, and asked for the manifest: %v", name, err, asked)
		}
	}
	for name, want := range map[string]error{"java:8": nil, Blackbox: nil, "php:8.1": down} {
		if _, err := table.ResolveAction(name, "a/b"); !errors.Is(err, want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestABadManifestIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		``: "unexpected end", `{}`: "no runtimes", `{"runtimes": []}`: "cannot unmarshal",
		`{"runtimes": {"go": [{"kind": "go:1"}]}}`:                        "both a kind and an image",
		`{"runtimes": {"go": [{"image": "a"}]}}`:                          "both a kind and an image",
		`{"runtimes": {"go": [{"kind": "go:1", "image": {"tag": "1"}}]}}`: "has no name",
		`{"runtimes": {"go": [{"kind": "go:default", "image": "a"}]}}`:    "needs a version",
	} {
		if _, err := ParseManifest([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestAnImageIsGivenForAKindWithItsVersion(t *testing.T) {
	for name, image := range map[string]string{Blackbox: "a", "sequence": "a", "java:default": "a", "": "a", "java:8": ""} {
		if _, err := NewTable(nil, map[string]string{name: image}, Stock); err == nil {
			t.Errorf("%s=%s was taken", name, image)
		}
	}
}

func TestImageNamesFollowDockersGrammar(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for valid, images := range map[bool][]string{
		true:  {"a", "a/b_c__d--e.f:V1.0-x", "localhost:5000/a", "Reg.example.com/a/b/c", "127.0.0.1:5000/a:1" + digest, "a" + digest},
		false: {"", "A", "Org/a", "a b", "a:", "a:-1", "/a", "a/", "a//b", "a/../b", "a\n", "http://r/a", "a@sha256:ab", "-a", strings.Repeat("a", 2000)},
	} {
		for _, image := range images {
			if err := CheckImage(image); (err == nil) != valid {
				t.Errorf("%q gave %v", image, err)
			}
		}
	}
}
