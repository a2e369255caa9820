package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"fireworks/internal/whisk"
)

// CouchDB's two ports. Both want User and Password.
const (
	CouchDBURL       = "http://" + ServiceIP + ":5984"
	SecureCouchDBURL = "https://" + ServiceIP + ":6984"
)

// conda-forge's build corrupts documents unless compression is off.
const couchSettings = `[couchdb]
single_node = true
file_compression = none
database_dir = %[1]s
view_index_dir = %[1]s
[cluster]
q = 1
[chttpd]
bind_address = ` + ServiceIP + `
[ssl]
enable = true
cert_file = %[2]s
key_file = %[2]s
[admins]
` + User + ` = ` + Password + `
[log]
level = warning
`

// StartCouchDB starts a real CouchDB from the conda environment at prefix.
func StartCouchDB(prefix, dir string) (*Service, error) {
	certificate, err := Certificate(dir)
	if err != nil {
		return nil, err
	}
	if prefix, err = filepath.Abs(prefix); err != nil {
		return nil, err
	}
	settings := filepath.Join(dir, "couchdb.ini")
	if err := os.WriteFile(settings, fmt.Appendf(nil, couchSettings, filepath.Join(dir, "couchdb"), certificate), 0o600); err != nil {
		return nil, err
	}
	s := &Service{
		name: "CouchDB", log: filepath.Join(dir, "couchdb.log"),
		command: func() *exec.Cmd {
			cmd := exec.Command(filepath.Join(prefix, "bin/couchdb"))
			// Erlang's schedulers would otherwise spin while they wait, on processors that the VMs need.
			cmd.Env = append(os.Environ(), "HOME="+dir, "ERL_FLAGS=+sbwt none +sbwtdcpu none +sbwtdio none",
				"COUCHDB_INI_FILES="+filepath.Join(prefix, "lib/couchdb/etc/default.ini")+" "+settings)
			return cmd
		},
		answers: func(context.Context) error { return Couch("GET", "_users", nil, nil) },
	}
	return s, s.Start()
}

// Couch makes one request of CouchDB. Body and reply may be nil.
func Couch(method, path string, body, reply any) error {
	var content []byte
	var err error
	if body != nil {
		if content, err = whisk.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, CouchDBURL+"/"+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.SetBasicAuth(User, Password)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s %s (%w)", method, path, response.Status, answer, err)
	}
	if reply == nil {
		return nil
	}
	return json.Unmarshal(answer, reply)
}
