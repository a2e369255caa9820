package invoker

import (
	"fmt"
	"slices"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
)

const warmupAnnotation = "fireworks-warmup"

// maxWarmup bounds all of a warm-up's inputs together, since each gets a copy of the defaults and one header carries them.
const maxWarmup = wire.MaxHeader / 2

// WarmsUp reports whether an action has a warm-up. The snapshots of others depend on no default but the init parameters.
func WarmsUp(annotations whisk.KeyValues) bool { return annotations.Get(warmupAnnotation) != nil }

// completeWarmup makes each input what main would get from a call with it. It must not look at Params or InitArgs, which
// are an activation's.
func (j *job) completeWarmup() {
	if len(j.spec.Warmup) == 0 || len(j.Defaults) == 0 {
		return
	}
	isInit, bytes := map[string]bool{}, 0
	for _, key := range j.Defaults.InitKeys() {
		isInit[key] = true
	}
	for i, input := range j.spec.Warmup {
		members, _ := whisk.ParseObject(input) // readAnnotations has checked it.
		j.spec.Warmup[i] = slices.DeleteFunc(slices.Concat(j.Defaults, members), func(member whisk.KeyValue) bool { return isInit[member.Key] }).Object()
		// The defaults count even where they are left out, so that the work for each call is bounded too.
		if bytes += len(input) + j.Defaults.Size(); bytes > maxWarmup {
			j.spec.Warmup, j.snapshots = nil, false
			j.whyCold = fmt.Sprintf("the inputs of %s, each with the default parameters, are larger than %d MB in all", warmupAnnotation, maxWarmup>>20)
			return
		}
	}
}
