package standalone

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"fireworks/invoker/standalone/keys"
)

// PropsPath is the file in which wsk finds a running server's address and a key.
func PropsPath(dataDir string) string { return filepath.Join(dataDir, "wskprops") }

// WriteProps makes that file, for one user's eyes. The server reads no token, but without one wskdeploy warns, and leaves APIs
// out of an export.
func WriteProps(dataDir, url, key string, owner int) error {
	return replaceFile(PropsPath(dataDir), fmt.Appendf(nil, "APIHOST=%s\nAUTH=%s\nAPIGW_ACCESS_TOKEN=unused\n", url, key), owner)
}

// replaceFile lets the file appear whole.
func replaceFile(path string, text []byte, owner int) error {
	draft := path + ".new"
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	if err := os.Chown(draft, owner, -1); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// RenewKey replaces a namespace's key, in wskprops too if it is there. `wsk property set` may have reordered that file
// or put another namespace's key into it, so all else stays as it is.
func RenewKey(dataDir, namespace string) (string, error) {
	ring := keys.In(dataDir)
	old, err := ring.Key(namespace)
	if err != nil {
		return "", err
	}
	key, err := ring.Renew(namespace)
	if err != nil {
		return "", err
	}
	path := PropsPath(dataDir)
	if err := replaceIn(path, "AUTH="+old, "AUTH="+key); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the key was replaced, but not in %s (`fireworks namespace key` prints the new one): %w", path, err)
	}
	return key, nil
}

func replaceIn(path, from, to string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(text, []byte(from)) {
		return err
	}
	return replaceFile(path, bytes.ReplaceAll(text, []byte(from), []byte(to)), int(info.Sys().(*syscall.Stat_t).Uid))
}
