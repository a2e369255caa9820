package standalone

import (
	"io"
	"net/http"
	"testing"
)

func TestAnExecIsStoredReturnedAndRunAsInOpenWhisk(t *testing.T) {
	type run struct {
		Kind, Image, Main, Code string
		Binary                  bool
	}
	f := open(t)
	// Each is an update of the one before, of which nothing may be left.
	for _, c := range []struct {
		sent, stored string
		run          run
	}{
		{`"kind":"blackbox","image":"a/b:1","code":"x()","main":"m"`, `"kind":"blackbox","image":"a/b:1","code":"x()","binary":false,"main":"m"`, run{"blackbox", "a/b:1", "m", "x()", false}},
		{`"kind":"blackbox","image":"a/b"`, `"kind":"blackbox","image":"a/b","binary":false`, run{"blackbox", "a/b", "", "", false}},
		{`"kind":"blackbox","image":"c","code":"UEs="`, `"kind":"blackbox","image":"c","code":"UEs=","binary":true`, run{"blackbox", "c", "", "PK", true}},
		{`"kind":"blackbox","image":"c","code":" \n","binary":true`, `"kind":"blackbox","image":"c","binary":false`, run{"blackbox", "c", "", "", false}},
		{`"kind":"java:default","jar":"UEs=","main":"M","image":"c"`, `"kind":"java:8","code":"UEs=","binary":true,"main":"M"`, run{"java:8", "", "M", "PK", true}},
		{`"kind":"php:default","code":"","jar":"UEs="`, `"kind":"php:8.1","code":"","binary":false`, run{"php:8.1", "", "", "", false}},
	} {
		stored, annotation := `"exec":{`+c.stored+`}`, `{"key":"exec","value":"`+c.run.Kind+`"}`
		f.ok("PUT actions/a?overwrite=true", `{"exec":{`+c.sent+`}}`, stored, annotation)
		f.ok("PUT actions/a?overwrite=true", "{"+pairs("parameters", `{"n":1}`)+"}", stored)
		f.ok("PUT actions/copy?overwrite=true", f.ok("GET actions/a", "", stored), stored, annotation)
		f.invoke("copy", "")
		got := f.take()[0].Action
		same(t, c.sent, run{got.Kind, got.Image, got.Main, string(must(io.ReadAll(got.Code.Reader()))), got.Code.Archive}, c.run)
		f.ok("DELETE actions/copy", "", stored)
	}
}

func TestAnExecThatLacksAPartIsRefused(t *testing.T) {
	f := open(t)
	for exec, reason := range map[string]string{
		`"kind":"blackbox"`:                      "'image' must be a string defined in 'exec' for 'blackbox' actions",
		`"kind":"blackbox","image":"Upper/Case"`: "could not parse image name",
		`"kind":"java:8","code":"UEs="`:          "'main' must be a string defined in 'exec' for 'java:8' actions",
		`"kind":"go:1.20","image":"a/b"`:         "'code' must be a string defined in 'exec' for 'go:1.20' actions",
	} {
		f.expect("PUT actions/a", `{"exec":{`+exec+`}}`, http.StatusBadRequest, `malformed:\n`+reason)
	}
	same(t, "the actions", f.names("actions"), "")
}
