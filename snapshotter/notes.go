package snapshotter

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"fireworks/internal/wire"
)

// notesFile is apart from the description, which every restore reads.
const notesFile = "notes.json"

// maxNotes bounds each of the lists that a guest can have stored.
const maxNotes = 100

// boundNotes keeps what it may of a guest's notes, and adds the code that the host has had it leave out.
func boundNotes(notes wire.Notes, dropped []wire.Verdict) (kept wire.Notes) {
	cut := func(text string) string { return fmt.Sprintf("%.*s", maxText, text) }
	bound := func(all []wire.Omission) (some []wire.Omission) {
		for _, one := range all[:min(len(all), maxNotes)] {
			some = append(some, wire.Omission{Name: cut(one.Name), Reason: cut(one.Reason), File: cut(one.File), Line: one.Line})
		}
		return some
	}
	for _, code := range dropped {
		kept.NotCompiled = append(kept.NotCompiled, wire.Omission{
			Name: code.Function + "(" + code.Signature + ")", Reason: "it was compiled, and never answered: " + code.Reason,
		})
	}
	kept.NotCompiled = bound(append(kept.NotCompiled, slices.DeleteFunc(notes.NotCompiled, func(one wire.Omission) bool {
		return slices.ContainsFunc(dropped, func(code wire.Verdict) bool { return code.Function == one.Name })
	})...))
	kept.NotPreloaded = bound(notes.NotPreloaded)
	for _, name := range notes.Preloaded[:min(len(notes.Preloaded), maxNotes)] {
		kept.Preloaded = append(kept.Preloaded, cut(name))
	}
	return kept
}

func writeNotes(dir string, notes wire.Notes) error {
	text, err := json.Marshal(notes)
	if err != nil || string(text) == "{}" {
		return err
	}
	return os.WriteFile(filepath.Join(dir, notesFile), text, 0o600)
}

// Notes are empty for a snapshot that has none, or that has gone.
func (e Entry) Notes() (notes wire.Notes) {
	if text, err := os.ReadFile(filepath.Join(e.Dir, notesFile)); err == nil {
		_ = json.Unmarshal(text, &notes) // Nothing depends on them.
	}
	return notes
}
