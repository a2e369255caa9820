package runtimes

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"fireworks"
	"fireworks/annotator"
	"fireworks/internal/kinds"
)

//go:embed built recipes/*.sh recipes/*.py recipes/*.txt recipes/*.asc clones/*.c clones/*.h clones/*.sh clones/*.tsv
//go:embed node/*.js node/clones/*.js node/jit/*.js node/*.c node/flags python/*.py python/*.txt python/fireworks_launcher/*.py python/fireworks_launcher/*/*.py
var sources embed.FS

const agentPath = "built/agent"

// A layer is one cached build step. Its name ends in a digest of its inputs, so a change to any of them rebuilds it.
type layer struct {
	name   string
	inputs map[string][]byte
}

// A plan is the steps that lead to one kind's image, slowest and most widely shared first.
type plan struct{ debian, runtime, image layer }

// plans holds a function for each kind, so that a process hashes only the kinds that it uses, once.
var plans = func() map[string]func() plan {
	all := map[string]func() plan{}
	for _, kind := range kinds.All {
		all[kind.Name] = sync.OnceValue(func() plan { return newPlan(kind) })
	}
	return all
}()

func newPlan(kind kinds.Kind) plan {
	folder, libraries := "python", pick(sources, "python/requirements.txt", "")
	if kind.Language == kinds.Node {
		folder, libraries = "node", pick(fireworks.NPM, ".", "")
	}
	slug := strings.ReplaceAll(kind.Name, ":", "")
	debian := newLayer("debian", "", pick(sources, "recipes/debian.sh", ""), pick(sources, "recipes/debian-12.asc", ""))
	runtime := newLayer("runtime-"+slug, kind.Version, libraries, pick(sources, "recipes/runtime.sh", ""),
		pick(sources, "recipes/conda_install.py", ""), pick(sources, "recipes/installer.txt", ""))
	image := newLayer("image-"+slug, debian.name+runtime.name,
		pick(sources, "recipes/image.sh", ""), pick(sources, "built", ""),
		pick(sources, "clones", "ours/runtimes/"), pick(sources, folder, "ours/runtimes/"), pick(annotator.Sources, folder, "ours/annotator/"))
	return plan{debian, runtime, image}
}

func newLayer(family, extra string, groups ...map[string][]byte) layer {
	inputs := map[string][]byte{}
	for _, group := range groups {
		maps.Copy(inputs, group)
	}
	digest := sha256.New()
	fmt.Fprintln(digest, checksumsFile, extra)
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		fmt.Fprintln(digest, name, len(inputs[name]))
		digest.Write(inputs[name])
	}
	return layer{fmt.Sprintf("%s-%x", family, digest.Sum(nil)[:8]), inputs}
}

// pick returns the embedded files at or under root, with prefix before their names.
func pick(from embed.FS, root, prefix string) map[string][]byte {
	picked := map[string][]byte{}
	err := fs.WalkDir(from, root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			picked[prefix+path], err = from.ReadFile(path)
		}
		return err
	})
	if err != nil {
		panic(err) // The names are constants, and go:embed has checked them.
	}
	return picked
}
