package standalone

import (
	"strings"
	"testing"
)

func TestSnapshotsGoWhenABindingNoLongerPassesOnWhatTheyHold(t *testing.T) {
	f := open(t)
	f.ok("PUT packages/p", "")
	f.ok("PUT packages/q", "")
	f.action("p/a")
	f.action("p/warm", pairs("annotations", `{"fireworks-warmup":{}}`))
	f.action("q/b")
	const put, remove = "PUT packages/bound?overwrite=true", "DELETE packages/bound"
	to := func(source string) string { return `"binding":{"namespace":"guest","name":"` + source + `"}` }
	params := func(token, plain string) string {
		return `"parameters":[{"key":"TOKEN","value":"` + token + `","init":true},{"key":"plain","value":"` + plain + `"}]`
	}
	for _, step := range []struct{ what, line, members, want string }{
		{"a new binding", put, to("p") + "," + params("old", "1"), ""},
		{"the same parameters", put, params("old", "1"), ""},
		{"another plain parameter", put, params("old", "2"), "guest/p/warm"},
		{"another secret", put, params("new", "2"), "guest/p/a guest/p/warm"},
		{"another package", put, to("q"), "guest/p/a guest/p/warm"},
		{"a deletion", remove, "", "guest/q/b"},
		{"a binding without parameters", put, to("p"), ""},
		{"its deletion", remove, "", ""},
	} {
		before := len(f.vms.forgotten)
		f.ok(step.line, "{"+step.members+"}")
		same(t, "forgotten after "+step.what, strings.Join(f.vms.forgotten[before:], " "), step.want)
	}
	f.ok("GET actions/q/b", "")
}
