package standalone

import (
	"net/http"
	"strings"
	"testing"
)

const guests = "/api/v1/namespaces/guest/"

func bindingTo(namespace, pkg string, members ...string) string {
	return "{" + strings.Join(append(members, `"binding":{"namespace":"`+namespace+`","name":"`+pkg+`"}`), ",") + "}"
}

func sequenceAcross(components ...string) string {
	return strings.ReplaceAll(sequenceOf(components...), "/_/", "/")
}

// share has the first namespace share the package "open" and keep "shut", and returns another namespace.
func (f *fixture) share() *fixture {
	f.ok("PUT packages/open", `{"publish":true,`+pairs("parameters", `{"p":"package","b":"package"}`)+`}`)
	f.action("open/a", pairs("annotations", `{"web-export":true}`))
	f.ok("PUT packages/shut", `{`+pairs("parameters", `{"p":"secret"}`)+`}`)
	f.action("shut/a", `"publish":true`)
	f.action("loose", `"publish":true`)
	f.ok("PUT packages/bound", bindingTo("_", "open", `"publish":true`, pairs("parameters", `{"p":"secret"}`)))
	return f.as(must(f.keys.Create("other")))
}

func TestASharedActionRunsAsItsCaller(t *testing.T) {
	f := open(t)
	other := f.share()
	same(t, "the packages that are listed", other.names(guests+"packages"), "open")
	other.ok("GET "+guests+"packages?count=true", "", `{"packages":1}`)
	same(t, "those of no namespace", other.names("/api/v1/namespaces/nobody/packages"), "")
	same(t, "the package's actions", other.names(guests+"actions/open/"), "a")
	other.ok("GET "+guests+"packages/open", "", `"actions":[{"name":"a"`)
	other.ok("GET "+guests+"actions/open/a", "", `"code":"x()"`)

	id := idOf(other.ok("POST "+guests+"actions/open/a?blocking=true", "", `"namespace":"other"`, `"p":"package"`))
	request := f.take()[0]
	same(t, "the call", []string{request.Action.FullName(), request.Namespace, request.APIKey}, []string{"guest/open/a", "other", other.key})
	other.ok("GET activations/"+id, "")
	f.expect("GET activations/"+id, "", http.StatusNotFound)

	other.ok("PUT packages/mine", bindingTo("guest", "open", pairs("parameters", `{"b":"binding"}`)))
	other.ok("PUT actions/s", sequenceAcross("_/mine/a", "guest/open/a"))
	same(t, "through a binding and a sequence", other.invoke("s", ""), `{"p":"package","b":"binding"}`)
	same(t, "the binding's actions", other.names("actions/mine/"), "a")
	f.as("").ok("GET /api/v1/web/other/mine/a.json", "", `"b":"binding"`)
	other.ok("PUT triggers/t", "")
	other.ok("PUT rules/r", `{"trigger":"/_/t","action":"/guest/open/a"}`)
	other.ok("GET activations/"+idOf(other.expect("POST triggers/t", "", http.StatusAccepted)), "", `\"success\":true`)

	forgotten := len(f.vms.forgotten)
	other.ok("PUT packages/mine?overwrite=true", `{"parameters":[{"key":"TOKEN","value":"new","init":true}]}`)
	other.ok("DELETE packages/mine", "")
	same(t, "the owner's snapshots that a binding has cost", len(f.vms.forgotten), forgotten)
}

func TestWhatIsNotSharedLooksLikeWhatDoesNotExist(t *testing.T) {
	f := open(t)
	other := f.share()
	other.ok("PUT triggers/t", "")
	for _, pkg := range []string{"shut", "bound", "loose", "none"} {
		for line, body := range map[string]string{
			"GET " + guests + "packages/" + pkg:        "",
			"GET " + guests + "actions/" + pkg + "/":   "",
			"GET " + guests + "actions/" + pkg + "/a":  "",
			"POST " + guests + "actions/" + pkg + "/a": "",
			"PUT packages/b":                           bindingTo("guest", pkg),
			"PUT actions/s":                            sequenceAcross("guest/" + pkg + "/a"),
			"PUT actions/s2":                           sequenceAcross("guest/" + pkg),
			"PUT rules/r":                              `{"trigger":"/_/t","action":"/guest/` + pkg + `/a"}`,
			"PUT rules/r2":                             `{"trigger":"/_/t","action":"/guest/` + pkg + `"}`,
		} {
			other.expect(line, body, http.StatusForbidden, "not authorized to access 'guest/"+pkg+"'.")
		}
	}
	for _, line := range []string{
		"PUT packages/open?overwrite=true", "DELETE packages/open?force=true", "PUT actions/open/a?overwrite=true", "DELETE actions/open/a",
		"GET actions", "GET actions/loose", "POST actions/loose", "GET activations", "GET triggers", "GET rules",
	} {
		for _, namespace := range []string{"guest", systemNamespace} {
			other.expect(strings.Replace(line, " ", " /api/v1/namespaces/"+namespace+"/", 1), "", http.StatusForbidden)
		}
	}
	f.as("").expect("GET "+guests+"packages/open", "", http.StatusUnauthorized)

	// A shared sequence lends none of its owner's rights, however deep the step is.
	f.sequence("open/inner", "open/a", "shut/a")
	f.sequence("open/outer", "open/inner")
	other.expect("POST "+guests+"actions/open/inner", "", http.StatusForbidden)
	other.expect("POST "+guests+"actions/open/outer?blocking=true", "", http.StatusBadGateway, "not authorized")
	other.expect("PUT actions/s", sequenceAcross("guest/open/outer"), http.StatusForbidden)
	same(t, "activations", len(f.take()), 0)
}

func TestAPackageThatIsNoLongerSharedIsShutAtOnce(t *testing.T) {
	f := open(t)
	other := f.share()
	other.ok("PUT packages/mine", bindingTo("guest", "open"))
	other.ok("PUT actions/s", sequenceAcross("guest/open/a"))
	other.ok("PUT triggers/t", "")
	other.ok("PUT rules/r", `{"trigger":"/_/t","action":"/_/mine/a"}`)
	f.ok("PUT packages/open?overwrite=true", `{"publish":false}`)
	for _, line := range []string{"GET packages/mine", "GET actions/mine/", "GET actions/mine/a", "POST actions/mine/a", "POST actions/s"} {
		other.expect(line, "", http.StatusForbidden)
	}
	f.as("").expect("GET /api/v1/web/other/mine/a.json", "", http.StatusNotFound)
	other.ok("GET activations/"+idOf(other.expect("POST triggers/t", "", http.StatusAccepted)), "", "not authorized")
	same(t, "activations", len(f.take()), 0)
	other.ok("DELETE packages/mine", "")
}

func TestTheBuiltInPackagesAreSharedWithEveryone(t *testing.T) {
	f := open(t)
	same(t, "the packages", f.names("/api/v1/namespaces/whisk.system/packages"), "alarms samples utils")
	f.ok("GET /api/v1/namespaces/whisk.system/packages/alarms", "", `"actions":[]`, `"feeds":[{"name":"alarm"`)
	for _, pkg := range []string{"samples", "utils"} {
		for _, action := range strings.Fields(f.names(systemActions + pkg + "/")) {
			f.ok("GET "+systemActions+pkg+"/"+action, "", "function main(")
		}
	}
	f.expect("POST "+systemActions+"utils/none", "", http.StatusNotFound)
	f.ok("PUT packages/mine", bindingTo(systemNamespace, "utils", pairs("parameters", `{"b":1}`)))
	same(t, "through a binding", f.invoke("mine/echo", ""), `{"b":1}`)
	request := f.take()[0]
	same(t, "the call", []string{request.Action.FullName(), request.Namespace}, []string{"whisk.system/utils/echo", "guest"})
	f.ok("DELETE packages/mine", "")
	same(t, "the caller's own packages", f.names("packages"), "")
}
