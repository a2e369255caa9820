package snapshotter

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"fireworks/internal/wire"
)

// Guests are not trusted, so what they can store and how often they can cause a new snapshot is bounded.
const (
	maxEntries        = 64
	maxFunctionBytes  = 200
	maxSignatureBytes = 400
	maxRemakes        = 4
)

// A profile is the hot functions and argument types that an action's activations have shown. It only grows.
type profile struct {
	Entries []wire.ProfileEntry `json:"entries"`
	// Compiled is how many of the entries a snapshot has been started with, and Remakes how often that has grown.
	Compiled int `json:"compiled"`
	Remakes  int `json:"remakes"`
}

// profiles keeps one file for each action, code and calling namespace. A profile outlives its snapshots.
type profiles struct {
	dir, scratch string
	mu           sync.Mutex
}

func (p *profiles) path(spec *Spec) string {
	return filepath.Join(p.dir, digest(spec.Action)+"."+digest(spec.Code.Digest)+"."+digest(spec.Namespace, spec.Kind, spec.Main))
}

// read gives an empty profile for a file that is missing or damaged, and activations then fill it again.
func (p *profiles) read(spec *Spec) profile {
	var stored profile
	if text, err := os.ReadFile(p.path(spec)); !spec.JIT || err != nil || json.Unmarshal(text, &stored) != nil {
		return profile{}
	}
	return stored
}

func (p *profiles) write(spec *Spec, stored profile) error {
	text, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	temporary := filepath.Join(p.scratch, "profile")
	if err := os.WriteFile(temporary, text, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, p.path(spec))
}

// extend adds what is new, and reports whether anything was. It asks isCurrent under its lock, so that forget removes all.
func (p *profiles) extend(spec *Spec, seen []wire.ProfileEntry, isCurrent func(*Spec) bool) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !isCurrent(spec) {
		return false, nil
	}
	stored := p.read(spec)
	before := len(stored.Entries)
	for _, entry := range seen {
		if spec.JIT && stored.Remakes < maxRemakes && len(stored.Entries) < maxEntries && !slices.Contains(stored.Entries, entry) &&
			len(entry.Function) <= maxFunctionBytes && len(entry.Signature) <= maxSignatureBytes {
			stored.Entries = append(stored.Entries, entry)
		}
	}
	if len(stored.Entries) == before {
		return false, nil
	}
	return true, p.write(spec, stored)
}

// forCompiling returns the entries, and counts a remake if some of them are new. All that arrives while one snapshot
// is being made therefore costs one remake.
func (p *profiles) forCompiling(spec *Spec) ([]wire.ProfileEntry, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stored := p.read(spec)
	if len(stored.Entries) == stored.Compiled {
		return stored.Entries, nil
	}
	stored.Compiled = len(stored.Entries)
	stored.Remakes++
	return stored.Entries, p.write(spec, stored)
}

// forget removes an action's profiles, except those of the code with that digest.
func (p *profiles) forget(action, keptCode string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	names, err := os.ReadDir(p.dir)
	for _, name := range names {
		if rest, ours := strings.CutPrefix(name.Name(), digest(action)+"."); ours && !strings.HasPrefix(rest, digest(keptCode)) {
			err = errors.Join(err, os.Remove(filepath.Join(p.dir, name.Name())))
		}
	}
	return err
}
