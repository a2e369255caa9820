package openwhisk

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// A fixture is a node without Kafka. It stands in for the VMs and for CouchDB, and notes what reaches them.
type fixture struct {
	Executor
	node *Node
	log  bytes.Buffer

	// document is the answer for every document, and result that of every action.
	document, result string
	// documents has other answers, by ID.
	documents            map[string]string
	asked                []*url.URL
	invoked, anticipated []invoker.Request
	forgotten            []string
	// meanwhile runs once, between the reading of a document and its arrival.
	meanwhile func()
}

const (
	usualDocument = `{"_id":"guest/a","_rev":"1-x","namespace":"guest","name":"a","exec":{"kind":"nodejs:20","code":"x()"}}`
	usualMessage  = `{"transid":["t",1],"action":{"path":"guest","name":"a"},"revision":"1-x","activationId":"id","blocking":true,` +
		`"rootControllerIndex":{"asString":"0"},"user":{"namespace":{"name":"guest"},"limits":{}},"content":{"n":1}}`
)

func newFixture() *fixture {
	f := &fixture{document: usualDocument, result: `{"answer":42}`}
	database := &Database{DatabaseConfig{Actions: "actions", Activations: "activations"}, "http://couchdb.invalid", "", &http.Client{Transport: f}, nil}
	f.node = New(Config{Executor: f, Database: database, Log: slog.New(slog.NewJSONHandler(&f.log, nil))})
	return f
}

func (f *fixture) RoundTrip(request *http.Request) (*http.Response, error) {
	f.asked = append(f.asked, request.URL)
	reply := httptest.NewRecorder()
	_, err := io.WriteString(reply, cmp.Or(f.documents[strings.TrimPrefix(request.URL.Path, "/actions/")], f.document))
	if do := f.meanwhile; do != nil {
		f.meanwhile = nil
		do()
	}
	return reply.Result(), err
}

func (f *fixture) Invoke(_ context.Context, r invoker.Request) *whisk.Activation {
	f.invoked = append(f.invoked, r)
	return &whisk.Activation{ID: r.ActivationID, Namespace: r.Namespace, Response: whisk.Response{Result: []byte(f.result)}}
}

func (f *fixture) Anticipate(_ context.Context, r invoker.Request) error {
	f.anticipated = append(f.anticipated, r)
	return nil
}

func (f *fixture) Epoch() invoker.Epoch { return invoker.Epoch(len(f.forgotten)) }

func (f *fixture) Forget(fullName string, _ *whisk.Action) error {
	f.forgotten = append(f.forgotten, fullName)
	return nil
}

// checkAsked wants each request to be for one document of that database, or for its attachment.
func (f *fixture) checkAsked(t *testing.T, database string) {
	t.Helper()
	for _, target := range f.asked {
		parts, query := strings.Split(target.EscapedPath(), "/"), target.Query()
		query.Del("rev")
		if target.Host != "couchdb.invalid" || len(parts) < 3 || len(parts) > 4 || parts[1] != database || len(query) > 0 || target.Fragment != "" ||
			strings.Contains(target.EscapedPath(), "+") || len(parts) == 4 && strings.Contains("/"+parts[3]+"/", "/../") {
			t.Errorf("it asked for %s", target)
		}
	}
}

func changed(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
