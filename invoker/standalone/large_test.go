package standalone

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/buffer"
)

func (f *fixture) codeFiles() []string { return must(filepath.Glob(f.config.DataDir + "/code/*")) }

func (f *fixture) codeThatRuns(name string) whisk.Code {
	f.t.Helper()
	f.invoke(name, "")
	return f.take()[0].Action.Code
}

func TestLargeCodeLivesInOneFileForAsLongAsItsAction(t *testing.T) {
	f := open(t)
	code, digest := randomArchive(1<<20 + 1)
	f.ok("PUT actions/a", withCode(` \n`+code[:76]+`\r\n`+strings.ReplaceAll(code[76:], "/", `\/`)+`\n `), `"code":"`+code+`","binary":true`)
	f.expect("PUT actions/a", withCode(code), http.StatusConflict)
	f.ok("PUT actions/a?overwrite=true", "{"+pairs("parameters", `{"n":1}`)+"}", code)
	same(t, "the files", len(f.codeFiles()), 1)
	must(0, f.Close())

	// A crash can leave a file that the database does not name.
	dir := f.config.DataDir
	must(0, os.WriteFile(dir+"/code/"+whisk.NewID(), nil, 0o600))
	f = open(t, func(c *Config) { c.DataDir = dir })
	same(t, "the files after a start", len(f.codeFiles()), 1)
	running := f.codeThatRuns("a")
	same(t, "the code", []any{running.Digest, running.Archive, running.Bytes == nil}, []any{digest, true, true})

	for _, end := range [][2]string{{"PUT actions/a?overwrite=true", withCode("x()")}, {"PUT actions/a?overwrite=true", sequenceOf("b")}, {"DELETE actions/a", ""}} {
		f.action("b")
		f.ok("PUT actions/a?overwrite=true", withCode(code))
		same(t, "the files after an update", len(f.codeFiles()), 1)
		f.ok(end[0], end[1])
		same(t, "the files after "+end[0], len(f.codeFiles()), 0)
	}
	same(t, "the code of a call that was under way", base64.StdEncoding.EncodeToString(must(io.ReadAll(running.Reader()))) == code, true)
}

func TestReadersOfLargeCodeDoNotMindItsUpdates(t *testing.T) {
	f := open(t)
	code, _ := randomArchive(800 << 10)
	f.ok("PUT actions/a", withCode(code))
	var all sync.WaitGroup
	for _, r := range [][2]string{{"PUT actions/a?overwrite=true", withCode(code)}, {"GET actions/a", ""}, {"GET actions/a", ""}} {
		all.Go(func() {
			for range 8 {
				f.ok(r[0], r[1], code)
			}
		})
	}
	all.Wait()
}

func TestDamagedCodeIsNeverRunAndAnotherDatabasesIsKept(t *testing.T) {
	f := open(t)
	code, _ := randomArchive(1 << 20)
	f.ok("PUT actions/a", withCode(code))
	must(0, f.Close())
	file, dir := f.codeFiles()[0], f.config.DataDir
	must(0, os.WriteFile(file, make([]byte, 1<<20), 0o600))
	f = open(t, func(c *Config) { c.DataDir = dir })
	f.expect("POST actions/a", "", http.StatusInternalServerError)
	must(0, f.Close())

	refused := func(reason string) {
		if _, err := Open(f.config); err == nil || !strings.Contains(err.Error(), reason) || len(f.codeFiles()) != 1 {
			t.Errorf("got %v and the files %q", err, f.codeFiles())
		}
	}
	must(0, os.Truncate(file, 5))
	refused(`the code of "guest/a", is missing or cut short`)
	must(0, os.Remove(dir+"/standalone.db"))
	refused("the code of another database")
}

func TestRaisedSizesAreTheLimits(t *testing.T) {
	const limit = 2 << 20
	f := open(t, func(c *Config) { c.MaxCode, c.MaxPayload = limit, limit })
	f.webAction("arr", "")
	f.ok("PUT triggers/t", "")
	f.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/arr"}`)
	f.ok("GET limits", "", `"maxParameterSize":"2097152 B"`)
	for past, statuses := range [][2]int{{200, 202}, {413, 413}} {
		archive, _ := randomArchive(limit + past)
		value := func(size int) string { return `{"k":"` + strings.Repeat("x", size+past) + `"}` }
		f.expect("PUT actions/a?overwrite=true", withCode(archive), statuses[0])
		f.expect("PUT actions/a?overwrite=true", withCode(strings.Repeat("(", limit+past)), statuses[0])
		f.expect("PUT packages/p?overwrite=true", "{"+pairs("parameters", value(limit-3))+"}", statuses[0])
		f.expect("POST actions/arr?blocking=true", value(limit-8), statuses[0])
		f.expect("POST "+web+"arr.json", value(limit-8), statuses[0])
		f.expect("POST triggers/t", value(limit-8), statuses[1])
		f.take()
	}
}

func TestLargeCallsTakeTurnsAndGiveBackTheirRoom(t *testing.T) {
	const room = 7 << 20
	f := open(t, func(c *Config) { c.MaxPayload = room })
	f.memory.calls = newGate(room)
	params := `{"k":"` + strings.Repeat("x", usualCall) + `"}`
	f.action("a")
	f.action("defaults", pairs("parameters", params))
	f.sequence("s", "a", "defaults")
	f.sequence("outer", "s")
	f.ok("PUT triggers/t", "")
	f.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/a"}`)
	var running atomic.Int32
	f.vms.answer = func(_ context.Context, r invoker.Request) *whisk.Activation {
		defer running.Add(-1)
		if running.Add(1) > 1 || f.memory.calls.bytes.TryAcquire(usualCall) || !json.Valid(r.Params) {
			t.Errorf("%s runs without room of its own", r.Action.Name)
		}
		return &whisk.Activation{ID: r.ActivationID, Namespace: r.Namespace, Response: whisk.Response{Result: r.Params}}
	}
	var calls sync.WaitGroup
	for name, sent := range map[string]string{"a": params, "defaults": "", "outer": params} {
		calls.Go(func() { same(t, name, f.invoke(name, sent) == params, true) })
	}
	f.expect("POST actions/a", params[1:], http.StatusBadRequest)
	f.expect("POST triggers/t", params, http.StatusAccepted)
	calls.Wait()
	same(t, "the actions that ran", len(f.take()), 5)
	same(t, "all the room is free", f.memory.calls.bytes.TryAcquire(room), true)
}

func TestALargeCallDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, none := newGate(usualCall), func() (whisk.KeyValues, error) { return nil, nil }
		must(g.passCall(t.Context(), "n", usualCall+1, none, func() {}))
		must(g.passCall(t.Context(), "n", usualCall, none, func() {}))
		began := time.Now()
		_, err := g.passCall(t.Context(), "n", usualCall+1, none, func() {})
		same(t, "the refusal", fmt.Sprint(time.Since(began), " ", err), "1m0s Too many calls with large parameters are running.")
	})
}

func FuzzAnUploadHasTheCodeThatTheJSONParserFinds(f *testing.F) {
	for _, body := range []string{
		`{"exec":{"code":"a\"\\\/\u00e9\ud83d\uDE00\ud800\ud83d\ude00é😀","main":"code"},"code":"no"}`, `{"EX\u0045C" : {"Code" : "1","jar":"2"}}`,
		`{"exec":{"code":"1","x":{"code":"2"},"code":"3"},"y":{"code":"4"}}`, `{"exec":{"code":"1"},"exec":null}`, `{"exec":{"code":"\u12"}}`,
		`{"exec":{"code":"` + "\n" + `"}}`, `{"exec":{"code":"1`, `{"a\"":["exec",{"code":"1"}],"exec":{"code":""}}`, `}}"":"{`,
	} {
		// The padding puts the end of the first piece at each place in the code.
		for shift := range 50 {
			f.Add(body, uint16(32<<10-28-shift))
		}
		f.Add(body, uint16(0))
	}
	pool := &buffer.Pool{Limits: buffer.Limits{Each: 1 << 50, All: 1 << 50}}
	f.Fuzz(func(t *testing.T, body string, padding uint16) {
		body = strings.Replace(body, `"code":"`, `"code":"`+strings.Repeat("x", int(padding)), 1)
		var want, got actionChange
		var rest bytes.Buffer
		u := upload{newBuffer: pool.New}
		taken := u.split(&rest, strings.NewReader(body)) == nil && utf8.Valid(rest.Bytes()) && json.Unmarshal(rest.Bytes(), &got) == nil
		same(t, "it is taken", taken, utf8.ValidString(body) && json.Unmarshal([]byte(body), &want) == nil)
		if !taken {
			return
		}
		if got.Exec != nil {
			for text, held := range map[*codeText]*buffer.Buffer{got.Exec.Code: u.code, got.Exec.Jar: u.jar} {
				if text != nil {
					*text = must(held.Bytes())
				}
			}
		}
		same(t, "the change", string(must(whisk.Marshal(got))), string(must(whisk.Marshal(want))))
	})
}

func FuzzCodeIsBinaryIfItIsBase64(f *testing.F) {
	for _, text := range []string{"", " ", "QUJD", "\t QQ=\n=\r\n ", "QUI=QUI=", "QU JD", "QUJ", "Q===", "====", "QUJD=", "x()", "QUJD\n \nQUJD"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var form shape
		must(form.Write(text))
		trimmed := bytes.Trim(text, " \t\n\v\f\r")
		content, err := base64.StdEncoding.AppendDecode(nil, trimmed)
		if same(t, "it is binary", form.binary(), err == nil && len(content) > 0); form.binary() {
			same(t, "its text and size", []any{text[form.start:form.end], form.digits * 3 / 4}, []any{trimmed, int64(len(content))})
		}
	})
}
