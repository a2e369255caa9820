package invoker

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	netsetup "fireworks/netns-setup"
	"fireworks/snapshotter"
)

// CheckAnnotations refuses values of our annotations that have no meaning, so that a front end can do so at deploy time.
// It returns what runs an action of that kind with these annotations.
func CheckAnnotations(kind kinds.Kind, annotations whisk.KeyValues, maxCPUs int) (kinds.Kind, error) {
	j := job{Request: Request{Action: &whisk.Action{Annotations: annotations}}, spec: &snapshotter.Spec{Kind: kind}}
	err := j.readAnnotations(maxCPUs)
	return j.spec.Kind, err
}

func (j *job) readAnnotations(maxCPUs int) (err error) {
	annotations := j.Action.Annotations
	for name, setting := range map[string]*bool{
		"fireworks-jit": &j.spec.JIT, "fireworks-reuse": &j.reuse, "fireworks-snapshot": &j.snapshots,
	} {
		switch value := annotations.Get(name); word(value) {
		case "", "true":
			*setting = true
		case "false":
		default:
			return fmt.Errorf("the annotation %s must be true or false, not %.50s", name, value)
		}
	}
	j.spec.AcceptsSharing = word(annotations.Get("fireworks-snapshot")) == "true"
	if j.spec.CPUs, err = readCPUs(annotations.Get("fireworks-cpus"), maxCPUs); err != nil {
		return err
	}
	if j.spec.Kind, err = readInterpreter(annotations.Get("fireworks-interpreter"), j.spec.Kind); err != nil {
		return err
	}
	if j.spec.Egress, err = netsetup.ParseHostList(annotations.Get("fireworks-egress")); err != nil {
		return err
	} else if j.spec.Egress != nil && j.spec.Kind.Name == "sequence" {
		return errors.New("the annotation fireworks-egress does not hold for a sequence's steps, so put it on each of them")
	}
	warmup := annotations.Get(warmupAnnotation)
	if j.spec.Traffic = word(warmup) == "traffic"; j.spec.Traffic && !j.reuse {
		return errors.New("the annotation fireworks-warmup traffic gives each VM what earlier calls have left, so it does not go with fireworks-reuse false")
	} else if j.spec.Traffic && !j.snapshots {
		return errors.New("the annotation fireworks-warmup traffic asks for a snapshot, so it does not go with fireworks-snapshot false")
	} else if j.spec.Traffic || warmup == nil {
		return nil
	}
	if json.Unmarshal(warmup, &j.spec.Warmup) != nil {
		j.spec.Warmup = []json.RawMessage{warmup}
	}
	for _, input := range j.spec.Warmup {
		if _, err := whisk.ParseObject(input); err != nil {
			return fmt.Errorf("the annotation fireworks-warmup must be a parameter object, a list of them or the word traffic, not %.50s", warmup)
		}
	}
	return nil
}

// word is a value without its quotes, since manifests and shells often make a string of it. It is empty for null.
func word(value json.RawMessage) string {
	if text := strings.ToLower(strings.Trim(string(value), `"`)); text != "null" {
		return text
	}
	return ""
}

// readInterpreter returns the kind that runs the action in the place of the one that it names.
func readInterpreter(value json.RawMessage, kind kinds.Kind) (kinds.Kind, error) {
	switch interpreter := word(value); {
	case interpreter == "":
	case interpreter != "cpython" && interpreter != "pypy":
		return kind, fmt.Errorf("the annotation fireworks-interpreter must be cpython or pypy, not %.50s", value)
	case kind.Language != kinds.Python:
		return kind, fmt.Errorf("the annotation fireworks-interpreter is for Python actions, and this one's kind is %s", kind.Name)
	case interpreter == "pypy" && kind.Image != "":
		return kind, fmt.Errorf("the annotation fireworks-interpreter pypy does not go with %s, which runs on the image %s here", kind.Name, kind.Image)
	case interpreter == "pypy":
		return kinds.PyPy, nil
	}
	return kind, nil
}

func readCPUs(value json.RawMessage, most int) (int, error) {
	if word(value) == "" {
		return 1, nil
	}
	cpus, err := strconv.Atoi(word(value))
	if most = max(most, 1); err != nil || cpus < 1 || cpus > most {
		return 0, fmt.Errorf("the annotation fireworks-cpus must be a whole number from 1 to %d, which is the operator's --max-action-cpus, not %.50s", most, value)
	}
	return cpus, nil
}
