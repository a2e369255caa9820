package snapshotter

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A caller who overrides an init parameter calls for another snapshot, and so does a binding whose defaults reach a warm-up.
// These bound, for each action and calling namespace, how many are kept, and how many are begun within the window.
const (
	maxVariants   = 8
	variantWindow = 10 * time.Minute
)

var errTooManyVariants = fmt.Errorf("its init parameters, or the defaults for its warm-up, have taken more than %d sets of values within %v", maxVariants, variantWindow)

type family struct{ action, namespace string }

// variants remembers the keys for which activations have lately begun snapshots.
type variants struct {
	mu     sync.Mutex
	recent map[family][]string
}

func (v *variants) allow(spec *Spec, key string) bool {
	f := family{spec.Action, spec.Namespace}
	v.mu.Lock()
	defer v.mu.Unlock()
	if slices.Contains(v.recent[f], key) {
		return true
	} else if len(v.recent[f]) == maxVariants {
		return false
	}
	v.recent[f] = append(v.recent[f], key)
	time.AfterFunc(variantWindow, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.recent[f] = slices.DeleteFunc(v.recent[f], func(other string) bool { return other == key }); len(v.recent[f]) == 0 {
			delete(v.recent, f)
		}
	})
	return true
}

// forget gives an action that has been changed a new allowance.
func (v *variants) forget(action string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for f := range v.recent {
		if f.action == action {
			delete(v.recent, f)
		}
	}
}

// familyBytes is the most that one action and caller may keep at rest, so that they cannot push out all others.
func (s *store) familyBytes() int64 { return s.limitBytes / 4 }

// retireVariants keeps the newest generation of those of a family that were used last.
func (s *store) retireVariants(f family) (err error) {
	roomBytes := s.familyBytes()
	entries := slices.DeleteFunc(s.index.entries(), func(e Entry) bool { return family{e.Action, e.Namespace} != f })
	outdated, kept := outdatedAmong(entries), 0
	for _, entry := range slices.Backward(entries) {
		if outdated(entry) || kept >= maxVariants || roomBytes < s.familyBytes() && entry.DiskBytes > roomBytes {
			err = errors.Join(err, s.retire(entry.Dir))
		} else if roomBytes -= entry.DiskBytes; entry.Traffic == nil {
			kept++
		}
	}
	return errors.Join(err, s.sweep(noBudget))
}
