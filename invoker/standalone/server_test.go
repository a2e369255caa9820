package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// echo stands in for the VMs, which e2e/ tests this front end with.
type echo struct{ prepared chan *whisk.Action }

func (echo) Invoke(_ context.Context, r invoker.Request) *whisk.Activation {
	return &whisk.Activation{
		ID: r.ActivationID, Namespace: r.Namespace, Name: r.Action.Name, Start: r.Received.UnixNano(),
		Response: whisk.Response{Result: r.Params}, Logs: []string{"line"}, Annotations: whisk.KeyValues{},
	}
}
func (e echo) Prepare(_ context.Context, r invoker.Request) error { e.prepared <- r.Action; return nil }
func (echo) Forget(string, *whisk.Action) error                   { return nil }

func open(t *testing.T, dir string) (*Server, echo) {
	aliases, _ := kinds.NewAliases(map[string]string{"python:default": "python:3.10"})
	e := echo{make(chan *whisk.Action, 100)}
	s, err := Open(Config{Invoker: e, Aliases: aliases, Database: filepath.Join(dir, "db"), Log: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s, e
}

func send(s *Server, key, method, path, body string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	if user, password, given := strings.Cut(key, ":"); given {
		request.SetBasicAuth(user, password)
	}
	s.ServeHTTP(response, request)
	return response
}

// steady drops what differs from run to run. With keysOnly it keeps just the names of the members.
func steady(body []byte, keysOnly bool) (value any) {
	_ = json.Unmarshal(body, &value)
	if members, ok := value.(map[string]any); ok {
		for name := range members {
			if keysOnly || name == "code" || name == "updated" {
				members[name] = nil
			}
		}
	}
	return value
}

// The recordings are of a real OpenWhisk controller, mostly driven by wsk.
func TestRecordedExchangesGetTheControllersReplies(t *testing.T) {
	s, _ := open(t, t.TempDir())
	lastID := ""
	for _, name := range strings.Fields(`action-create action-get action-get-with-code error-409-exists action-create-zip action-create-web
		~action-invoke-blocking ~action-invoke-non-blocking-202 action-update ~activation-get ~activation-logs ~activation-result namespace-list
		error-400-activation-id error-400-array-payload error-400-list-limit error-400-memory ~error-400-kind ~error-400-malformed-json
		error-401-bad-key error-401-no-auth error-403 error-404-action error-404-activation`) {
		name, keysOnly := strings.CutPrefix(name, "~")
		var recording struct {
			Exchanges []struct {
				Request struct {
					Method, Path string
					Body         json.RawMessage
				}
				Response struct {
					Status int
					Body   json.RawMessage
				}
			}
		}
		text, _ := os.ReadFile("testdata/" + name + ".json")
		if err := json.Unmarshal(text, &recording); err != nil || len(recording.Exchanges) == 0 {
			t.Fatal(name, err)
		}
		key, special := map[string]string{"error-401-bad-key": "wrong:key", "error-401-no-auth": ""}[name]
		if !special {
			key = s.Key
		}
		for _, x := range recording.Exchanges {
			body := string(x.Request.Body)
			_ = json.Unmarshal(x.Request.Body, &body) // A body that was no JSON is recorded as a string.
			got := send(s, key, x.Request.Method, strings.Replace(x.Request.Path, "1b647d2451f24821a47d2451f22821a5", lastID, 1), body)
			if got.Code != x.Response.Status || !reflect.DeepEqual(steady(got.Body.Bytes(), keysOnly), steady(x.Response.Body, keysOnly)) {
				t.Errorf("%s:\n got %d %s\nwant %d %s", name, got.Code, got.Body, x.Response.Status, x.Response.Body)
			}
			if name == "action-invoke-blocking" {
				lastID = got.Header().Get("X-Openwhisk-Activation-Id")
			}
		}
	}
}

const actions = "/api/v1/namespaces/_/actions/"

func TestActionsRecordsAndTheKeyOutliveARestart(t *testing.T) {
	dir := t.TempDir()
	s, e := open(t, dir)
	send(s, s.Key, "PUT", actions+"a", `{"exec": {"kind": "nodejs:20", "code": "é()"}, "parameters": [{"key": "big", "value": 12345678901234567890123}]}`)
	if prepared := <-e.prepared; string(prepared.Code.Bytes) != "é()" || prepared.Code.Archive {
		t.Errorf("prepared %+v", prepared)
	}
	send(s, s.Key, "POST", actions+"a?blocking=true", `{"n": 1}`)
	key := s.Key
	_ = s.Close()

	s, _ = open(t, dir)
	if got := send(s, key, "POST", actions+"a?blocking=true&result=true", "").Body.String(); got != `{"big":12345678901234567890123}` {
		t.Errorf("got %s", got)
	}
	if got := send(s, key, "GET", "/api/v1/namespaces/_/activations?docs=true&name=a", "").Body.String(); !strings.Contains(got, `"n":1}`) {
		t.Errorf("got %s", got)
	}
}

func TestARefusedChangeLosesNothing(t *testing.T) {
	s, _ := open(t, t.TempDir())
	before := send(s, s.Key, "PUT", actions+"a", `{"exec": {"kind": "nodejs:20", "code": "x()"}}`).Body.Bytes()
	for body, status := range map[string]int{
		`{"exec": {"kind": "nodejs:20"}}`:                                                          http.StatusBadRequest,
		`{"exec": {"kind": "nodejs:20", "code": "` + "\xe9" + `"}}`:                                http.StatusBadRequest,
		`{"limits": {"timeout": 1}}`:                                                               http.StatusBadRequest,
		`{"annotations": [{"key": "fireworks-reuse", "value": "no"}]}`:                             http.StatusBadRequest,
		`{"parameters": [{"key": "k", "value": "` + strings.Repeat("x", whisk.MaxPayload) + `"}]}`: http.StatusRequestEntityTooLarge,
	} {
		if got := send(s, s.Key, "PUT", actions+"a?overwrite=true", body); got.Code != status {
			t.Errorf("%.60s got %d %s", body, got.Code, got.Body)
		}
	}
	if after := send(s, s.Key, "GET", actions+"a", "").Body.Bytes(); !bytes.Equal(before, after) {
		t.Errorf("the action became %s", after)
	}
}

func TestADatabaseOfAnotherFormatIsNotTouched(t *testing.T) {
	dir := t.TempDir()
	s, _ := open(t, dir)
	_ = s.store.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucketMeta).Put([]byte("format"), []byte("99")) })
	_ = s.Close()
	if _, err := openStore(filepath.Join(dir, "db")); err == nil || !strings.Contains(err.Error(), `format "99"`) {
		t.Fatalf("got %v", err)
	}
}
