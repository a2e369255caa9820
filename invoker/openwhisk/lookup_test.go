package openwhisk

import (
	"errors"
	"fmt"
	"testing"

	"fireworks/invoker/inspect"
)

func TestLookUpFollowsBindingsAndKnowsSequences(t *testing.T) {
	f := newFixture()
	f.documents = map[string]string{
		"ada/p":       `{"parameters":[{"key":"a","value":1,"init":true},{"key":"b","value":1}]}`,
		"guest/bound": `{"binding":{"namespace":"ada","name":"p"},"parameters":[{"key":"b","value":2}]}`,
		"ada/p/a":     `{"_id":"ada/p/a","_rev":"1-x","namespace":"ada/p","name":"a","exec":{"kind":"nodejs:20","code":"x()"}}`,
		"guest/steps": `{"namespace":"guest","name":"steps","exec":{"kind":"sequence","components":["/guest/bound/a"]}}`,
	}
	stored, err := f.node.LookUp(t.Context(), "guest/bound/a", "guest")
	if r := stored.Request; err != nil || fmt.Sprintf("%s %s %s %v", r.Action.FullName(), r.Namespace, r.Params, r.InitArgs) != `ada/p/a guest {"a":1,"b":2} [a]` {
		t.Errorf("through a binding: %+v, %v", r, err)
	}
	if stored, err = f.node.LookUp(t.Context(), "guest/steps", "guest"); err != nil || fmt.Sprint(stored.Components) != "[/guest/bound/a]" {
		t.Errorf("a sequence: %+v, %v", stored, err)
	}
	for _, id := range []string{"ada/p", "_design/x", "../x"} {
		if _, err := f.node.LookUp(t.Context(), id, "guest"); !errors.Is(err, inspect.ErrNoSuchAction) {
			t.Errorf("%s: %v", id, err)
		}
	}
}
