package e2e

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"fireworks/internal/whisk"
)

func fetchPage(client *http.Client, url string) (int, string) {
	response := must(client.Get(url))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func TestOfficialClientDrivesEachKindOfEntityOverTLSInANewNamespace(t *testing.T) {
	// This lends its certificate for 127.0.0.1, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	pemFile := func(kind string, content []byte) string {
		return tempFile(t, "tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	certificate := pemFile("CERTIFICATE", lender.Certificate().Raw)
	private := pemFile("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)))
	s := serve(t, "--tls-cert-file", certificate, "--tls-key-file", private)
	namespace := "team-" + whisk.NewID()[:6]
	key := strings.TrimSpace(succeeds(t, "namespace", "create", namespace).stdout.String())
	contains(t, "the namespaces", succeeds(t, "namespace", "list").stdout.String(), "guest\n", namespace+"\n")

	client := exec.CommandContext(t.Context(), "node", "testdata/client-entities.js")
	client.Env = append(os.Environ(), "__OW_API_HOST="+s.url, "__OW_API_KEY="+key, "NODE_EXTRA_CA_CERTS="+certificate)
	client.Stderr = os.Stderr
	output, err := client.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	equal(t, "the client's namespaces", json.RawMessage(output), []string{namespace})

	browser := lender.Client()
	status, _ := fetchPage(browser, s.url+"/healthz")
	equal(t, "health", status, http.StatusOK)
	_, metrics := fetchPage(browser, s.url+"/metrics")
	contains(t, "the metrics", metrics, `fireworks_activations_total{start="hot",status="success"}`)
	status, _ = fetchPage(browser, strings.Replace(s.url, "https:", "http:", 1)+"/healthz")
	equal(t, "the answer without TLS", status, http.StatusBadRequest)
}

// launch starts a server that the test ends itself, and waits until it says that it listens.
func launch(t *testing.T, cmd *command) *server {
	s := &server{command: cmd}
	must(0, s.Start())
	eventually(t, "the server is ready", func() bool {
		if log := s.stderr.String(); strings.Contains(log, "\nfireworks: ") || strings.HasPrefix(log, "fireworks: ") {
			t.Fatal(log)
		}
		return strings.Contains(s.stderr.String(), "Listening on")
	})
	must(fmt.Sscanf(string(must(os.ReadFile(filepath.Join(dataDir, "wskprops")))), "APIHOST=%s\nAUTH=%s\n", &s.url, &s.key))
	return s
}

func TestStandaloneKeepsWhatItAcknowledgedThroughAKill(t *testing.T) {
	checkForLeaks(t)
	props := filepath.Join(dataDir, "wskprops")
	// A command is killed by a cleanup of its own, which has to come after the one below.
	first, second := newCommand(t, "standalone", "--listen", "127.0.0.1:0"), newCommand(t, "standalone", "--listen", "127.0.0.1:0")
	s := launch(t, first)
	t.Cleanup(func() {
		_ = s.Process.Signal(syscall.SIGTERM)
		if err := s.Wait(); err != nil || t.Failed() {
			t.Errorf("the server ended with %v, and printed:\n%s", err, &s.stderr)
		}
	})
	const source = `function main({hang}) { return hang ? new Promise(() => setInterval(() => {}, 1000)) : {kept: true} }`
	d := s.deploy(t, "survivor", action{kind: node, code: source}).snapshotted()
	contains(t, "the snapshots", succeeds(t, "snapshots").stdout.String(), "guest/survivor")
	newCommand(t, "standalone", "--listen", "127.0.0.1:0").refuses(t, "another fireworks standalone")
	contains(t, "wskprops after that refusal", string(must(os.ReadFile(props))), s.url)

	d.answers(nil, object{"kept": true})
	var answered record
	status, body := s.call("POST", "actions/survivor?blocking=true", object{})
	must(0, json.Unmarshal(body, &answered))
	unanswered := d.begin(object{"hang": true})
	stored, _ := s.call("PUT", "triggers/last", object{})
	must(0, s.Process.Kill())
	_ = s.Wait()
	equal(t, "the last statuses", []int{status, stored}, []int{http.StatusOK, http.StatusOK})

	// Even a start that fails takes away the file that names the dead server.
	newCommand(t, "standalone", "--tls-cert-file", "missing.pem").refuses(t, "--tls-cert-file")
	equal(t, "wskprops is left", len(must(filepath.Glob(props))), 0)

	key := s.key
	*s = *launch(t, second)
	equal(t, "the key", s.key, key)
	equal(t, "the answered call", result[object](t, d.await(answered.ActivationID)), object{"kept": true})
	_, body = s.call("GET", "activations/"+unanswered, nil)
	contains(t, "the unanswered call", string(body), "whisk internal error", "stopped before the activation ended")
	status, _ = s.call("DELETE", "triggers/last", nil)
	equal(t, "deleting the trigger", status, http.StatusOK)
	if start := d.answers(nil, object{"kept": true}).Start; start == "cold" {
		t.Error("the snapshot was lost")
	}

	s.key = strings.TrimSpace(succeeds(t, "namespace", "renew", "guest").stdout.String())
	contains(t, "wskprops after renewing the key", string(must(os.ReadFile(props))), "AUTH="+s.key+"\n")
	status, _ = (&server{url: s.url, key: key}).call("GET", "actions", nil)
	equal(t, "the old key's status", status, http.StatusUnauthorized)
}
