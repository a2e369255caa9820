package openwhisk

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"fireworks/invoker"
)

// packaged has the action guest/p/a, its package with an encrypted parameter, and the binding guest/b.
func packaged(t *testing.T, annotations string) *fixture {
	f := newFixture()
	keys, err := NewKeys(base64.StdEncoding.EncodeToString(make([]byte, 16)), "")
	if err != nil {
		t.Fatal(err)
	}
	f.node.config.Keys = keys
	iv := make([]byte, 12)
	sealed := keys["aes-128"].Seal(slices.Concat([]byte{0, 0, 0, 12}, iv), iv, []byte(`"secret"`), nil)
	f.documents = map[string]string{
		"guest/p/a": changed(usualDocument, `"guest/a"`, `"guest/p/a"`, `"guest"`, `"guest/p"`,
			`"exec"`, `"annotations":[`+annotations+`],"parameters":[{"key":"c","value":"action"}],"exec"`),
		"guest/p": fmt.Sprintf(`{"parameters":[{"key":"a","value":%s,"encryption":"aes-128"},{"key":"b","value":"package"},{"key":"c","value":"package"}]}`, encode(sealed)),
		"guest/b": `{"parameters":[{"key":"b","value":"binding"},{"key":"c","value":"binding"}]}`,
	}
	return f
}

func (f *fixture) callPackaged(t *testing.T, binding string) invoker.Request {
	t.Helper()
	f.invoked = nil
	sent := changed(usualMessage, `"path":"guest"`, `"path":"guest/p","binding":"`+binding+`"`, `{"n":1}`, `{"a":"caller","n":1}`)
	if _, a := f.node.activate(t.Context(), []byte(sent), time.Now(), func() {}); len(f.invoked) != 1 {
		t.Fatalf("%s", a.Response.Result)
	}
	return f.invoked[0]
}

func TestAWarmUpsDefaultsComeFromTheDocumentsWhichAreReadOnceForEachChange(t *testing.T) {
	f := packaged(t, `{"key":"fireworks-warmup","value":{}}`)
	expect := func(binding, want string, requests int) {
		t.Helper()
		f.asked = nil
		if got := f.callPackaged(t, binding).Defaults.Object(); string(got) != want || len(f.asked) != requests {
			t.Errorf("got %s after asking for %v, and wanted %s", got, f.asked, want)
		}
	}
	const direct, bound = `{"a":"secret","b":"package","c":"action"}`, `{"a":"secret","b":"binding","c":"action"}`
	expect("", direct, 2)
	expect("", direct, 0)
	expect("guest/b", bound, 1)
	expect("guest/b", bound, 0)

	f.documents["guest/b"] = `{}`
	f.node.changed(t.Context(), "guest/b", "2-x", false)
	expect("guest/b", direct, 1)

	f.node.deployed.ids, f.documents["guest/p"] = nil, `{"parameters":[{"key":"a","value":"new"}]}`
	f.node.changed(t.Context(), "guest/p", "2-x", false)
	if !slices.Contains(f.node.deployed.ids, "guest/p/a") {
		t.Errorf("snapshots are to be made for %v", f.node.deployed.ids)
	}
	if err := f.node.anticipateOne(t.Context(), "guest/p/a"); err != nil {
		t.Fatal(err)
	}
	expect("", `{"a":"new","c":"action"}`, 0)
	if ahead, call := f.anticipated[0].Defaults, f.invoked[0].Defaults; !reflect.DeepEqual(ahead, call) {
		t.Errorf("the snapshot is made with %s, and sought with %s", ahead.Object(), call.Object())
	}
}

func TestACallOfAnActionWithoutAWarmUpReadsNoPackage(t *testing.T) {
	f := packaged(t, "")
	if r := f.callPackaged(t, "guest/b"); r.Defaults != nil || len(f.asked) != 1 {
		t.Errorf("got %s after asking for %v", r.Defaults.Object(), f.asked)
	}
}

func TestAChangeToAPackageReplacesTheSnapshotsOfItsActions(t *testing.T) {
	f := packaged(t, "")
	f.documents["guest/pp/a"] = f.documents["guest/p/a"]
	if _, err := f.node.catalog.use(t.Context(), "guest/pp/a", "1-x", "guest"); err != nil {
		t.Fatal(err)
	}
	f.callPackaged(t, "")
	f.node.changed(t.Context(), "guest/p", "2-x", false)
	if !slices.Equal(f.forgotten, []string{"guest/p/a"}) || !slices.Contains(f.node.deployed.ids, "guest/p/a") {
		t.Errorf("it forgot %v, and snapshots are to be made for %v", f.forgotten, f.node.deployed.ids)
	}

	f.meanwhile = func() {
		f.meanwhile = func() { f.node.changed(t.Context(), "guest/p", "3-x", false) }
	}
	if err := f.node.anticipateOne(t.Context(), "guest/p/a"); err != nil {
		t.Fatal(err)
	}
	if got := f.anticipated[0].Epoch; got >= f.Epoch() {
		t.Errorf("a snapshot of a package that changed as it was read has the epoch %d of %d", got, f.Epoch())
	}
}
