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
//go:embed java/build.sh java/*.tsv java/src
var sources embed.FS

const agentPath, bridgePath = "built/agent", "built/bridge"

// OCI stands for every kind that runs on an OCI image. What is built for them has no root.
var OCI = kinds.Kind{Name: kinds.Blackbox}

// Kinds are those that have an image of their own.
var Kinds = append(slices.Clone(kinds.All), kinds.PyPy, OCI)

// A layer is one cached build step. Its name ends in a digest of its inputs, so a change to any of them rebuilds it.
type layer struct {
	name   string
	inputs inputs
}

// inputs go by the names that a recipe finds them under. They are read only when needed, so that no copy stays on the heap.
type inputs map[string]func() []byte

// A plan is the steps that lead to one kind's image, slowest and most widely shared first.
type plan struct{ debian, runtime, image layer }

// plans holds a function for each kind, so that a process hashes only the kinds that it uses, once.
var plans = func() map[string]func() plan {
	all := map[string]func() plan{OCI.Name: sync.OnceValue(newOCIPlan), kinds.PyPy.Name: sync.OnceValue(newPyPyPlan)}
	for _, kind := range kinds.All {
		all[kind.Name] = sync.OnceValue(func() plan { return newPlan(kind) })
	}
	return all
}()

func builtAs(kind kinds.Kind) kinds.Kind {
	if kind.Image != "" {
		return OCI
	}
	return kind
}

func planOf(kind kinds.Kind) plan { return plans[builtAs(kind).Name]() }

func debianLayer() layer {
	return newLayer("debian", "", pick(sources, "recipes/debian.sh", ""), pick(sources, "recipes/debian-12.asc", ""))
}

func newPlan(kind kinds.Kind) plan {
	folder, libraries := "python", pick(sources, "python/requirements.txt", "")
	if kind.Language == kinds.Node {
		folder, libraries = "node", pick(fireworks.NPM, ".", "")
	}
	slug, debian := strings.ReplaceAll(kind.Name, ":", ""), debianLayer()
	runtime := newLayer("runtime-"+slug, kind.Version, libraries, pick(sources, "recipes/runtime.sh", ""),
		pick(sources, "recipes/conda_install.py", ""), pick(sources, "recipes/installer.txt", ""))
	image := newLayer("image-"+slug, debian.name+runtime.name,
		pick(sources, "recipes/image.sh", ""), pick(sources, agentPath, ""),
		pick(sources, "clones", "ours/runtimes/"), pick(sources, folder, "ours/runtimes/"), pick(annotator.Sources, folder, "ours/annotator/"))
	return plan{debian, runtime, image}
}

// newPyPyPlan leaves out the annotator, which does nothing there.
func newPyPyPlan() plan {
	slug, debian := strings.ReplaceAll(kinds.PyPy.Name, ":", ""), debianLayer()
	runtime := newLayer("runtime-"+slug, kinds.PyPy.Version, pick(sources, "recipes/pypy.sh", ""),
		pick(sources, "recipes/debian-12.asc", ""), pick(sources, "python/requirements.txt", ""))
	image := newLayer("image-"+slug, debian.name+runtime.name, pick(sources, "recipes/image.sh", ""), pick(sources, agentPath, ""),
		pick(sources, "clones", "ours/runtimes/"), pick(sources, "python", "ours/runtimes/"))
	return plan{debian, runtime, image}
}

func newOCIPlan() plan {
	debian := debianLayer()
	java := newLayer("java-agent", "", pick(sources, "java", ""), pick(sources, "recipes/java.sh", ""),
		pick(sources, "recipes/conda_install.py", ""), pick(sources, "recipes/installer.txt", ""))
	image := newLayer("image-"+OCI.Name, debian.name+java.name, pick(sources, "recipes/kit.sh", ""), pick(sources, agentPath, ""), pick(sources, bridgePath, ""))
	return plan{debian, java, image}
}

func newLayer(family, extra string, groups ...inputs) layer {
	all := inputs{}
	for _, group := range groups {
		maps.Copy(all, group)
	}
	digest := sha256.New()
	fmt.Fprintln(digest, checksumsFile, extra)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		content := all[name]()
		fmt.Fprintln(digest, name, len(content))
		digest.Write(content)
	}
	return layer{fmt.Sprintf("%s-%x", family, digest.Sum(nil)[:8]), all}
}

// pick returns the embedded files at or under root, with prefix before their names. Those that `make build` adds may be missing.
func pick(from embed.FS, root, prefix string) inputs {
	picked := inputs{}
	_ = fs.WalkDir(from, root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			picked[prefix+path] = func() []byte {
				content, _ := from.ReadFile(path) // It has just been listed.
				return content
			}
		}
		return err
	})
	return picked
}
