package e2e

import (
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"fireworks/invoker"
)

const java = "java:8"

func serveJava(t *testing.T) *server { return serveImages(t, "--kind-image", java+"="+pushed("java")) }

// drawn is the answer of the action Draws.
type drawn struct {
	Draws                                  map[string]string
	Seeded, BeforeCheckpoint, AfterRestore int
}

// distinctDraws calls the action, which must get a new VM each time.
func distinctDraws(t *testing.T, d deployed, calls int, each func(record, drawn)) {
	seen := map[string]string{}
	for range calls {
		r := d.invoke(nil)
		got := result[drawn](t, r)
		equal(t, "the start and the generators", []any{r.Start, len(got.Draws)}, []any{invoker.Restore, 13})
		for generator, value := range got.Draws {
			if seen[value] != "" {
				t.Errorf("%s repeats %s of %s", generator, value, seen[value])
			}
			seen[value] = generator
		}
		each(r, got)
	}
}

func TestThirtyJVMClonesAgreeOnNoRandomNumber(t *testing.T) {
	d := serveJava(t).deploy(t, "draws", action{
		kind: java, code: builtJar("draws"), main: "Draws", annotations: object{"fireworks-reuse": false, "fireworks-warmup": object{}},
	}).snapshotted()
	distinctDraws(t, d, 30, func(r record, got drawn) {
		// That is the second value of new Random(42), after the warm-up's.
		equal(t, "the seeded generator, the hooks and the reason", []any{got.Seeded, got.BeforeCheckpoint, got.AfterRestore, r.Reason}, []any{234785527, 1, 1, ""})
	})
}

func TestAJVMThatCannotBeReseededIsStartedInEachClone(t *testing.T) {
	notNested(t)
	d := serveJava(t).deploy(t, "parent", action{
		kind: java, code: builtJar("draws"), main: "Draws#withChild", annotations: object{"fireworks-reuse": false, "fireworks-warmup": object{}},
	}).snapshotted()
	distinctDraws(t, d, 1, func(r record, got drawn) {
		contains(t, "the reason", r.Reason, "the process sleep was still running")
		equal(t, "the seeded generator and the hook", []any{got.Seeded, got.AfterRestore}, []any{-1170105035, 0})
	})
}

func TestAJVMIsSavedAfterInitAndKnowsItsLimits(t *testing.T) {
	notNested(t)
	d := serveJava(t).deploy(t, "hello", action{kind: java, code: builtJar("hello"), main: "Hello"}).snapshotted()
	r := d.invoke(object{"name": "Zoë"})
	got := result[struct {
		Greeting, ActivationID string
		MaxMemory              int
	}](t, r)
	equal(t, "the answer", []any{got.Greeting, got.ActivationID, got.MaxMemory < 256<<20}, []any{"Hello Zoë!", r.ActivationID, true})
	equal(t, "the record", []any{r.Start, r.Reason, r.Annotations.Get("initTime"), len(r.Logs)}, []any{invoker.Restore, "", nil, 2})
	contains(t, "the log", r.lines(), "stdout: out: Zoë", "stderr: err: Zoë")
	contains(t, "the log", d.fails(object{"fail": true}, developerError, "asked to fail").log(), "at Hello.main")
}

func TestAServerThatDoesNotStartWithTheAgentIsStartedInEachClone(t *testing.T) {
	notNested(t)
	image := builtImage("shell")
	config := must(image.ConfigFile()).Config
	config.Cmd = []string{"/bin/sh", "-c", `[ -z "$JAVA_TOOL_OPTIONS" ] && exec server`}
	s := serveImages(t, "--kind-image", "java:21="+push(registry+"/jlinked:1", must(mutate.Config(image, config))))
	r := s.deploy(t, "jlinked", action{kind: "java:21", code: "echo [1]"}).snapshotted().answers(nil, []int{1})
	contains(t, "the start and the reason", string(r.Start)+r.Reason, "restore", "java.instrument")
}
