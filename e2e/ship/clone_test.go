package ship

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const commandTimeout = 10 * time.Minute

// A clone is a user's own copy of the repository.
type clone struct {
	dir string
	// asBuilder starts a command as the user who built this test. The Go caches are theirs, and root must not write there.
	asBuilder []string
}

// newClone gives the folder to the builder, and clones the checkout into it by a URL. What is not committed yet comes
// along: any other source would need a guest image of its own, which would displace the checkout's from the cache.
func newClone(t *testing.T, folder string) clone {
	t.Helper()
	self, err := os.Stat("/proc/self/exe")
	check(t, err)
	builder := self.Sys().(*syscall.Stat_t)
	check(t, os.Chown(folder, int(builder.Uid), int(builder.Gid)))
	c := clone{filepath.Join(folder, "clone"), []string{
		"setpriv", fmt.Sprint("--reuid=", builder.Uid), fmt.Sprint("--regid=", builder.Gid), "--init-groups",
		"env", "-u", "MAKEFLAGS", "-u", "PREFIX", "-u", "DESTDIR", "GIT_CONFIG_GLOBAL=/dev/null",
	}}
	checkout, err := filepath.Abs("../..")
	check(t, err)
	const script = `
		git init --quiet --bare "$2"
		git --git-dir "$2" --work-tree "$1" add --all
		git --git-dir "$2" --work-tree "$1" -c user.name=test -c user.email=test@example.com commit --quiet --message test
		git clone --quiet "file://$2" "$3"
		rm -rf "$2"
		ln -sT "$1/.tools" "$3/.tools"`
	run(t, checkout, append(c.asBuilder, "sh", "-ec", script, "sh", checkout, filepath.Join(folder, "origin.git"), c.dir)...)
	return c
}

func (c clone) run(t *testing.T, command ...string) string {
	t.Helper()
	return run(t, c.dir, append(c.asBuilder, command...)...)
}

// execute returns both streams of a command.
func execute(dir string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.WaitDelay = dir, 10*time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return string(bytes.TrimSpace(output)), err
}

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	output, err := execute(dir, command...)
	check(t, err)
	return output
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(content)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
