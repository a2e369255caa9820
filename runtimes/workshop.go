package runtimes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// MissingTools names what an image build needs and this machine lacks.
func MissingTools() error {
	var missing []string
	for _, tool := range [][2]string{{"mmdebstrap", "mmdebstrap"}, {"python3", "python3-venv"}} {
		if _, err := exec.LookPath(tool[0]); err != nil {
			missing = append(missing, fmt.Sprintf("%s is missing: run `apt-get install %s`", tool[0], tool[1]))
		}
	}
	if len(missing) > 0 {
		return errors.New(strings.Join(missing, "; "))
	}
	return nil
}

// A workshop is the folder in which one layer's recipe runs.
type workshop struct {
	dir      string
	progress io.Writer
}

func newWorkshop(dir string, given inputs, progress io.Writer) (*workshop, error) {
	for name, content := range given {
		path := filepath.Join(dir, "inputs", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, content(), 0o644); err != nil {
			return nil, err
		}
	}
	return &workshop{dir, progress}, nil
}

// run shows a line of the recipe's output every few seconds, and its last lines if it fails.
func (w *workshop) run(ctx context.Context, recipe string, args ...string) error {
	script := filepath.Join("inputs", "recipes", recipe)
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `umask 022; exec /bin/sh "$@"`, "sh", script}, args...)...)
	cmd.Dir = w.dir
	cmd.Env = append(os.Environ(), "TMPDIR="+w.dir, "PYTHONDONTWRITEBYTECODE=1", "PIP_NO_CACHE_DIR=1")
	// In namespaces of its own, a recipe that is killed takes all its children and mounts with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS, Setpgid: true, Pdeathsig: unix.SIGKILL,
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", recipe, err)
	}
	var tail []string
	var shown time.Time
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		tail = append(tail[max(0, len(tail)-14):], line)
		if time.Since(shown) > 3*time.Second {
			shown = time.Now()
			fmt.Fprintf(w.progress, "  %.100s\n", strings.TrimSpace(line))
		}
	}
	if err := cmd.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("%s: %w. Its last lines:\n%s", recipe, err, strings.Join(tail, ""))
	}
	return nil
}

// finish removes the inputs, and seals and flushes the rest, so that a power cut cannot leave a hollow layer under a good name.
func (w *workshop) finish() error {
	if err := os.RemoveAll(filepath.Join(w.dir, "inputs")); err != nil {
		return err
	}
	if err := Seal(w.dir); err != nil {
		return err
	}
	dir, err := os.Open(w.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
