package folder

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"fireworks/runtimes/agent/archive"
)

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func pack(t *testing.T, dir string, ours Ours) Packed {
	t.Helper()
	packed, err := Pack(t.Context(), dir, 1<<20, ours)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func TestOnlyAChangeToTheActionChangesItsArchive(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, "mkdir lib data; echo 1 >index.js; echo 2 >lib/a.js")
	ours := OursOf(filepath.Join(dir, "data"))
	for _, c := range []struct {
		script  string
		changes bool
	}{
		{"touch -d 2001-01-01 index.js lib; chmod 600 lib/a.js", false},
		{"cp index.js new; mv new index.js", false},
		{"mkdir .git lib/__pycache__; touch .git/index lib/__pycache__/a.pyc .index.js.swp index.js~ '#a#' data/state; ln -s me@host .#a; mkfifo pipe", false},
		{"echo 3 >lib/a.js", true}, {"chmod +x index.js", true}, {"mv lib/a.js lib/b.js", true}, {"touch .env", true}, {"mkdir empty", true},
	} {
		before := pack(t, dir, ours).Zip
		if shell(t, dir, c.script); bytes.Equal(before, pack(t, dir, ours).Zip) == c.changes {
			t.Errorf("%s: want a change: %v", c.script, c.changes)
		}
	}
}

func TestLinksWithinTheFolderHoldAndOthersAreNotFollowed(t *testing.T) {
	above, guest := t.TempDir(), t.TempDir()
	shell(t, above, `echo secret >outside; mkdir app; ln -s app alias; cd app
		mkdir -p node_modules/.bin node_modules/tool virtualenv/bin virtualenv/lib; touch virtualenv/pyvenv.cfg
		printf '#!/bin/sh\necho ran' >node_modules/tool/cli; chmod +x node_modules/tool/cli; echo inside >virtualenv/lib/a
		ln -s ../tool/cli node_modules/.bin/tool; ln -s lib virtualenv/lib64; ln -s /bin/sh virtualenv/bin/python
		ln -s "$PWD/virtualenv/lib/a" absolute; ln -s ../app/absolute around; ln -s ../outside out; ln -s absent dangling; ln -s . loop`)
	packed := pack(t, filepath.Join(above, "alias"), nil)
	if err := archive.Unpack(packed.Zip, guest); err != nil {
		t.Fatal(err)
	}
	shell(t, above, "rm -r app")
	got := shell(t, guest, "node_modules/.bin/tool; cat virtualenv/lib64/a absolute loop/around; readlink out dangling virtualenv/bin/python")
	if want := "ran\ninside\ninside\ninside\n../outside\nabsent\n/bin/sh\n"; got != want || !slices.Equal(packed.Outward, []string{"out"}) {
		t.Errorf("got %q, and %q lead out", got, packed.Outward)
	}
}

func TestAFolderPastALimitIsRefusedWithItsLargestPart(t *testing.T) {
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	for script, want := range map[string]string{
		"true":                             "larger than the limit of 1 MB as a zip; models in it has at least 2 MB",
		"truncate -s 1T video":             "more than the limit of 400 MB before compression; video in it",
		"rm -r models index.js; mkdir .hg": "is empty",
	} {
		dir := t.TempDir()
		shell(t, dir, "mkdir models; touch index.js")
		if err := os.WriteFile(filepath.Join(dir, "models", "a"), noise, 0o600); err != nil {
			t.Fatal(err)
		}
		shell(t, dir, script)
		if _, err := Pack(t.Context(), dir, 1<<20, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", script, err)
		}
	}
}

func TestAWatchNoticesEachWayToSave(t *testing.T) {
	// These follow each save, so a watch that took one of them for a save would name it.
	const noise = "touch other app/.a.js.swp app/.git/index app/data/state app/a.js~ || true"
	for _, c := range []struct{ watched, script, want string }{
		{"p.json", "echo 1 >p.json", "p.json"},
		{"p.json", "echo 1 >new; mv new p.json", "p.json"},
		{"p.json", "mv p.json p.json~; echo 1 >p.json", "p.json"},
		{"p.json", "rm p.json", "p.json"},
		{"link", "sed -i s/a/b/ app/lib/b.js", "app/lib/b.js"},
		{"absent/a.js", "mkdir absent", "absent"},
		{"app", "echo 1 >app/lib/b.js", "app/lib/b.js"},
		{"app/", "mkdir app/new", "app/new"},
		{"app", "mv app old; mkdir app", "app"},
	} {
		t.Run(c.script, func(t *testing.T) {
			dir, err := resolve(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			t.Chdir(dir)
			shell(t, dir, "mkdir -p app/lib app/.git app/data; touch p.json app/a.js app/lib/b.js; ln -s app/lib/b.js link")
			watch, err := NewWatch([]string{c.watched}, OursOf("app/data"))
			if err != nil {
				t.Fatal(err)
			}
			defer watch.Close()
			shell(t, dir, c.script+"\n"+noise)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if got, err := watch.Wait(ctx); got != filepath.Join(dir, c.want) {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
