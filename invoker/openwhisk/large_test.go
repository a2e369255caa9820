package openwhisk

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fireworks/internal/whisk"
)

// serve puts a real server in the place of the fixture's CouchDB.
func (f *fixture) serve(t *testing.T, couch http.HandlerFunc) {
	server := httptest.NewServer(couch)
	t.Cleanup(server.Close)
	f.node.config.Database.base, f.node.config.Database.client = server.URL, server.Client()
}

func TestALargeAttachmentGoesToAFileEvenIfItsFirstDownloadBreaks(t *testing.T) {
	content := strings.Repeat("0123456789", 300_000)
	f := newFixture()
	var downloads atomic.Int32
	f.serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/file") {
			fmt.Fprint(w, changed(usualDocument, `"x()"`, `{"attachmentName":"couch:file","length":3000000},"binary":true`))
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		fmt.Fprint(w, content[:min(len(content), 2_000_000*int(downloads.Add(1)))])
	})
	f.node.catalog.codeDir = t.TempDir()
	f.node.activate(t.Context(), []byte(usualMessage), time.Now(), func() {})
	code := f.invoked[0].Action.Code
	got, err := io.ReadAll(code.Reader())
	named, _ := os.ReadDir(f.node.catalog.codeDir)
	if err != nil || string(got) != content || code.Bytes != nil || !code.Archive || len(named) > 0 || f.node.catalog.bytes != 2<<20 {
		t.Errorf("got %d bytes, %d of them on the heap and %d counted, the files %v and %v", len(got), len(code.Bytes), f.node.catalog.bytes, named, err)
	}

	f.node.catalog.codeDir += "/missing"
	_, a := f.node.activate(t.Context(), []byte(changed(usualMessage, `"a"`, `"b"`)), time.Now(), func() {})
	if a.Response.Status != whisk.InternalError || downloads.Load() != 3 {
		t.Errorf("without a disk, %d downloads gave %s", downloads.Load(), a.Response.Result)
	}
}

func TestAResultThatCouchDBWillNotTakeBecomesAnErrorAndKeepsItsLogs(t *testing.T) {
	for name, refuse := range map[string]func(http.ResponseWriter){
		"a refusal":           func(w http.ResponseWriter) { w.WriteHeader(http.StatusRequestEntityTooLarge) },
		"a broken connection": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	} {
		f := newFixture()
		f.node.records.spool, f.node.records.raised = t.TempDir(), true
		var stored recordDoc
		f.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength > 1<<20 {
				refuse(w)
			} else if r.Method == http.MethodPut && json.NewDecoder(r.Body).Decode(&stored) != nil {
				t.Error("the record is no JSON")
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		line := strings.Repeat("x", 10*leastLogs)
		a := &whisk.Activation{Logs: []string{line}, Response: whisk.Response{Result: encode([]string{strings.Repeat("x", 2<<20)})}}
		if !f.node.records.keep(a)(ctx) || stored.Response.Status != whisk.ApplicationError || stored.Logs[0] != line ||
			!strings.Contains(string(stored.Response.Result), "2097156 bytes is too large for the cluster's CouchDB") {
			t.Errorf("%s left %.300s", name, encode(stored.Response))
		}
	}
}

func TestAResultThatKafkaWillNotTakeIsLookedUpOrExplained(t *testing.T) {
	a := whisk.Activation{ID: "id", Response: whisk.Response{Result: encode([]string{strings.Repeat("x", 2<<20)})}}
	for stored, want := range map[bool]string{true: `"response":"id"`, false: "too large for the cluster's Kafka"} {
		if text := (ack{}).withoutResult(a, stored); len(text) > maxMessage || !strings.Contains(string(text), want) {
			t.Errorf("got %.300s", text)
		}
	}
}

func TestOnlyLargePayloadsStopTheTakingOfMore(t *testing.T) {
	large := &New(Config{MaxPayload: 50 << 20}).large
	ended, end := context.WithCancel(t.Context())
	end()
	var drop func()
	for range 4 {
		for range MaxHeld {
			large.add(maxMessage)
		}
		if !large.wait(ended) {
			t.Fatal("there is no room for four")
		}
		drop = large.add(50 << 20)
	}
	if large.wait(ended) {
		t.Error("there is room for a fifth")
	}
	go drop()
	if !large.wait(t.Context()) {
		t.Error("an ended call leaves no room")
	}
}
