package standalone

import (
	"io"
	"net/http"
	"os"
	"testing"
	"time"
)

// The sample is a data folder as `kill -9` leaves it, with records in the database, one in the spool and one promised.
func TestADataFolderOfFormat1OpensWhole(t *testing.T) {
	served := decode[struct{ Key, Entities, Activations string }](string(must(os.ReadFile("testdata/format1.json"))))
	f := open(t, func(c *Config) {
		c.Retention.Age = 200 * 365 * 24 * time.Hour
		must(0, os.CopyFS(c.DataDir, os.DirFS("testdata/format1")))
	}).as(served.Key)
	same(t, "the entities", f.everything(), served.Entities)
	same(t, "the records", f.ok("GET activations?docs=true", ""), served.Activations)
	f.invoke("a", "")
	same(t, "the code", string(f.take()[0].Action.Code.Bytes), "x()")
}

func TestADataFolderOfFormat1TakesAlarmsAndRoutesAndLosesNothing(t *testing.T) {
	served := decode[struct{ Key string }](string(must(os.ReadFile("testdata/format1.json"))))
	f := open(t, func(c *Config) { must(0, os.CopyFS(c.DataDir, os.DirFS("testdata/format1"))) }).as(served.Key)
	f.ok("PUT triggers/added", "")
	before := f.everything()
	f.feed("once", "CREATE", "added", `,"date":"9999-01-01"`, http.StatusOK)
	f.ok(createAPI, routeTo("/shop /x GET a"))
	must(0, f.Close())

	f = f.afterKill(t).as(served.Key)
	same(t, "the entities", f.everything(), before)
	f.feed("once", "READ", "added", "", http.StatusOK, `"nextFireISO":"9999-01-01T00:00:00Z"`)
	same(t, "the APIs", len(f.apis("")), 1)
}

func TestADataFolderOfFormat2OpensWhole(t *testing.T) {
	f := open(t, func(c *Config) { must(0, os.CopyFS(c.DataDir, os.DirFS("testdata/format2"))) })
	for name, want := range map[string]struct{ exec, code string }{
		"archive": {`"code":"UEsDBA==","binary":true`, "PK\x03\x04"},
		"source":  {`"code":"x()","binary":false`, "x()"},
		"image":   {`"image":"example/image","binary":false`, ""},
	} {
		f.ok("GET actions/"+name, "", want.exec)
		same(t, "the code of "+name, string(must(io.ReadAll(f.codeThatRuns(name).Reader()))), want.code)
	}
}

func TestANamespaceCalledWhiskSystemKeepsAllThatItStored(t *testing.T) {
	served := decode[struct {
		Key     string
		Replies map[string]string
	}](string(must(os.ReadFile("testdata/format1-system.json"))))
	guest := open(t, func(c *Config) {
		c.Retention.Age = 200 * 365 * 24 * time.Hour
		must(0, os.CopyFS(c.DataDir, os.DirFS("testdata/format1-system")))
	})
	owner := guest.as(served.Key)
	for path, want := range served.Replies {
		same(t, path, owner.ok("GET "+path, ""), want)
	}
	same(t, "its own utils", owner.invoke("s", ""), `{"from":"its own"}`)
	owner.action("utils/echo")

	same(t, "what others see", guest.names("/api/v1/namespaces/whisk.system/packages"), "alarms samples utils extra")
	same(t, "their utils", guest.ok("POST "+systemActions+"utils/echo?blocking=true&result=true", ""), "{}")
	guest.ok("POST "+systemActions+"extra/a?blocking=true", "")
	guest.expect("GET /api/v1/namespaces/whisk.system/packages/private", "", http.StatusNotImplemented)

	owner.ok("DELETE packages/utils?force=true", "")
	owner.ok("GET actions/utils/echo", "", "function main(")
}
