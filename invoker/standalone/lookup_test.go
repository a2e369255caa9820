package standalone

import (
	"errors"
	"testing"

	"fireworks/invoker/inspect"
)

func TestLookUpGivesWhatTheSnapshotWasOrderedWith(t *testing.T) {
	f := open(t)
	f.action("a", pairs("parameters", `{"n":1}`))
	same(t, "an action", must(f.LookUp(t.Context(), "guest/a", "guest")).Request, f.nextPrepared())
	f.sequence("steps", "a")
	same(t, "a sequence", must(f.LookUp(t.Context(), "guest/steps", "guest")).Components, []string{"/guest/a"})
	same(t, "who calls a built-in action", must(f.LookUp(t.Context(), "whisk.system/utils/echo", systemNamespace)).Request.Namespace, "guest")
	same(t, "whether a feed needs no VM", must(f.LookUp(t.Context(), "whisk.system/alarms/once", "guest")).NeedsNoVM, true)
	for name, caller := range map[string]string{"guest/b": "guest", "guest/a": "ada", "guest/\x1b": "guest", "nobody/a": "nobody"} {
		_, err := f.LookUp(t.Context(), name, caller)
		same(t, name+" is missing for "+caller, errors.Is(err, inspect.ErrNoSuchAction), true)
	}
}
