package openwhisk

import (
	"fmt"
	"testing"
	"time"

	"fireworks/snapshotter"
)

func TestACallHasThePresentEpochOnlyIfItsRevisionIsTheNewest(t *testing.T) {
	f := newFixture()
	catalog := f.node.catalog
	expect := func(what, revision, want string) *storedAction {
		t.Helper()
		action, err := catalog.use(t.Context(), "guest/a", revision, "guest")
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(catalog.epochOf("guest/a", action.revision), " of ", f.Epoch()); got != want {
			t.Errorf("%s has the epoch %s, not %s", what, got, want)
		}
		return action
	}
	f.meanwhile = func() { catalog.changed(t.Context(), "guest/a", "2-x", true) }
	expect("an action that was deleted during its first fetch", "1-x", "-1 of 1")

	f.document = changed(usualDocument, "1-x", "3-x")
	old := expect("its successor", "3-x", "1 of 1")
	f.document = changed(usualDocument, "1-x", "4-x")
	expect("the call that brings the news of an update", "4-x", "2 of 2")
	if epoch := catalog.epochOf("guest/a", old.revision); epoch != snapshotter.StaleEpoch {
		t.Errorf("the revision before has the epoch %d", epoch)
	}
}

func TestAFirstFetchThatIsOvertakenByAnUpdateHasAStaleEpoch(t *testing.T) {
	f := newFixture()
	f.meanwhile = func() {
		f.document = changed(usualDocument, "1-x", "2-x")
		f.node.changed(t.Context(), "guest/a", "2-x", false)
	}
	f.node.activate(t.Context(), []byte(usualMessage), time.Now(), func() {})
	if got := f.invoked[0].Epoch; got != snapshotter.StaleEpoch {
		t.Errorf("the call has the epoch %d, and the present one is %d", got, f.Epoch())
	}
}

func TestAMessageThatWaitedThroughAnUpdateHasAStaleEpoch(t *testing.T) {
	f := newFixture()
	f.node.activate(t.Context(), []byte(usualMessage), time.Now(), func() {})
	f.document = changed(usualDocument, "1-x", "2-x")
	f.node.changed(t.Context(), "guest/a", "2-x", false)
	for revision, want := range map[string]snapshotter.Epoch{`"1-x"`: snapshotter.StaleEpoch, `"2-x"`: 1, `null`: 1} {
		f.invoked = nil
		f.node.activate(t.Context(), []byte(changed(usualMessage, `"1-x"`, revision)), time.Now(), func() {})
		if got := f.invoked[0].Epoch; got != want {
			t.Errorf("a message for the revision %s has the epoch %d, not %d", revision, got, want)
		}
	}
}
