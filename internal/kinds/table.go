package kinds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Blackbox is the kind of an action that names its own image.
const Blackbox = "blackbox"

// A Table is every kind that one invoker runs. A name leads to the first of these that has it: the operator's images, the
// aliases, our own kinds and the manifest. The zero Table has our own kinds only.
type Table struct {
	aliases  map[string]string
	images   map[string]string
	manifest func() (Manifest, error)
}

// NewTable takes the operator's aliases and images, each by kind.
func NewTable(aliases, images map[string]string, manifest Manifest) (Table, error) {
	t := Table{aliases: maps.Clone(builtinAliases), images: images}.Following(func() (Manifest, error) { return manifest, nil })
	for name, image := range images {
		if name == Blackbox || name == "sequence" || name == "" || image == "" || strings.HasSuffix(name, ":default") {
			return t, fmt.Errorf("%s=%s: give a kind with its version, and an image, as in nodejs:14=openwhisk/action-nodejs-v14", name, image)
		}
	}
	for from, to := range aliases {
		if _, err := t.target(to); err != nil {
			return t, fmt.Errorf("alias %s=%s: %w", from, to, err)
		}
		t.aliases[from] = to
	}
	return t, nil
}

// Following returns a table that asks for the manifest whenever a name leads to none of the other kinds.
func (t Table) Following(manifest func() (Manifest, error)) Table {
	t.manifest = manifest
	return t
}

func (t Table) listed() (Manifest, error) {
	if t.manifest == nil {
		return Manifest{}, nil
	}
	return t.manifest()
}

// Resolve returns the kind that runs actions which ask for name.
func (t Table) Resolve(name string) (Kind, error) {
	if to, aliased := t.aliases[name]; aliased && t.images[name] == "" {
		name = to
	}
	return t.target(name)
}

// target follows no alias.
func (t Table) target(name string) (Kind, error) {
	// These need nothing of the manifest, which may be slow to come.
	if language := languageOf(name); t.images[name] != "" && (language == Node || language == Python) {
		return Kind{Name: name, Language: language, Image: t.images[name]}, nil
	} else if own, err := Own(name); err == nil {
		return own, nil
	}
	manifest, manifestErr := t.listed()
	runtime, listed := manifest.find(name)
	if listed && runtime.Kind != name {
		return t.target(runtime.Kind)
	}
	if image := t.images[name]; image != "" {
		runtime.Image = ImageName(image)
	} else if !listed {
		return Kind{}, errors.Join(&UnsupportedError{name, t.kinds(manifest)}, manifestErr)
	}
	return Kind{Name: name, Language: languageOf(name), Image: string(runtime.Image), RequiresMain: runtime.RequireMain}, nil
}

// ResolveAction is Resolve for an action, which names its own image if its kind is Blackbox.
func (t Table) ResolveAction(name, image string) (Kind, error) {
	if name != Blackbox {
		return t.Resolve(name)
	}
	if err := CheckImage(image); err != nil {
		return Kind{}, err
	}
	// Without the manifest the image is only checked more often than it need be.
	manifest, _ := t.listed()
	return Kind{Name: Blackbox, Language: Blackbox, Image: image, UsersOwn: !manifest.pulledOnce(image)}, nil
}

// kinds lists ours, and then those that run on images.
func (t Table) kinds(manifest Manifest) []string {
	others := slices.Collect(maps.Keys(t.images))
	for _, runtimes := range manifest.Runtimes {
		for _, runtime := range runtimes {
			others = append(others, runtime.Kind)
		}
	}
	return withSorted(ownNames(), others)
}

// Names lists every name that leads to a kind, the aliases last.
func (t Table) Names() []string {
	manifest, _ := t.listed() // Resolve reports why there is none.
	return withSorted(t.kinds(manifest), slices.Collect(maps.Keys(t.aliases)))
}

func withSorted(names, more []string) []string {
	slices.Sort(more)
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
