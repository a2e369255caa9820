package systems

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cavaliergopher/cpio"
)

// built is embedded as a folder, so that the package compiles before `make build` has filled it.
//
//go:embed built
var built embed.FS

// writeBareInitrd copies an image's initramfs into a new folder under dir, with benchmarks/bareinit for the agent.
func writeBareInitrd(original, dir string) (string, error) {
	program, err := built.ReadFile("built/bareinit")
	if err != nil {
		return "", errors.New("this binary has no init for bare VMs in it: build it with `make build`")
	}
	archive, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if archive, err = replaceInit(archive, program); err != nil {
		return "", fmt.Errorf("replace the agent in %s: %w", original, err)
	}
	if dir, err = os.MkdirTemp(dir, "baseline-"); err != nil {
		return "", err
	}
	// A hypervisor reads it as a user of its own, whatever the umask.
	path := filepath.Join(dir, "initrd")
	return path, errors.Join(os.WriteFile(path, archive, 0o444), os.Chmod(path, 0o444))
}

// replaceInit packs the archive again. The kernel would also take a second init at its end, but would first spend part
// of the measured boot on unpacking the agent.
func replaceInit(archive, program []byte) ([]byte, error) {
	var packed bytes.Buffer
	from, to, replaced := cpio.NewReader(bytes.NewReader(archive)), cpio.NewWriter(&packed), false
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		var content io.Reader = from
		if header.Name == "init" {
			content, header.Size, replaced = bytes.NewReader(program), int64(len(program)), true
		}
		if err := to.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := io.Copy(to, content); err != nil {
			return nil, err
		}
	}
	if !replaced {
		return nil, errors.New("it has no init")
	}
	err := to.Close()
	return packed.Bytes(), err
}
