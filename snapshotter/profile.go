package snapshotter

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

// Guests are not trusted, so what they can store and how often they can cause a new snapshot is bounded.
const (
	maxEntries        = 256
	maxFunctionBytes  = 200
	maxSignatureBytes = 1024
	maxRemakes        = 4

	maxNames, maxNameBytes, maxAllNameBytes = 8192, 4096, 512 << 10
	maxNameRemakes                          = 3

	maxRemembered = 4096
)

// A profile is what an action's activations have shown: hot functions with their argument types, the names of the
// modules and functions that they have used, and how the compiled code has fared.
type profile struct {
	growing[wire.ProfileEntry]
	Names  growing[string] `json:"names"`
	Record record          `json:"record"`
}

// A growing list only gets longer.
type growing[T comparable] struct {
	Entries []T `json:"entries"`
	// Compiled is how many of the entries a snapshot has been started with, and Remakes how often that has grown.
	Compiled int `json:"compiled"`
	Remakes  int `json:"remakes"`
}

// add appends those that are new and fit, and reports whether any were.
func (g *growing[T]) add(seen []T, fits func(T) bool) bool {
	before, known := len(g.Entries), make(map[T]bool, len(g.Entries))
	for _, entry := range g.Entries {
		known[entry] = true
	}
	for _, entry := range seen {
		if !known[entry] && fits(entry) {
			known[entry], g.Entries = true, append(g.Entries, entry)
		}
	}
	return len(g.Entries) > before
}

// markCompiled counts a remake if some entries are new, and reports whether they are.
func (g *growing[T]) markCompiled() bool {
	grown := len(g.Entries) > g.Compiled
	if grown {
		g.Compiled, g.Remakes = len(g.Entries), g.Remakes+1
	}
	return grown
}

func (p *profile) add(seen rpc.Trace) bool {
	bytes := 0
	for _, name := range p.Names.Entries {
		bytes += len(name)
	}
	namesGrew := p.takesNames() && p.Names.add(seen.Learned, func(name string) bool {
		fits := len(p.Names.Entries) < maxNames && len(name) <= min(maxNameBytes, maxAllNameBytes-bytes)
		if fits {
			bytes += len(name)
		}
		return fits
	})
	judged := p.Record.add(seen.Verdicts)
	return p.Remakes < maxRemakes && p.growing.add(seen.Profile, func(entry wire.ProfileEntry) bool {
		return len(p.Entries) < maxEntries && isShort(entry)
	}) || namesGrew || judged
}

func isShort(entry wire.ProfileEntry) bool {
	return len(entry.Function) <= maxFunctionBytes && len(entry.Signature) <= maxSignatureBytes
}

func (p *profile) takesNames() bool { return p.Names.Remakes < maxNameRemakes }

// isAheadOf reports whether a snapshot lacks some of it.
func (p *profile) isAheadOf(info Info) bool {
	return info.Profiled < len(p.Entries) || info.Learned < len(p.Names.Entries) || len(info.Dropped) < len(p.Record.Dropped.Entries)
}

// prepare is the request that loads the action with all of it.
func (p *profile) prepare(spec *Spec) rpc.Prepare {
	return rpc.Prepare{
		Action: spec.LoadRequest(), Warmup: spec.Warmup, AcceptsSharing: spec.AcceptsSharing, JIT: spec.JIT,
		Profile: p.Entries, Learned: p.Names.Entries, Learn: p.takesNames(), Dropped: p.Record.Dropped.Entries,
	}
}

// profiles keeps one file for each action, code and calling namespace. A profile outlives its snapshots.
type profiles struct {
	dir, scratch string
	mu           sync.Mutex
	// answered has digests of the reports of answers that are stored. Every clone makes one, and should not wait for a file.
	answered map[string]bool
}

func (p *profiles) path(spec *Spec) string {
	return filepath.Join(p.dir, digest(spec.Action)+"."+digest(spec.Code.Digest)+"."+digest(spec.Namespace, spec.Kind, spec.Main))
}

// read gives an empty profile for a file that is missing or damaged, and activations then fill it again.
func (p *profiles) read(spec *Spec) *profile {
	stored := new(profile)
	if text, err := os.ReadFile(p.path(spec)); !spec.JIT || err != nil || json.Unmarshal(text, stored) != nil {
		return new(profile)
	}
	return stored
}

func (p *profiles) write(spec *Spec, stored *profile) error {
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
func (p *profiles) extend(spec *Spec, seen rpc.Trace, isCurrent func(*Spec) bool) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !isCurrent(spec) {
		return false, nil
	}
	if !seen.CallsForChange() && p.isRepeated(digest(p.path(spec), seen.Verdicts)) {
		return false, nil
	}
	stored := p.read(spec)
	if !spec.JIT || !stored.add(seen) {
		return false, nil
	}
	return true, p.write(spec, stored)
}

func (p *profiles) isRepeated(report string) bool {
	if p.answered[report] {
		return true
	}
	if p.answered == nil || len(p.answered) >= maxRemembered {
		p.answered = map[string]bool{}
	}
	p.answered[report] = true
	return false
}

// forCompiling counts a remake if some of the profile is new. All that arrives while one snapshot is being made therefore
// costs one remake.
func (p *profiles) forCompiling(spec *Spec) (*profile, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stored := p.read(spec)
	if hot, named, dropped := stored.markCompiled(), stored.Names.markCompiled(), stored.Record.Dropped.markCompiled(); !hot && !named && !dropped {
		return stored, nil
	}
	return stored, p.write(spec, stored)
}

// forget removes an action's profiles, except those of the code with that digest.
func (p *profiles) forget(action, keptCode string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answered = nil
	names, err := os.ReadDir(p.dir)
	for _, name := range names {
		if rest, ours := strings.CutPrefix(name.Name(), digest(action)+"."); ours && !strings.HasPrefix(rest, digest(keptCode)) {
			err = errors.Join(err, os.Remove(filepath.Join(p.dir, name.Name())))
		}
	}
	return err
}
