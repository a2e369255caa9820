package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// StartRegistry runs Debian's docker-registry on an address of the loopback. With the lines of an htpasswd file it wants a login.
func StartRegistry(address, htpasswd, parent string) (*Service, error) {
	dir, err := os.MkdirTemp(parent, "registry-")
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, address)
	if htpasswd != "" {
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", filepath.Join(dir, "htpasswd"))
	}
	for name, content := range map[string]string{"config.yml": config, "htpasswd": htpasswd} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	s := &Service{
		name: "the registry", log: filepath.Join(dir, "log"),
		command: func() *exec.Cmd { return exec.Command("docker-registry", "serve", filepath.Join(dir, "config.yml")) },
		answers: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}
	return s, s.Start()
}
