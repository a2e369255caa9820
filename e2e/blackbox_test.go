package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

const blackbox = "blackbox"

// A surroundings is what the server of the image static reports.
type surroundings struct {
	Run, Init                            object
	Environment                          map[string]string
	Args                                 []string
	UID, GID, PID, CPUs, Runs            int
	Cwd, Hostname, MemoryMax, Token, Got string
}

var logTime = regexp.MustCompile(`(?m)^\S+ +`)

func (r record) lines() string { return logTime.ReplaceAllString(r.log(), "") }

func TestAnImageWithOneStaticProgramRunsAsItsConfigurationSays(t *testing.T) {
	s, code := serveImages(t), "any <text> \"é\"\n"
	d := s.deploy(t, "static", action{
		kind: blackbox, image: pushed("static"), code: code, main: "go", limits: object{"memory": 128},
		parameters: []object{{"key": "SETTING", "value": 7, "init": true}},
	}).snapshotted()
	r := d.invoke(object{"get": "http://" + testbed.PublicName + ":" + testbed.WebPort + "/whoami", "n": 1 << 60, "writeMiB": 200})
	got := result[surroundings](t, r)
	equal(t, "the process", []any{got.Args, got.UID, got.GID, got.PID, got.Cwd, got.MemoryMax, got.Got},
		[]any{[]string{"/server", "from-entrypoint", "from cmd"}, 1234, 5678, 1, "/work", fmt.Sprint(128 << 20), testbed.HostIP})
	equal(t, "the environment", got.Environment, object{
		"FROM_IMAGE": "static", "HOME": "/", "HOSTNAME": got.Hostname, "__OW_API_HOST": "http://198.18.0.1:3233",
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	})
	contains(t, "the host name", got.Hostname, r.VM[:8])
	equal(t, "/init", got.Init, object{
		"name": "static", "main": "go", "binary": false, "codeLength": len(code), "codeSHA256": fmt.Sprintf("%x", sha256.Sum256([]byte(code))),
		"env": object{
			"SETTING": "7", "__OW_ACTION_NAME": "/guest/static", "__OW_ACTION_VERSION": "0.0.1", "__OW_NAMESPACE": "guest",
			"__OW_API_HOST": "http://198.18.0.1:3233", "__OW_ACTIVATION_ID": r.ActivationID,
			"__OW_TRANSACTION_ID": got.Run["transaction_id"], "__OW_DEADLINE": at(got.Init, "env", "__OW_DEADLINE").(string),
		},
	})
	contains(t, "/run", string(r.Response.Result), `"activation_id":"`+r.ActivationID, `"action_name":"/guest/static"`, `"namespace":"guest"`, `"deadline":"1`, `"n":1152921504606846976`)
	equal(t, "the record", []any{r.Start, r.Reason, r.Annotations.Get("kind"), r.Annotations.Get("initTime") != nil}, []any{invoker.Restore, "", blackbox, true})

	r = d.invoke(object{"stdout": "one\nno newlineXXX_THE_END_OF_A_WHISK_ACTIVATION_XXX\nX"})
	equal(t, "the second call", []any{r.Start, result[surroundings](t, r).Runs, r.lines()}, []any{invoker.Hot, 2, "stdout: one\nstdout: no newline\nstdout: X"})
	d.answers(object{"body": "[1]"}, []int{1})
	d.fails(object{"body": `{"error": {"a": 1}, "b": 2}`}, applicationError, `{"error":{"a":1}}`)

	// Each of these ends its VM, so the next has a process of its own.
	const invalid, exited = "The action did not produce a valid JSON or JSON Array response", "The action did not produce a valid response and exited unexpectedly."
	for _, c := range []struct {
		params object
		want   any
	}{
		{object{"status": 502, "body": `{"error": {"a": 1}}`}, object{"a": 1}},
		{object{"status": 500, "body": `{"a":1}`}, invalid + `: {"a":1}`},
		{object{"body": "text"}, invalid + ": text"},
		{object{"body": ""}, invalid + "."},
		{object{"exit": 0}, exited},
		{object{"allocateMiB": 200}, "The action exhausted its memory and was aborted."},
	} {
		c.params["stderr"] = "last words"
		r := d.fails(c.params, developerError)
		equal(t, fmt.Sprint("the result of ", c.params), r.Response.Result, object{"error": c.want})
		equal(t, "its log", r.lines(), "stderr: last words\nstderr: The action did not initialize or run as expected. Log data might be missing.")
	}
	if again := result[surroundings](t, d.invoke(nil)); again.Token == got.Token || again.Runs != 1 {
		t.Errorf("a new VM has an old process: %+v", again)
	}

	t.Run("a snapshot of the process", func(t *testing.T) {
		d := s.deploy(t, "started", action{kind: blackbox, image: pushed("static"), annotations: object{
			"fireworks-snapshot": true, "fireworks-reuse": false, "fireworks-warmup": []object{{}, {}},
		}}).snapshotted()
		r := d.invoke(nil)
		first, second := result[surroundings](t, r), result[surroundings](t, d.invoke(nil))
		equal(t, "the clones", []any{second.Token, second.Runs, second.Init["codeLength"], r.Annotations.Get("initTime")}, []any{first.Token, 3, 0, nil})
	})
	t.Run("the command run", func(t *testing.T) {
		c := succeeds(t, "run", "--docker", pushed("static"), "--allow-registry", registry, "-p", "body", `"[7]"`)
		equal(t, "its output", c.stdout.String(), "[7]\n")
	})
	t.Run("standbys", func(t *testing.T) {
		s.call("DELETE", "actions/static", nil)
		s.stop()
		d := serveImages(t, "--standby", "1").deploy(t, "waiting", action{kind: blackbox, image: pushed("static"), annotations: fresh}).snapshotted()
		tokens := map[string]bool{}
		eventually(t, "a standby has served", func() bool {
			r := d.invoke(nil)
			token := result[surroundings](t, r).Token
			equal(t, "a repeated token", tokens[token], false)
			tokens[token] = true
			return r.Start == invoker.Standby
		})
	})
}

func TestAnImageThatCannotRunGivesOneClearError(t *testing.T) {
	notNested(t)
	s := serveImages(t)
	const short = 5000
	for name, c := range map[string]struct {
		action action
		want   []string
	}{
		"missing":  {action{image: registry + "/nothing"}, []string{"Failed to pull container image '" + registry + "/nothing'."}},
		"locked":   {action{image: push(lockedRegistry+"/static:1", builtImage("static"))}, []string{"Failed to pull", "login"}},
		"unlisted": {action{image: "127.0.0.1:5002/static"}, []string{"Failed to pull", "--allow-registry"}},
		"arm": {
			action{image: pushVariant(registry+"/arm:1", func(c *v1.ConfigFile) { c.Architecture = "arm64" })}, []string{"Failed to pull", "arm64", "amd64"},
		},
		"deaf": {
			action{image: pushVariant(registry+"/deaf:1", withVariable("NEVER_LISTEN=1")), limits: object{"timeout": short}},
			[]string{fmt.Sprint(short, " milliseconds during initialization. The image's server did not listen on port 8080.")},
		},
		"no-program": {
			action{image: pushVariant(registry+"/empty:1", func(c *v1.ConfigFile) { c.Config.Entrypoint = []string{"nothing"} })},
			[]string{`"executable file not found in image ` + registry + `/empty:1"`},
		},
		"refusing": {
			action{image: pushed("static"), parameters: []object{{"key": "FAIL_INIT", "value": "not today", "init": true}}}, []string{`{"error":"not today"}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.action.kind, c.action.annotations = blackbox, unsnapshotted
			r := s.deploy(t, name, c.action).fails(nil, developerError, c.want...)
			equal(t, "it has a log", len(r.Logs) > 0, r.VM != "")
		})
	}
}

func TestAMovedTagIsNoticedByTheNextNewVMAndALoginServesOneNamespace(t *testing.T) {
	notNested(t)
	logins := filepath.Join(t.TempDir(), "config.json")
	login := base64.StdEncoding.EncodeToString([]byte(alice.Username + ":" + alice.Password))
	check(t, os.WriteFile(logins, fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, lockedRegistry, login), 0o600))
	s, reference := serveImages(t, "--registry-auth", "guest="+logins), lockedRegistry+"/moving:stable"
	d := s.deploy(t, "moving", action{kind: blackbox, image: pushVariant(reference, withVariable("RELEASE=1"))}).snapshotted()
	release := func() string { return result[surroundings](t, d.invoke(nil)).Environment["RELEASE"] }
	equal(t, "the release", release(), "1")

	other := *s
	other.key = strings.TrimSpace(succeeds(t, "namespace", "create", "other"+whisk.NewID()[:6]).stdout.String())
	other.deploy(t, "borrowed", action{kind: blackbox, image: reference}).fails(nil, developerError, "Failed to pull", "login")

	pushVariant(reference, withVariable("RELEASE=2"))
	equal(t, "the release in the same VM", release(), "1")
	d.fails(object{"exit": 1}, developerError)
	equal(t, "the release in the next", release(), "2")
}

func TestAnImagesCompilerRunsOnceAndItsProgramsStartInEachClone(t *testing.T) {
	s := serveImages(t, "--kind-image", "sh:1="+pushed("shell"))
	const script = `echo out; echo err >/dev/stderr; echo "[\"$BUILD\", \"$(id -un) $HOME $__OW_ACTIVATION_ID\", $1]"`
	d := s.deploy(t, "compiled", action{kind: "sh:1", code: script, annotations: fresh}).snapshotted()
	r := d.invoke(object{"a": "é"})
	first, second := result[[]any](t, r), result[[]any](t, d.invoke(nil))
	equal(t, "the answer", first[1:], []any{"action /action " + r.ActivationID, object{"a": "é"}})
	equal(t, "the compilation, and its length", []any{second[0], len(first[0].(string))}, []any{first[0], 32})
	contains(t, "the log", r.lines(), "stdout: out", "stderr: err")
	equal(t, "the number of lines", len(r.Logs), 2)

	t.Run("code that needs no compiler", func(t *testing.T) {
		code := zipOf(entry{name: "exec", content: "#!/bin/sh\necho \"[$(ls action | wc -l)]\""})
		r := s.deploy(t, "script", action{kind: "sh:1", code: code}).snapshotted().answers(nil, []int{1})
		equal(t, "the start and the reason", []any{r.Start, r.Reason}, []any{invoker.Restore, ""})
	})
	t.Run("no code", func(t *testing.T) {
		s.deploy(t, "bare", action{kind: blackbox, image: pushed("shell"), annotations: unsnapshotted}).answers(nil, object{"builtIn": true, "parameters": object{}})
	})
	t.Run("a fault in the source", func(t *testing.T) {
		s.deploy(t, "faulty", action{kind: "sh:1", code: "if then"}).fails(nil, developerError, "syntax error")
	})
}

const phpSource = `<?php $drawn = mt_rand(); function main(array $p): array { echo "hello\n"; return ["sum" => array_sum($p["terms"]), "drawn" => $GLOBALS["drawn"] ?? mt_rand()]; }`

func TestPHPRunsAsAKindAndAKindOfOursCanBeOverridden(t *testing.T) {
	notNested(t)
	s := serveImages(t, "--kind-image", "php:8.1="+pushed("php"), "--kind-image", "nodejs:14="+pushed("static"))
	d := s.deploy(t, "php", action{kind: "php:default", code: phpSource, annotations: fresh}).snapshotted()
	type answer struct{ Sum, Drawn int }
	r := d.invoke(object{"terms": []int{1, 2}})
	first, second := result[answer](t, r), result[answer](t, d.invoke(object{"terms": []int{}}))
	equal(t, "the calls", []any{first.Sum, first.Drawn != second.Drawn, r.lines(), r.Kind}, []any{3, true, "stdout: hello", "php:8.1"})

	// That server writes no markers, which a kind's should.
	old := s.deploy(t, "old", action{kind: "nodejs:14", code: echo, annotations: object{"fireworks-snapshot": false}})
	r = old.invoke(nil)
	equal(t, "what ran", []any{result[surroundings](t, r).Cwd, r.Kind, r.lines()},
		[]any{"/work", "nodejs:14", "stderr: There was an issue while collecting your logs. Data might be missing."})
}

func TestAnImageThatIsRemovedForRoomTakesItsSnapshotsAlong(t *testing.T) {
	notNested(t)
	useDataDir(t, t.TempDir())
	s := serveImages(t, "--image-disk", "20")
	var first deployed
	for n := range 3 {
		image := pushVariant(fmt.Sprint(registry, "/crowded:", n), withVariable(fmt.Sprint("N=", n)))
		if d := s.deploy(t, fmt.Sprint("crowded", n), action{kind: blackbox, image: image}).snapshotted(); n == 0 {
			first = d
		}
	}
	images := map[string]bool{}
	for _, entry := range snapshotter.List(dataDir) {
		images[entry.Image] = true
	}
	equal(t, "the images that have snapshots", len(images), 2)
	equal(t, "the first action's image", result[surroundings](t, first.invoke(nil)).Environment["N"], "0")
}
