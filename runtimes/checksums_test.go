package runtimes

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestAnyChangeToALayerIsNamedAndACopyIsNoChange(t *testing.T) {
	const rot = `time=$(stat -c %y root); echo rood >root; touch -d "$time" root`
	for _, c := range []struct {
		change  string
		readAll bool
		want    string
	}{
		{"true", true, "<nil>"},
		{"touch -d yesterday root tree/file; echo >tree/added", false, "<nil>"},
		{"rm root", false, "/root is missing"},
		{"rm -r tree", false, "/tree/file is missing"},
		{": >root", false, "/root has 0 bytes, and was built with 5"},
		{"echo rood >root", false, "/root has changed"},
		{"ln -sf elif tree/link", true, "/tree/link has changed"},
		{rot, true, "/root has changed"},
		{rot, false, "<nil>"},
		{"rm checksums.json", false, "checksums.json: no such file"},
		{"rm checksums.json; echo {} >checksums.json", false, "checksums.json is no list"},
	} {
		dir := t.TempDir()
		shell := func(script string) {
			if output, err := exec.Command("env", "-C", dir, "sh", "-ec", script).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v: %s", script, err, output)
			}
		}
		shell("echo root >root; mkdir tree; echo file >tree/file; ln -s file tree/link")
		if err := Seal(dir); err != nil {
			t.Fatal(err)
		}
		shell(c.change)
		// What one process has found by reading, another finds without.
		for _, readAll := range []bool{c.readAll, false} {
			if got := fmt.Sprint((&inspector{}).inspect(dir, readAll)); !strings.Contains(got, c.want) {
				t.Errorf("after %s: got %s, want %s", c.change, got, c.want)
			}
		}
	}
}
