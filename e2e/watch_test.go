package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAWatchedFolderRunsAgainOnEachSave(t *testing.T) {
	checkForLeaks(t)
	dir, params := filepath.Join(t.TempDir(), "watched"), tempFile(t, "params.json", `{"n": 1}`)
	check(t, os.Mkdir(dir, 0o755))
	save := func(path, content string) {
		check(t, os.WriteFile(path+"~", []byte(content), 0o644))
		check(t, os.Rename(path+"~", path))
	}
	save(dir+"/index.cjs", "const word = require('./word.js'); let calls = 0; exports.main = ({ n }) => [word, n, ++calls];")
	save(dir+"/word.js", "\nmodule.exports = 'caf\xe9';")
	c := newCommand(t, "run", dir, "--watch", "-P", params, "-t", "300000")
	check(t, c.Start())
	runs := 0
	ran := func() {
		runs++
		eventually(t, "it has run", func() bool { return strings.Count(c.stderr.String(), "\nwatching ") >= runs })
	}
	ran()
	contains(t, "standard error", c.stderr.String(), "the source is not UTF-8 ("+dir+"/word.js, line 2)")

	save(dir+"/word.js", "\xff\xfe"+strings.Join(strings.Split("module.exports='caf", ""), "\x00")+"\x00\xe9\x00'\x00")
	ran()
	save(params, `{"n": 2}`)
	ran()
	check(t, c.Process.Signal(syscall.SIGINT))
	_ = c.Wait()
	equal(t, "standard output", c.stdout.String(), `["café",1,1]`+"\n"+`["café",2,1]`+"\n")
	log := c.stderr.String()
	equal(t, "the exit status, snapshots and restores", []int{c.ProcessState.ExitCode(), strings.Count(log, "\nmade a snapshot in "), strings.Count(log, "\nrestore: ")}, []int{130, 1, 2})
}
