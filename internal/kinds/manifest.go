package kinds

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Manifest is a cluster's list of kinds, each with the OCI image that runs it.
type Manifest struct {
	// Runtimes goes by language.
	Runtimes map[Language][]Runtime
	// Blackboxes are the images that an action can name, and that are never pulled again.
	Blackboxes []ImageName
}

// A Runtime is one kind of a manifest.
type Runtime struct {
	Kind                 string
	Image                ImageName
	Default, RequireMain bool
}

// An ImageName is a reference to an image. runtimes.json gives it in parts, and a controller's `GET /` as text.
type ImageName string

// UnmarshalJSON takes both forms.
func (n *ImageName) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(n)) == nil {
		return nil
	}
	var parts struct{ Registry, Prefix, Name, Tag string }
	if err := json.Unmarshal(text, &parts); err != nil || parts.Name == "" {
		return fmt.Errorf("the image %.100s has no name", text)
	}
	*n = ImageName(path.Join(parts.Registry, parts.Prefix, parts.Name) + ":" + cmp.Or(parts.Tag, "latest"))
	return nil
}

// ParseManifest reads OpenWhisk's runtimes.json, or a controller's answer to `GET /`.
func ParseManifest(text []byte) (m Manifest, err error) {
	// Windows editors put a byte-order mark in front, and PowerShell saves UTF-16.
	if text, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text); err != nil {
		return m, err
	}
	if err := json.Unmarshal(text, &m); err != nil {
		return m, err
	}
	for _, runtimes := range m.Runtimes {
		for _, runtime := range runtimes {
			if runtime.Kind == "" || runtime.Image == "" {
				return m, fmt.Errorf("the runtime %q needs both a kind and an image", runtime.Kind)
			} else if strings.HasSuffix(runtime.Kind, ":default") {
				return m, fmt.Errorf("the runtime %q needs a version", runtime.Kind)
			}
		}
	}
	if len(m.Runtimes) == 0 {
		return m, errors.New("it lists no runtimes")
	}
	return m, nil
}

// find takes LANGUAGE:default too.
func (m Manifest) find(name string) (Runtime, bool) {
	for language, runtimes := range m.Runtimes {
		for _, runtime := range runtimes {
			if runtime.Kind == name || name == string(language)+":default" && (runtime.Default || len(runtimes) == 1) {
				return runtime, true
			}
		}
	}
	return Runtime{}, false
}

// pulledOnce reports whether the image is one of Blackboxes. No tag means latest.
func (m Manifest) pulledOnce(image string) bool {
	return slices.ContainsFunc(m.Blackboxes, func(listed ImageName) bool {
		return strings.TrimSuffix(string(listed), ":latest") == strings.TrimSuffix(image, ":latest")
	})
}

func languageOf(name string) Language {
	language, _, _ := strings.Cut(name, ":")
	return Language(language)
}

// Stock is what OpenWhisk's own manifest lists besides Node.js and Python.
var Stock = Manifest{
	Runtimes: map[Language][]Runtime{
		"dotnet": {
			{Kind: "dotnet:3.1", Image: "openwhisk/action-dotnet-v3.1:nightly", Default: true, RequireMain: true},
			{Kind: "dotnet:6.0", Image: "openwhisk/action-dotnet-v6.0:nightly", RequireMain: true},
		},
		"go":   {{Kind: "go:1.20", Image: "openwhisk/action-golang-v1.20:nightly", Default: true}},
		Java:   {{Kind: "java:8", Image: "openwhisk/java8action:nightly", Default: true, RequireMain: true}},
		"php":  {{Kind: "php:8.1", Image: "openwhisk/action-php-v8.1:nightly", Default: true}},
		"ruby": {{Kind: "ruby:2.5", Image: "openwhisk/action-ruby-v2.5:nightly", Default: true}},
		"rust": {{Kind: "rust:1.34", Image: "openwhisk/action-rust-v1.34:nightly", Default: true}},
		"swift": {
			{Kind: "swift:5.3", Image: "openwhisk/action-swift-v5.3:nightly", Default: true},
			{Kind: "swift:5.7", Image: "openwhisk/action-swift-v5.7:nightly"},
		},
	},
	Blackboxes: []ImageName{"openwhisk/dockerskeleton:nightly"},
}
