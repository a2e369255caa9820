package invoker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"fireworks/internal/whisk"
)

// ourAnnotations are all that an action can be given.
var ourAnnotations = []string{
	warmupAnnotation, "fireworks-jit", "fireworks-reuse", "fireworks-snapshot", "fireworks-cpus", "fireworks-interpreter", "fireworks-egress",
}

// IsOurs reports whether an annotation's name is one of those.
func IsOurs(annotation string) bool { return slices.Contains(ourAnnotations, annotation) }

// UnknownAnnotations has a sentence for each annotation that looks like one of ours and is not, which names the nearest.
func UnknownAnnotations(annotations whisk.KeyValues) (warnings []string) {
	// Every record of the action carries the warnings.
	const most, longest, slips = 8, 60, 2
	for _, annotation := range annotations {
		// That passes over OpenWhisk's own, such as "final", before any work is done for them.
		if len(annotation.Key) < len("fireworks-") || IsOurs(annotation.Key) {
			continue
		}
		name := fmt.Sprintf("%.*s", longest, annotation.Key)
		folded := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
		if !strings.HasPrefix(folded, "f") {
			continue
		}
		distance := func(ours string) int { return levenshtein.ComputeDistance(folded, ours) }
		// Of "fireworks-cpu-count" the rest says more than the length does.
		hint := func(ours string) int {
			if stem := ours[:len("fireworks-")+3]; strings.HasPrefix(folded, stem) || strings.Contains(folded, ours[len("fireworks-"):]) {
				return 0
			}
			return 1
		}
		nearest := slices.MinFunc(ourAnnotations, func(a, b string) int { return cmp.Or(hint(a)-hint(b), distance(a)-distance(b)) })
		if strings.HasPrefix(folded, "fireworks-") || distance(nearest) <= slips {
			warnings = append(warnings, fmt.Sprintf("The annotation '%s' is unknown and has no effect. The nearest real one is %s.", name, nearest))
		}
		if len(warnings) == most {
			break
		}
	}
	return warnings
}
