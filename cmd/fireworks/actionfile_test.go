package main

import (
	"archive/zip"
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
		{actionFile{}, "a.py", "\xff\xfe#\x00", `python:default "" "\xff\xfe#\x00" false`},
		{actionFile{kind: "go:1.20"}, "exec", "\x7fELF\x00", `go:1.20 "" "\x7fELF\x00" true`},
		{actionFile{native: true}, "a.py", "#!", `blackbox "openwhisk/dockerskeleton" "#!" false`},
		{actionFile{docker: "a/b"}, "", "", `blackbox "a/b" "" false`},
	} {
		path := ""
		if c.name != "" {
			path = saved(t, c.name, c.content)
		}
		request, _, err := c.flags.request(t.Context(), path, 48<<20, &platform.Settings{})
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

func TestAnArchivesEntryFileGivesItsKind(t *testing.T) {
	for names, want := range map[string]string{
		"index.cjs": "nodejs:default", "./index.mjs": "nodejs:default", "package.json lib/app.js": "nodejs:default",
		"package.json __main__.py": "python:default", "__main__.py web/index.js": "python:default",
		"app/ app/package.json app/__main__.py __MACOSX/app/._a .DS_Store": "python:default", `app\index.js`: "nodejs:default",
		"a/index.js b/index.js": "", "app.js": "",
	} {
		var content strings.Builder
		w := zip.NewWriter(&content)
		for name := range strings.FieldsSeq(names) {
			_, _ = w.Create(name)
		}
		_ = w.Close()
		request, _, err := (&actionFile{}).request(t.Context(), saved(t, "a.zip", content.String()), 1<<20, &platform.Settings{})
		if request.Action.Kind != want || want == "" && !strings.Contains(fmt.Sprint(err), "has no index.js") {
			t.Errorf("%s gave %q, %v", names, request.Action.Kind, err)
		}
	}
}

func TestAFolderIsAnActionOfItsName(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tool.js")
	if err := os.Rename(filepath.Dir(saved(t, "__main__.py", "")), dir); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for _, path := range []string{".", dir} {
		request, _, err := (&actionFile{}).request(t.Context(), path, 1<<20, &platform.Settings{})
		if a := request.Action; err != nil || a.Name != "tool.js" || a.Kind != "python:default" || !a.Code.Archive {
			t.Errorf("%s gave %+v, %v", path, a, err)
		}
	}
}

func TestALargeFileIsUsedWhereItLies(t *testing.T) {
	path := saved(t, "a.zip", "")
	if err := os.Truncate(path, 49<<20); err != nil {
		t.Fatal(err)
	}
	request, _, err := (&actionFile{kind: "nodejs:20"}).request(t.Context(), path, 49<<20, &platform.Settings{})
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
		{runCommand(), []string{"--docker", "a", "-P", saved(t, "p.json", `{"a": "`+"\xe9"+`"}`)}, "p.json: it is not UTF-8 text"},
		{runCommand(), []string{"--docker", "a", "-P", saved(t, "p.json", "{\x00}\x00")}, "p.json: it is not UTF-8 text"},
		{runCommand(), []string{"--docker", "a", "-p", "name\x00Zo\xeb"}, "it is not UTF-8 text"},
		{runCommand(), []string{"--docker", "a", "--watch"}, "--watch needs a file"},
		{runCommand(), []string{"absent.js", "--watch"}, "absent.js: no such file"},
		{runCommand(), []string{os.DevNull, "--watch"}, "neither a file nor a folder"},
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
