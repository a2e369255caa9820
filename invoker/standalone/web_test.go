package standalone

import (
	"net/http"
	"strings"
	"testing"

	"fireworks/internal/whisk"
)

const web = "/api/v1/web/guest/default/"

func (f *fixture) webAction(name, annotations string, members ...string) {
	f.t.Helper()
	f.action(name, append(members, pairs("annotations", `{"web-export":true`+annotations+`}`))...)
}

func TestAWebRequestBecomesParameters(t *testing.T) {
	f := open(t)
	f.webAction("echo", "")
	f.webAction("raw", `,"raw-http":true,"final":true`, pairs("parameters", `{"fixed":1}`))
	for _, c := range []struct{ path, contentType, body, want string }{
		{"echo.json?a=1&a=2&b=%22%3C%C3%A9;+", "", "", `{"__ow_path":"","a":"2","b":"\"<é; "}`},
		{"echo.json/x//../%2F%20y/", "", "", `{"__ow_path":"/x//../%2F%20y/"}`},
		{"echo.json?n=query", "application/json; charset=utf-8", `{"n":` + big + `}`, `{"__ow_path":"","n":` + big + `}`},
		{"echo.json", "application/vnd.api+json", ` [1, 2]`, `{"__ow_path":"","__ow_body":[1,2]}`},
		{"echo.json", formType, "a=x+y&b=%26", `{"__ow_path":"","a":"x y","b":"&"}`},
		{"echo.json", "text/csv", "a,é", `{"__ow_path":"","__ow_body":"a,é"}`},
		{"echo.json", "image/png", "\x89PNG", `{"__ow_path":"","__ow_body":"iVBORw=="}`},
		{"echo.json", "", "abc", `{"__ow_path":"","__ow_body":"YWJj"}`},
		{"raw.json?fixed=2&%zz", "", "", `{"fixed":1,"__ow_path":"","__ow_query":"fixed=2&%zz","__ow_body":""}`},
		{"raw.json", formType, "a=1", `{"fixed":1,"__ow_path":"","__ow_query":"","__ow_body":"a=1"}`},
	} {
		got := f.as("").send("PATCH "+web+c.path, c.body, "Content-Type", c.contentType).Body.Bytes()
		params, _ := whisk.ParseObject(got)
		same(t, c.path+" "+c.contentType, string(without(params, "__ow_method", "__ow_headers").Object()), c.want)
	}
	f.take()

	for _, c := range []struct {
		path, contentType, body string
		status                  int
	}{
		{"echo.json?__ow_user=guest", "", "", 400},
		{"echo.json", "application/json", `{"__ow_method":"x"}`, 400},
		{"echo.json", formType, `__ow_headers=x`, 400},
		{"echo.json", "application/json", `{nope`, 400},
		{"echo.json?%zz", "", "", 400},
		{"raw.json", "text/plain", strings.Repeat("x", whisk.MaxPayload+1), 413},
		{"../../nobody/default/echo", "", "", 404},
		{"echo.xml", "", "", 404},
	} {
		same(t, c.path+" "+c.contentType, f.as("").send("POST "+web+c.path, c.body, "Content-Type", c.contentType).Code, c.status)
	}
	same(t, "activations after refusals", len(f.take()), 0)
}

func TestAWebResultBecomesAReply(t *testing.T) {
	f := open(t)
	for _, name := range []string{"return", "fail", "e-run-502"} {
		f.webAction(name, "")
	}
	const html, text, json = "text/html; charset=UTF-8", "text/plain; charset=UTF-8", "application/json"
	for _, c := range []struct {
		action, result    string
		status            int
		contentType, body string
	}{
		{"return", `{}`, 204, "", ""},
		{"return", `{"statusCode":"302","body":""}`, 302, "", ""},
		{"return.http", `{"body":"<p>é"}`, 200, html, "<p>é"},
		{"return", `{"body":{"n":` + big + `}}`, 200, json, `{"n":` + big + `}`},
		{"return", `{"headers":{"content-type":"application/json"},"body":"{\"a\":1}"}`, 200, json, `{"a":1}`},
		{"return", `{"headers":{"content-type":"application/json"},"body":"eyJhIjoxfQ=="}`, 200, json, `{"a":1}`},
		{"return", `{"headers":{"Content-Type":"image/png"},"body":"iVBORw=="}`, 200, "image/png", "\x89PNG"},
		{"return", `{"headers":{"Content-Type":"image/png"},"body":"not base64"}`, 400, json, "did not match"},
		{"return", `{"headers":{"Content-Type":"text/plain"},"body":{}}`, 400, json, "did not match"},
		{"return", `{"headers":{"Content-Type":"what"},"body":"x"}`, 400, json, "known content-type"},
		{"return", `{"headers":{"a":"1\r\nSet-Cookie: x"}}`, 400, json, "message/http"},
		{"return", `{"headers":{"a b":"1"}}`, 400, json, "message/http"},
		{"return", `{"headers":{"a":{}}}`, 400, json, "message/http"},
		{"return", `{"headers":[]}`, 400, json, "message/http"},
		{"return", `{"statusCode":101}`, 400, json, "message/http"},
		{"return", `{"statusCode":200.5}`, 400, json, "message/http"},
		{"return", `[1]`, 400, json, "message/http"},
		{"return.json", `[1]`, 200, json, "[1]"},
		{"return.html", `{"html":"<p>"}`, 200, html, "<p>"},
		{"return.html", `{"html":1}`, 400, json, "text/html"},
		{"return.svg", `{"body":"<svg/>"}`, 200, "image/svg+xml", "<svg/>"},
		{"return.text", `{"text":` + big + `}`, 200, text, big},
		{"return.text", `{}`, 404, json, "requested property"},
		{"fail", `{"statusCode":418,"body":"no"}`, 418, html, "no"},
		{"fail.json", `{"why":1}`, 200, json, `{"why":1}`},
		{"fail.json", `"text"`, 400, json, "application/json"},
		{"e-run-502", `{}`, 400, json, "error processing your request"},
	} {
		got := f.as("").send("POST "+web+c.action, `{"value":`+c.result+`}`, "Content-Type", json)
		body := got.Body.String()
		if c.status >= 400 && c.contentType == json && strings.Contains(body, c.body) {
			body = c.body
		}
		same(t, c.action+" "+c.result, []any{got.Code, got.Header().Get("Content-Type"), body}, []any{c.status, c.contentType, c.body})
	}

	got := f.send("POST "+web+"return", `{"value":{"headers":{"set-cookie":["a=1","b=2"],"n":`+big+`,"content-length":1},"body":"abc"}}`, "Content-Type", json).Header()
	same(t, "headers", [][]string{got["Set-Cookie"], got["N"], got["Content-Length"]}, [][]string{{"a=1", "b=2"}, {big}, nil})
}

func TestRequireWhiskAuthKeepsStrangersOut(t *testing.T) {
	f := open(t)
	for _, c := range []struct {
		annotation, key, secret string
		admitted                bool
	}{
		{`false`, "", "", true},
		{`true`, f.key, "", true},
		{`true`, "", "true", false},
		{`true`, "wrong:key", "", false},
		{`"sesame"`, "", "sesame", true},
		{`"sesame"`, "", "sesam", false},
		{`"sesame"`, f.key, "", false},
		{`""`, "", "", false},
		{big, "", big, true},
		{big, "", big[:len(big)-1] + "4", false},
		{`null`, f.key, "null", false},
		{`{}`, f.key, "{}", false},
	} {
		f.webAction("echo", `,"require-whisk-auth":`+c.annotation)
		var headers []string
		if c.secret != "" {
			headers = []string{"X-Require-Whisk-Auth", c.secret}
		}
		got := f.as(c.key).send("GET "+web+"echo.json", "", headers...)
		want := map[bool][]int{true: {http.StatusOK, 1}, false: {http.StatusUnauthorized, 0}}[c.admitted]
		same(t, c.annotation+" with "+c.secret, []int{got.Code, len(f.take())}, want)
	}

	// The action runs as its owner, and is told who called.
	f.webAction("echo", `,"require-whisk-auth":true`)
	other := f.as(must(f.keys.Create("other")))
	other.ok("GET "+web+"echo.json", "", `"__ow_user":"other"`)
	same(t, "the key that it may have", f.take()[0].APIKey, f.key)
	same(t, "the caller's records", other.names("activations"), "")
}

func TestAWebActionCanBeASequenceInABindingAndAnswerOptionsItself(t *testing.T) {
	f := open(t)
	f.populate()
	f.ok("PUT actions/p/s", `{`+pairs("annotations", `{"web-export":true,"web-custom-options":true}`)+`,`+sequenceOf("a")[1:])
	got := f.as("").send("OPTIONS /api/v1/web/guest/b/s.json", "")
	same(t, "the method that it saw", string(member(got.Body.Bytes(), "__ow_method")), `"options"`)
	same(t, "CORS", got.Header().Get("Access-Control-Allow-Origin"), "")

	f.ok("PUT actions/p/s?overwrite=true", `{"delAnnotations":["web-custom-options"]}`)
	got = f.as("").send("OPTIONS /api/v1/web/guest/b/s.json", "", "Access-Control-Request-Headers", "x-mine")
	same(t, "the server's own answer", []string{got.Header().Get("Access-Control-Allow-Headers"), got.Body.String()}, []string{"x-mine", ""})
}
