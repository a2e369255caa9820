package snapshotter

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const failuresDir = "failures"

// keepFailures bounds those of actions that nobody will change or delete, such as the files that `fireworks run` was given.
const keepFailures = 7 * 24 * time.Hour

// failures keeps the last failed load of each action and calling namespace, so that it can be explained after a restart.
// It never decides whether a load is tried again.
type failures struct{ dir, scratch string }

type storedFailure struct {
	Key string `json:"key"`
	Status
}

func (f failures) path(spec *Spec) string {
	return filepath.Join(f.dir, digest(spec.Action)+"."+digest(spec.Namespace))
}

// note takes the outcome of a build that has run to its end.
func (f failures) note(key string, spec *Spec, outcome error) error {
	if _, ofLoad := errors.AsType[*LoadError](outcome); !ofLoad {
		return os.RemoveAll(f.path(spec))
	}
	status := newStatus(spec, Failed, time.Now())
	status.Fail(diagnose(spec, outcome))
	text, err := json.Marshal(storedFailure{key, status})
	if err != nil {
		return err
	}
	temporary := filepath.Join(f.scratch, "failure-"+key)
	if err := os.WriteFile(temporary, text, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, f.path(spec))
}

// readFailure reports false for a file that is missing, damaged or too old.
func readFailure(path string) (stored storedFailure, ok bool) {
	text, err := os.ReadFile(path)
	return stored, err == nil && json.Unmarshal(text, &stored) == nil && stored.Diagnosis != nil && time.Since(stored.Since) < keepFailures
}

func (f failures) all() (statuses []Status) {
	names, _ := os.ReadDir(f.dir)
	for _, name := range names {
		if stored, ok := readFailure(filepath.Join(f.dir, name.Name())); ok {
			statuses = append(statuses, stored.Status)
		}
	}
	return statuses
}

func (f failures) remove(unwanted func(name string) bool) error {
	names, err := os.ReadDir(f.dir)
	for _, name := range names {
		if unwanted(name.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir, name.Name())))
		}
	}
	return err
}

func (f failures) forget(action string) error {
	prefix := digest(action) + "."
	return f.remove(func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// open makes the folder, and clears it of what can no longer be read.
func (f failures) open() error {
	return errors.Join(os.MkdirAll(f.dir, 0o700), f.remove(func(name string) bool {
		_, ok := readFailure(filepath.Join(f.dir, name))
		return !ok
	}))
}

// ListFailures returns the failed loads that are stored under a data folder.
func ListFailures(dataDir string) []Status {
	return failures{dir: filepath.Join(dataDir, failuresDir)}.all()
}
