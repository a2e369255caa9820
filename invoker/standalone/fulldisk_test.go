package standalone

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

const diskVariable = "FIREWORKS_TEST_DISK"

// onSmallDisk runs the calling test again in a mount namespace of its own, and there gives it a small file system.
func onSmallDisk(t *testing.T, test func(dir string)) {
	if dir := os.Getenv(diskVariable); dir != "" {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=96m"); err != nil {
			t.Skipf("a small disk needs the right to mount a tmpfs: %v", err)
		}
		test(dir)
		return
	}
	again := osexec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	again.Env = append(os.Environ(), diskVariable+"="+t.TempDir())
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	switch output, err := again.CombinedOutput(); {
	case errors.Is(err, os.ErrPermission):
		t.Skipf("a small disk needs the right to make a mount namespace: %v", err)
	case err != nil:
		t.Fatalf("%v\n%.5000s", err, output)
	case strings.Contains(string(output), "--- SKIP"):
		t.Skipf("%s", output)
	}
}

// fill takes all the room that is free, and returns the file that has it.
func fill(t *testing.T, dir string) string {
	file := must(os.OpenFile(filepath.Join(dir, "filler"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	defer file.Close()
	block := make([]byte, 1<<20)
	for range 100 {
		if _, err := file.Write(block); errors.Is(err, unix.ENOSPC) {
			return file.Name()
		}
	}
	t.Fatal("the disk does not fill")
	return ""
}

func TestAFullDiskIsReportedAndCallsGoOn(t *testing.T) {
	onSmallDisk(t, func(dir string) {
		f := open(t, func(c *Config) { c.DataDir = dir })
		code, _ := randomArchive(3 << 20)
		f.ok("PUT actions/echo", withCode(code))
		f.ok("GET /healthz", "")
		filler := fill(t, dir)

		f.expect("GET /healthz", "", http.StatusServiceUnavailable, "disk is full")
		f.expect("PUT actions/new", withCode(code), http.StatusInternalServerError, "disk is full")
		f.expect("GET actions/new", "", http.StatusNotFound)
		f.ok("GET actions/echo", "", code)
		f.ok("GET /ping", "")
		for i := range 50 {
			params := fmt.Sprintf(`{"n":%d}`, i)
			f.ok("GET activations/"+idOf(f.ok("POST actions/echo?blocking=true", params, params)), "", params)
		}
		f.expect("GET /healthz", "", http.StatusServiceUnavailable, "disk is full")

		must(0, os.Remove(filler))
		f.ok("GET activations?count=true", "", `{"activations":50}`)
		f.ok("GET /healthz", "")
		f.ok("PUT actions/new", withCode(code))
	})
}

func TestOnAFullDiskEachAnsweredCallKeepsItsRecordThroughAStop(t *testing.T) {
	onSmallDisk(t, func(dir string) {
		here := func(c *Config) { c.DataDir = dir }
		f := open(t, here)
		f.action("echo")
		f.ok("PUT triggers/t", "{}")
		f.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/echo"}`)
		filler := fill(t, dir)
		params := `{"k":"` + strings.Repeat("x", 900<<10) + `"}`
		var answered []string
		for range 100 {
			fill(t, dir)
			if got := f.send("POST actions/echo?blocking=true", params); got.Code == http.StatusOK {
				answered = append(answered, idOf(got.Body.String()))
			} else {
				same(t, "the refusal", []any{got.Code, strings.Contains(got.Body.String(), "disk is full")}, []any{http.StatusInternalServerError, true})
				break
			}
		}
		if len(answered) == 0 || len(answered) == 100 {
			t.Errorf("%d calls were answered", len(answered))
		}
		f.expect("POST triggers/t", params, http.StatusInternalServerError, "disk is full")
		same(t, "calls that ran", len(f.take()), len(answered))
		if err := f.Close(); err != nil {
			t.Errorf("the stop: %v", err)
		}

		// A killed server would have left the promise of a record.
		promise := filepath.Join(dir, "spool", answered[0])
		must(0, os.Rename(promise+".ended", promise+".promised"))
		fill(t, dir)
		f = open(t, here)
		f.expect("GET /healthz", "", http.StatusServiceUnavailable, "disk is full")
		for _, id := range answered {
			f.ok("GET activations/"+id, "", params)
		}
		must(0, os.Remove(filler))
		f.ok("GET activations?count=true", "", fmt.Sprintf(`{"activations":%d}`, len(answered)))
	})
}

func TestAServerThatStartsOnAnAlmostFullDiskStillHoldsBackRoomForRecords(t *testing.T) {
	onSmallDisk(t, func(dir string) {
		filler := fill(t, dir)
		must(0, os.Truncate(filler, must(os.Stat(filler)).Size()-37<<20))
		f := open(t, func(c *Config) { c.DataDir = dir })
		f.action("echo")
		fill(t, dir)
		f.ok("POST actions/echo?blocking=true", `{"n":1}`, `{"n":1}`)
	})
}

func TestAResultThatTheDiskCannotKeepIsNotAcknowledged(t *testing.T) {
	onSmallDisk(t, func(dir string) {
		f := open(t, func(c *Config) { c.DataDir = dir })
		f.action("a")
		f.vms.answer = func(_ context.Context, r invoker.Request) *whisk.Activation {
			fill(t, dir)
			return &whisk.Activation{
				ID: r.ActivationID, Namespace: r.Namespace, Start: time.Now().UnixMilli(),
				Logs: []string{strings.Repeat("x", 40<<20)}, Response: whisk.Response{Result: []byte("{}")},
			}
		}
		id := idOf(f.expect("POST actions/a?blocking=true", "", http.StatusInternalServerError, "disk is full"))
		f.ok("GET activations/"+id, "", "disk is full")
	})
}
