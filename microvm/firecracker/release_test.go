package firecracker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// release is laid out as the official archives are.
func release(names ...string) []byte {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressed)
	for _, name := range names {
		_ = w.WriteHeader(&tar.Header{Name: "release-" + Version + "-x86_64/" + fmt.Sprintf(name, Version+"-x86_64"), Size: int64(len(name))})
		_, _ = w.Write([]byte(name))
	}
	_ = w.Close()
	_ = compressed.Close()
	return archive.Bytes()
}

func serveRelease(t *testing.T, archive, summed []byte) *httptest.Server {
	name := "firecracker-" + Version + "-x86_64.tgz"
	mux := http.NewServeMux()
	mux.HandleFunc("/"+Version+"/"+name, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
	if summed != nil {
		mux.HandleFunc("/"+Version+"/"+name+".sha256.txt", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(summed), name)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func sumOf(archive []byte) string { return fmt.Sprintf("%x", sha256.Sum256(archive)) }

func TestAnotherArchiveIsRefusedThoughItsChecksumFileAgrees(t *testing.T) {
	archive, cache := release("firecracker-%s", "jailer-%s"), t.TempDir()
	_, err := Install(t.Context(), serveRelease(t, archive, archive).URL, cache, io.Discard)
	if _, installed := Installed(cache); installed || !strings.Contains(fmt.Sprint(err), "official release is 32e3cdcd") {
		t.Errorf("installed: %v, %v", installed, err)
	}
}

func TestTheReleaseIsDownloadedOnce(t *testing.T) {
	archive, cache := release("firecracker-%s.debug", "firecracker-%s", "seccompiler-bin-%s", "jailer-%s"), t.TempDir()
	server := serveRelease(t, archive, archive)
	for range 2 {
		binary, err := install(t.Context(), server.URL, sumOf(archive), cache, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"firecracker", "jailer"} {
			path := filepath.Join(filepath.Dir(binary), name)
			content, _ := os.ReadFile(path)
			if info, err := os.Stat(path); err != nil || info.Mode()&0o100 == 0 || string(content) != name+"-%s" {
				t.Errorf("%s holds %q, %v", name, content, err)
			}
		}
		server.Close()
	}
}

func TestADoubtfulReleaseIsNotInstalled(t *testing.T) {
	whole, partial := release("firecracker-%s", "jailer-%s"), release("firecracker-%s")
	for want, server := range map[string]*httptest.Server{
		"checksum file says": serveRelease(t, whole, partial), "404": serveRelease(t, whole, nil), "jailer": serveRelease(t, partial, partial),
	} {
		cache := t.TempDir()
		_, err := install(t.Context(), server.URL, sumOf(partial), cache, io.Discard)
		if left, _ := filepath.Glob(cache + "/*/*"); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
			t.Errorf("wanted %q, got %v, and %v is left", want, err, left)
		}
	}
}
