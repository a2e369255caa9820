package standalone

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// notApplicable has the recordings that this server answers otherwise on purpose, with the status that it gives.
var notApplicable = map[string]struct {
	status int
	reason string
}{
	"rest/invokers":               {http.StatusNotImplemented, "there is no load balancer with invokers"},
	"rest/invokers-ready":         {http.StatusNotImplemented, "there is no load balancer with invokers"},
	"rest/invokers-healthy-count": {http.StatusNotImplemented, "there is no load balancer with invokers"},
}

// adjustments takes out of both replies what must differ. All the rest must be equal.
var adjustments = map[string]func(body any) any{
	// The text goes on with the kinds that each server has, or in the words of its JSON parser.
	"rest/error-400-kind":           errorUpTo("Valid values are"),
	"rest/error-400-malformed-json": errorUpTo("malformed:"),
	// CouchDB's view was behind and gave an empty list. TestActivationListsFilter has this query.
	"rest/activation-list-by-name-full": func(body any) any { return body.([]any)[:0] },
	// The recorded controller was set up without concurrency within an action.
	"rest/namespace-limits": omit("maxActionConcurrency"),
	"rest/info-api-v1":      omit("swagger_paths", "build", "buildno"),
	// Each server has its own Node.js and Python kinds, so those are compared by the fields of one.
	"rest/info-root": func(body any) any {
		runtimes := body.(object)["runtimes"].(object)
		at := slices.IndexFunc(runtimes["nodejs"].([]any), func(kind any) bool { return kind.(object)["kind"] == "nodejs:20" })
		runtimes["nodejs"].([]any)[at].(object)["image"] = ""
		runtimes["nodejs"], runtimes["python"] = runtimes["nodejs"].([]any)[at], nil
		return omit("support")(body)
	},
}

func errorUpTo(end string) func(any) any {
	return func(body any) any {
		body.(object)["error"], _, _ = strings.Cut(body.(object)["error"].(string), end)
		return body
	}
}

func omit(names ...string) func(any) any {
	return func(body any) any {
		for _, name := range names {
			delete(body.(object), name)
		}
		return body
	}
}

type exchange struct {
	Request, Response struct {
		Method, Path string
		Status       int
		Headers      map[string]string
		Body         json.RawMessage
	}
}

// A message is what the controller sent to its invoker.
type message struct {
	Action   struct{ Path, Name, Version, Binding string }
	Cause    string
	Content  json.RawMessage
	InitArgs []string
	Transid  []any
}

type recording struct {
	Exchanges, Rest    []exchange
	ActivationMessages []message
	ActivationDocs     []json.RawMessage
}

var (
	activationID = regexp.MustCompile(`\b[0-9a-f]{32}\b`)
	logTime      = regexp.MustCompile(`^\d{4}-\S+ `)
	cut          = regexp.MustCompile(`<<(\d+) characters cut from this capture>>`)
)

// steady blanks what differs from run to run, and makes an object of a list of annotations.
func steady(value any) any {
	switch value := value.(type) {
	case string:
		return logTime.ReplaceAllString(activationID.ReplaceAllString(value, "ID"), "")
	case []any:
		for i := range value {
			value[i] = steady(value[i])
		}
	case object:
		if list, has := value["annotations"].([]any); has {
			annotations := object{}
			for _, entry := range list {
				annotations[entry.(object)["key"].(string)] = entry.(object)["value"]
			}
			delete(annotations, "initTime") // It depends on the invoker.
			value["annotations"] = annotations
		}
		for key, member := range value {
			if slices.Contains([]string{"updated", "start", "end", "duration", "waitTime", "size", "host", "authorization"}, key) || key == "code" && value["error"] != nil {
				member = "varies"
			}
			value[key] = steady(member)
		}
	}
	return value
}

// A replayer plays recordings against one server.
type replayer struct {
	*fixture
	played map[string]bool
	// ids maps recorded activation IDs to ours.
	ids map[string]string
}

func read(name string) (r recording) {
	r = decode[recording](string(must(os.ReadFile("testdata/" + name + ".json"))))
	r.Exchanges = append(r.Exchanges, r.Rest...)
	return r
}

func (r *replayer) request(x exchange) *httptest.ResponseRecorder {
	// The bodies whose bytes matter were written with a space after each colon.
	var spaced bytes.Buffer
	_ = json.Indent(&spaced, x.Request.Body, "", "")
	body := cut.ReplaceAllStringFunc(strings.ReplaceAll(spaced.String(), "\n", ""), func(mark string) string {
		return strings.Repeat("x", must(strconv.Atoi(cut.FindStringSubmatch(mark)[1])))
	})
	if text, is := asString(x.Request.Body); is || body == "null" {
		body = text // A body that was no JSON is recorded as a string.
	}
	// The recorder's own client added the first of these.
	headers, client := []string{"Accept-Encoding", "identity"}, r.as("")
	for name, value := range x.Request.Headers {
		if name == "Authorization" {
			client = r.fixture
		} else if headers = append(headers, name, value); name == "User-Agent" {
			headers[1] = "gzip"
		}
	}
	path := activationID.ReplaceAllStringFunc(x.Request.Path, func(id string) string { return cmp.Or(r.ids[id], id) })
	return client.send(x.Request.Method+" "+path, body, headers...)
}

func (r *replayer) play(folder string, names string) {
	r.t.Helper()
	for _, name := range strings.Fields(names) {
		name = folder + "/" + name
		r.played[name] = true
		recorded := read(name)
		if len(recorded.Exchanges) == 0 {
			r.t.Errorf("%s has no exchange", name)
		}
		if len(recorded.ActivationMessages) > 0 {
			r.take()
		}
		for _, x := range recorded.Exchanges {
			r.compare(name, x, r.request(x))
		}
		if len(recorded.ActivationMessages) > 0 {
			r.compareMessages(name, recorded, r.take())
		}
	}
}

// playOutcome plays a call whose interest is in how it ended, so our invoker answers with the real one's record.
func (r *replayer) playOutcome(name string) {
	r.t.Helper()
	r.played[name] = true
	recorded := read(name)
	x, record := recorded.Exchanges[0], decode[*whisk.Activation](string(recorded.ActivationDocs[0]))
	r.fixture = open(r.t)
	r.action(record.Name)
	answered := make(chan struct{})
	defer close(answered)
	r.vms.answer = func(_ context.Context, request invoker.Request) *whisk.Activation {
		if x.Response.Status == http.StatusAccepted {
			<-answered
		}
		record.ID = request.ActivationID
		return record
	}
	r.compare(name, x, r.request(x))
}

func (r *replayer) compare(name string, x exchange, got *httptest.ResponseRecorder) {
	r.t.Helper()
	want := x.Response
	same(r.t, name+": status", got.Code, want.Status)
	for header, value := range want.Headers {
		switch ours := got.Header().Get(header); http.CanonicalHeaderKey(header) {
		case "Server":
		case activationHeader, "X-Request-Id":
			r.ids[value] = ours
			same(r.t, name+": has "+header, ours != "", true)
		default:
			same(r.t, name+": "+header, ours, value)
		}
	}
	body := got.Body.String()
	if body == "" {
		body = "null"
	} else if got.Header().Get("Content-Type") != "application/json" {
		body = strconv.Quote(body)
	}
	bodies := []any{steady(decode[any](body)), steady(decode[any](string(want.Body)))}
	if adjust := adjustments[name]; adjust != nil {
		bodies[0], bodies[1] = adjust(bodies[0]), adjust(bodies[1])
	}
	same(r.t, name+": body", bodies[0], bodies[1])
}

// compareMessages checks that our invoker was asked what the real one was, and that the same records were stored.
func (r *replayer) compareMessages(name string, recorded recording, got []invoker.Request) {
	r.t.Helper()
	if len(got) != len(recorded.ActivationMessages) {
		r.t.Fatalf("%s: %d activations, not %d", name, len(got), len(recorded.ActivationMessages))
	}
	for i, want := range recorded.ActivationMessages {
		ours := got[i]
		binding, _ := asString(ours.Annotations.Get("binding"))
		same(r.t, name+": action and cause", []string{ours.Action.Path, ours.Action.Name, ours.Action.Version, binding, ours.Cause},
			[]string{want.Action.Path, want.Action.Name, want.Action.Version, want.Action.Binding, r.ids[want.Cause]})
		same(r.t, name+": parameters", steady(decode[any](string(ours.Params))), steady(decode[any](string(want.Content))))
		same(r.t, name+": init parameters", slices.Sorted(slices.Values(ours.InitArgs)), slices.Sorted(slices.Values(want.InitArgs)))
		if transaction, known := r.ids[want.Transid[0].(string)]; known {
			same(r.t, name+": transaction", ours.TransactionID, transaction)
		}
	}
	for _, text := range recorded.ActivationDocs {
		want := omit("_id", "_rev", "entityType", "updated")(decode[any](string(text))).(object)
		id := r.ids[want["activationId"].(string)]
		if at := slices.IndexFunc(got, func(ours invoker.Request) bool { return ours.Action.Name == want["name"] }); id == "" && at >= 0 {
			id = got[at].ActivationID
		}
		ours := decode[object](string(must(whisk.Marshal(must(r.store.Activation(FirstNamespace, id))))))
		if want["duration"] == nil {
			delete(ours, "duration") // A trigger's record has none.
		}
		same(r.t, name+": stored record", steady(ours), steady(want))
	}
}

// The recordings are played in the order in which they were made. What was set up between them is set up here.
func TestRecordedExchangesGetTheControllersReplies(t *testing.T) {
	r := &replayer{open(t), map[string]bool{}, map[string]string{}}
	r.play("rest", `info-root info-api-v1 namespace-list namespace-limits action-create action-get action-get-summary action-get-with-code
		action-invoke-result action-invoke-blocking action-invoke-non-blocking-202`)
	r.take()
	r.play("rest", "activation-get activation-logs activation-result activation-list activation-list-by-name-full")
	r.play("invocations", "no-body")
	r.play("rest", "action-update")
	r.play("invocations", "default-params-and-api-key request-id-and-extra-logging")

	r.action("envy", `"parameters":[{"key":"CONF","value":{"a":[1,null]},"init":true},{"key":"plain","value":"p"},
		{"key":"TOKEN","value":"abc","init":true},{"key":"NUM","value":1.5,"init":true},{"key":"NIL","value":null,"init":true}]`)
	r.play("invocations", "init-params init-params-overridden-warm")
	r.action("nolog", `"limits":{"logs":0}`)
	r.ok("PUT actions/large", `{"exec":`+string(member(read("rest/action-delete").Exchanges[0].Response.Body, "exec"))+`}`)
	r.play("rest", "action-create-zip")
	r.ok("PUT actions/ziplarge", string(read("rest/action-create-zip").Exchanges[0].Request.Body))

	r.play("rest", "action-create-docker")
	r.ok("PUT actions/bbcode", `{"exec":{"kind":"blackbox","image":"example/image:1","code":"x()"}}`)
	r.ok("PUT actions/native", `{"exec":{"kind":"blackbox","image":"openwhisk/dockerskeleton","code":"UEsDBA=="}}`)
	r.play("rest", `action-create-default-kind package-create action-create-in-package package-bind package-get package-get-binding
		package-list package-update sequence-create sequence-invoke`)
	r.action("arr")
	r.sequence("arrseq", "arr", "echo")
	r.play("invocations", "in-package via-binding sequence sequence-non-blocking array-result sequence-array-content")

	r.play("rest", "action-create-web action-get-url")
	r.action("webraw", pairs("annotations", `{"web-export":true,"raw-http":true,"final":true}`))
	r.action("webhttp", pairs("annotations", `{"web-export":true}`))
	r.play("rest", "web-json web-post web-raw web-http web-options web-error-400-final-param web-error-404 web-error-not-exported")
	r.play("invocations", "web-json web-post web-raw")

	r.play("rest", `trigger-create trigger-fire-no-rules rule-create trigger-fire activation-get-trigger trigger-get trigger-list rule-get
		rule-list rule-status rule-disable trigger-fire-no-rules rule-enable`)
	r.play("invocations", "trigger-rule")
	r.play("rest", `trigger-update action-list list rule-delete trigger-delete package-delete action-delete
		error-400-activation-id error-400-array-payload error-400-kind error-400-list-limit error-400-malformed-json error-400-memory
		error-401-no-auth error-403 error-404-action error-404-activation error-409-exists error-409-package-not-empty
		error-413-parameters error-413-payload`)
	r.fixture = r.as("wrong:key")
	r.play("rest", "error-401-bad-key")
	r.fixture = r.as(r.Key)

	for _, name := range []string{"e-application", "e-run-502", "slow"} {
		r.action(name)
	}
	r.sequence("badseq", "e-application", "echo")
	r.play("invocations", "sequence-error")
	r.play("rest", "error-502-application error-502-developer action-invoke-blocking-202")

	for _, name := range strings.Fields(`blackbox error-image-pull blocking-cold blocking-warm blocking-log-limit-zero blocking-wait-expired-202 non-blocking
		non-blocking-log-limit-zero error-500-without-error error-application error-container-start error-crash error-init
		error-init-timeout error-not-an-object error-not-json error-oom error-result-too-large error-result-too-large-ack-lost
		error-run-502 error-timeout locked-args-aes-128 locked-args-aes-256 logs-truncated result-just-under-limit text-attachment
		unicode-and-big-numbers zip-attachment zip-mem-inlined`) {
		r.playOutcome("invocations/" + name)
	}

	r.fixture = open(t, func(c *Config) { c.Quota.PerMinute = 3 })
	r.play("rest", "package-create action-create-in-package")
	for _, status := range []int{http.StatusAccepted, http.StatusAccepted, http.StatusAccepted, http.StatusTooManyRequests} {
		r.expect("POST actions/pkg/echo", "", status)
	}
	r.play("rest", "error-429")
	// The owner has used up its quota, and the caller has one of its own.
	const foreign = "invocations/other-namespace-no-store"
	r.played[foreign] = true
	r.ok("PUT packages/pkg?overwrite=true", `{"publish":true}`)
	other, x := replayer{r.as(must(r.keys.Create("other"))), r.played, r.ids}, read(foreign).Exchanges[0]
	other.compare(foreign, x, other.request(x))

	for name, why := range notApplicable {
		r.played[name] = true
		same(t, name+", since "+why.reason, r.request(read(name).Exchanges[0]).Code, why.status)
	}
	// A server that is stopping is the only one without an invoker.
	r.stop()
	r.play("rest", "error-503-no-invoker")

	for _, path := range must(filepath.Glob("testdata/*/*.json")) {
		if name := strings.TrimSuffix(strings.TrimPrefix(path, "testdata/"), ".json"); !r.played[name] {
			t.Errorf("%s is neither played nor listed as not applicable", name)
		}
	}
}
