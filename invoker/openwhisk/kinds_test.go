package openwhisk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"fireworks/internal/kinds"
)

const usualExec = `"kind":"nodejs:20","code":"x()"`

func TestADocumentsImageAndCodeReachTheInvoker(t *testing.T) {
	for exec, want := range map[string]string{
		`"kind":"blackbox","image":"a/b"`:                                                    "blackbox a/b 0 false",
		`"kind":"blackbox","image":"a/b","code":" "`:                                         "blackbox a/b 0 false",
		`"kind":"blackbox","image":"a/b","binary":true,"code":{"attachmentName":"mem:UEs="}`: "blackbox a/b 2 true",
		`"kind":"java:8","jar":"UEs="`:                                                       "java:8  2 true",
	} {
		f := newFixture()
		f.document = changed(usualDocument, usualExec, exec)
		f.node.activate(t.Context(), []byte(usualMessage), time.Now(), func() {})
		if a := f.invoked[0].Action; fmt.Sprint(a.Kind, " ", a.Image, " ", a.Code.Size(), a.Code.Archive) != want {
			t.Errorf("%s gave %+v", exec, a)
		}
	}
}

func TestTheSurveyJudgesImagesAndOtherKinds(t *testing.T) {
	table, _ := kinds.NewTable(nil, nil, kinds.Stock)
	for exec, want := range map[string]string{
		`"kind":"blackbox","image":"a/b"`: "a/b <nil>",
		`"kind":"blackbox","image":"a b"`: " could not parse image name",
		`"kind":"java:8","code":"UEs="`:   "openwhisk/java8action:nightly <nil>",
		`"kind":"java:7","code":"UEs="`:   " its kind is not supported: name an image for it with --kind-image",
	} {
		doc, _ := parseDocument([]byte(changed(usualDocument, usualExec, exec)))
		if f := new(Database).judge(t.Context(), doc, table, 1, nil); fmt.Sprint(f.RunsAs.Image, " ", f.Problem) != want {
			t.Errorf("%s gave %+v", exec, f)
		}
	}
}

func TestOnlyAnActionsHomeMakesItsSnapshotAtDeployTime(t *testing.T) {
	table, _ := kinds.NewTable(nil, nil, kinds.Stock)
	// Of two invokers, the first has the managed actions and the second the blackbox ones.
	for exec, home := range map[string]int{
		usualExec: 0, `"kind":"blackbox","image":"a/b"`: 1, `"kind":"blackbox","image":"openwhisk/dockerskeleton:nightly"`: 0,
	} {
		for id := range 2 {
			f := newFixture()
			f.document = changed(usualDocument, usualExec, exec)
			f.node.config.Kinds, f.node.instance.ID, f.node.peers.managedFraction = table, id, 0.5
			f.node.peers.hear(ping{instance{ID: 0}, true})
			f.node.peers.hear(ping{instance{ID: 1}, true})
			f.node.changed(t.Context(), "guest/a", "1-x", false)
			for _, queued := range f.node.deployed.ids {
				if err := f.node.anticipateOne(t.Context(), queued); err != nil {
					t.Fatal(err)
				}
			}
			if (len(f.anticipated) == 1) != (id == home) || (len(f.node.catalog.entries) == 1) != (id == home) {
				t.Errorf("%s: invoker %d fetched %d actions and made %d snapshots", exec, id, len(f.node.catalog.entries), len(f.anticipated))
			}
		}
	}
}

func TestAManifestThatCannotBeReadNamesTheWayOut(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			fmt.Fprint(w, `{"runtimes":{"java":[{"kind":"java:17","image":"a/java"}]}}`)
		case "/page":
			fmt.Fprint(w, "<html>")
		default:
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer api.Close()
	if m, err := ReadManifest(t.Context(), api.Client(), api.URL); err != nil || m.Runtimes[kinds.Java][0].Image != "a/java" {
		t.Errorf("got %v and %v", m, err)
	}
	for _, path := range []string{"/page", "/down"} {
		if _, err := ReadManifest(t.Context(), api.Client(), api.URL+path); err == nil || !strings.Contains(err.Error(), "--runtimes-manifest") {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func TestTheLastGoodManifestOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var image atomic.Value
		var reads atomic.Int32
		image.Store("")
		ask := FollowManifest(t.Context(), func(ctx context.Context) (kinds.Manifest, error) {
			if reads.Add(1); image.Load() == "" {
				pause(ctx, manifestTimeout)
				return kinds.Manifest{}, errors.New("down")
			}
			return kinds.Manifest{Blackboxes: []kinds.ImageName{kinds.ImageName(image.Load().(string))}}, nil
		}, slog.New(slog.DiscardHandler))
		if _, err := ask(); err == nil {
			t.Error("there is a manifest before any answer")
		}
		for _, step := range [][2]string{{"", "[] down"}, {"a", "[a] <nil>"}, {"", "[a] <nil>"}, {"b", "[b] <nil>"}} {
			image.Store(step[0])
			reads.Store(0)
			time.Sleep(time.Hour)
			began := time.Now()
			if m, err := ask(); fmt.Sprint(m.Blackboxes, err) != step[1] || time.Since(began) > 0 || reads.Load() > 120 {
				t.Errorf("%q gave %v and %v after %v, with %d reads in an hour", step[0], m, err, time.Since(began), reads.Load())
			}
		}
	})
}
