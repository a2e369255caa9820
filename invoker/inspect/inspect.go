// Package inspect owns the Unix socket through which commands on a server's machine see inside it, and both of its ends.
// It changes nothing, but for ordering a snapshot that it is asked to explain.
package inspect

import (
	"fmt"
	"os"
	"path/filepath"
)

// Each server has its socket in its own scratch folder, which only root can enter and which outlives no server.
const (
	scratchParent = "run"
	socketName    = "inspect.sock"
)

// through calls use with a path of the folder's socket that is short, since a socket's address holds 107 bytes.
func through[T any](dir string, use func(path string) (T, error)) (none T, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use(filepath.Join(fmt.Sprint("/proc/self/fd/", folder.Fd()), socketName))
}
