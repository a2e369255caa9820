package openwhisk

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestASpoolAndTheInvokerIDsOfFormat1OpenWhole(t *testing.T) {
	stored := map[string]string{}
	couch := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.ServeFile(w, r, "testdata/format1/invoker-ids.json")
			return
		}
		body, _ := io.ReadAll(r.Body)
		stored[r.URL.Path] = string(body)
	}))
	defer couch.Close()
	database := &Database{DatabaseConfig{Actions: "actions", Activations: "activations"}, couch.URL, "", couch.Client(), nil}
	if id, err := database.ClaimID(t.Context(), "node-b", 0); id != 3 || err != nil {
		t.Errorf("node-b got the ID %d, and %v", id, err)
	}

	r := &records{database: database, spool: t.TempDir(), log: slog.Default()}
	var storing sync.WaitGroup
	if err := os.CopyFS(r.spool, os.DirFS("testdata/format1/spool")); err != nil {
		t.Fatal(err)
	} else if err := r.recover(t.Context(), &storing); err != nil {
		t.Fatal(err)
	}
	storing.Wait()
	sample, _ := filepath.Glob("testdata/format1/spool/*")
	want, _ := os.ReadFile(sample[0])
	if len(stored) != 1 || stored["/activations/guest/0123456789abcdef0123456789abcdef"] != string(want) {
		t.Errorf("CouchDB got %v", stored)
	}
}
