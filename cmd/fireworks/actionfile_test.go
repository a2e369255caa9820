package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/platform"
)

func saved(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileAndItsFlagsMakeAnAction(t *testing.T) {
	for _, c := range []struct {
		flags         actionFile
		name, content string
		want          string
	}{
		{actionFile{}, "a.JAR", "x", `java:default "" "x" true`},
		{actionFile{}, "a.go", "\uFEFFx", `go:default "" "x" false`},
		{actionFile{}, "a.php", "\xff\xfex\x00", `php:default "" "x" false`},
		{actionFile{}, "a.rb", "x", `ruby:default "" "x" false`},
		{actionFile{}, "a.rs", "x", `rust:default "" "x" false`},
		{actionFile{}, "a.swift", "x", `swift:default "" "x" false`},
		{actionFile{}, "a.py", "#\xe9", `python:default "" "#\xe9" false`},
		{actionFile{kind: "go:1.20"}, "exec", "\x7fELF\x00", `go:1.20 "" "\x7fELF\x00" true`},
		{actionFile{native: true}, "a.py", "#!", `blackbox "openwhisk/dockerskeleton" "#!" false`},
		{actionFile{docker: "a/b"}, "", "", `blackbox "a/b" "" false`},
	} {
		path := ""
		if c.name != "" {
			path = saved(t, c.name, c.content)
		}
		request, _, err := c.flags.request(path, 48<<20, &platform.Settings{})
		if err != nil {
			t.Fatal(err)
		}
		a := request.Action
		code, _ := io.ReadAll(a.Code.Reader())
		if got := fmt.Sprintf("%s %q %q %v", a.Kind, a.Image, code, a.Code.Archive); got != c.want {
			t.Errorf("%s gave %s, not %s", c.name, got, c.want)
		}
	}
}

func TestALargeFileIsUsedWhereItLies(t *testing.T) {
	path := saved(t, "a.zip", "")
	if err := os.Truncate(path, 49<<20); err != nil {
		t.Fatal(err)
	}
	request, _, err := (&actionFile{kind: "nodejs:20"}).request(path, 49<<20, &platform.Settings{})
	if code := request.Action.Code; err != nil || code.Size() != 49<<20 || code.Bytes != nil || !code.Archive {
		t.Errorf("got %d bytes, %d of them on the heap, and %v", code.Size(), len(code.Bytes), err)
	}
}

func TestWhatCannotRunIsRefusedBeforeAnyVM(t *testing.T) {
	jar := saved(t, "a.jar", "x")
	for _, c := range []struct {
		command *cobra.Command
		args    []string
		want    string
	}{
		{annotateCommand(), []string{jar}, "java:8 runs on the image openwhisk/java8action:nightly"},
		{runCommand(), []string{saved(t, "a.js", strings.Repeat("x", 1<<20+1)), "--max-code-size", "1"}, "larger than the limit of 1 MB"},
		{runCommand(), []string{"--docker", "a", "-P", saved(t, "p", strings.Repeat(" ", 2<<20+1)), "--max-payload", "2"}, "larger than the limit of 2 MB"},
		{runCommand(), []string{jar, "--max-code-size", "1025"}, "from 1 to 1024"},
		{standaloneCommand(), []string{"--max-payload", "65"}, "from 1 to 64"},
		{invokerCommand(), []string{"--max-payload", "0"}, "from 1 to 64"},
		{runCommand(), []string{jar}, "add --main"},
		{runCommand(), []string{"--native"}, "accepts 1 arg"},
		{runCommand(), []string{"--docker", "a b"}, "could not parse image name"},
		{runCommand(), []string{"--docker", "a", "--kind", "go:1.20"}, "[docker kind] were all set"},
		{runCommand(), []string{jar, "--kind", "blackbox"}, "give --docker IMAGE"},
	} {
		c.command.SetArgs(c.args)
		c.command.SilenceErrors, c.command.SilenceUsage = true, true
		if err := c.command.Execute(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v", c.args, err)
		}
	}
}
