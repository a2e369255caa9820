package standalone

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"fireworks/internal/whisk"
)

// refusedAs wants an error to be one that the caller is told as its own fault.
func refusedAs(t *testing.T, err error) {
	t.Helper()
	if refused, is := errors.AsType[*refusal](err); !is || refused.status/100 != 4 {
		t.Errorf("got %v", err)
	}
}

func FuzzAWebRequestCannotSetReservedOrFinalParameters(f *testing.F) {
	for _, seed := range [][3]string{
		{"a=1&b=%22;+", "", "abc"}, {"__ow_user=x", "", ""}, {"fixed=2", "text/plain", "é\xff"}, {"%zz", "", ""}, {"%ff=2", "", ""},
		{"", "application/json", `{"__ow_\u0075ser":"x"}`}, {"", "application/json", "\uFEFF [1]"}, {"a=1", "x/y+json", `{"a":{"fixed":2}}`},
		{"", "application/json", `{"\ud800":2}`}, {"", formType + "; charset=iso-8859-1", "caf%E9=%FC"}, {"", formType, "\xff=2"},
	} {
		f.Add(seed[0], seed[1], seed[2], false)
	}
	f.Add("fixed=2&%zz", "application/json", "{", true)
	f.Fuzz(func(t *testing.T, query, contentType, body string, raw bool) {
		action := &target{}
		action.Annotations = whisk.KeyValues{}.With("final", true).With("raw-http", raw)
		action.Parameters = whisk.KeyValues{}.With("fixed", 1).With("\uFFFD", 1)
		request := httptest.NewRequest(post, "/", nil)
		request.URL.RawQuery, request.Header["Content-Type"] = query, []string{contentType}
		params, err := (&call{request: request}).webParams(action, []byte(body), "/rest", user{})
		if err != nil {
			refusedAs(t, err)
			return
		}
		text := params.Object()
		var got map[string]json.RawMessage
		if depth, _ := whisk.Extent(text); json.Unmarshal(text, &got) != nil || !utf8.Valid(text) || depth > maxDepth+1 {
			t.Fatalf("the action would get %q", text)
		}
		for key, want := range map[string]string{"__ow_method": `"post"`, "__ow_path": `"/rest"`, "__ow_user": "", "fixed": "", "\uFFFD": ""} {
			same(t, key, string(got[key]), want)
		}
	})
}

func FuzzAWebResultBecomesExactlyOneReply(f *testing.F) {
	for _, result := range []string{
		`{}`, `[1]`, `"text"`, `{"statusCode":"302","headers":{"location":"/x","set-cookie":["a=1",2,true]}}`, `{"statusCode":101}`,
		`{"headers":{"a":"1\r\nb: 2"}}`, `{"headers":{"content-length":1,"transfer-encoding":"chunked","x-request-id":"mine"},"body":"abc"}`,
		`{"headers":{"content-type":"text/plain; a*=utf-8''%0d%0ab"},"body":"é"}`, `{"headers":{"content-type":"image/png"},"body":"iVBORw=="}`,
		`{"body":{"n":` + big + `},"text":1,"html":"<p>","svg":"<svg/>"}`,
	} {
		f.Add([]byte(result))
	}
	f.Fuzz(func(t *testing.T, result []byte) {
		// The invoker passes on nothing else.
		if result = bytes.TrimSpace(result); !json.Valid(result) {
			return
		}
		for extension, render := range renderers {
			w := httptest.NewRecorder()
			w.Header().Set("X-Request-ID", "ours")
			answer, err := render(result, w.Header())
			if err != nil {
				refusedAs(t, err)
				same(t, "the headers of a refusal", len(w.Header()), 1)
				continue
			}
			c := &call{header: w.Header(), memory: new(newMemory(os.TempDir(), whisk.MaxPayload))}
			must(0, c.send(w, answer))
			c.close()
			// net/http would mend some headers, and hide the fault.
			text := "HTTP/1.1 200 OK\r\n"
			for name, values := range w.Header() {
				for _, value := range values {
					text += name + ": " + value + "\r\n"
				}
			}
			read, err := http.ReadResponse(bufio.NewReader(strings.NewReader(text+"\r\n"+w.Body.String())), nil)
			if err != nil {
				t.Fatalf("%s: %v", extension, err)
			}
			body, err := io.ReadAll(read.Body)
			if err != nil || !bytes.Equal(body, w.Body.Bytes()) || w.Code < 200 || w.Code > 599 || read.ContentLength != -1 ||
				len(read.Header) != len(w.Header()) || read.Header.Get("X-Request-ID") != "ours" || len(body) > 0 && read.Header.Get("Content-Type") == "" {
				t.Errorf("%s gave %d, %q and %q, %v", extension, w.Code, text, body, err)
			}
		}
	})
}

func FuzzANameHasOneSpellingAndStaysInItsNamespace(f *testing.F) {
	for _, text := range []string{
		"/_/a", "guest/p/a b@c.d&e-f", "guest/default/a.json/x%2Fy", "guest/../other/a", "other/a", "guest/p%2Fq/a", "guest/a\n", "guest//a", "a",
		"guest/default/a .json", "guest/default/" + strings.Repeat("n", maxName+1),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		check := func(n name) {
			full := n.String()
			if again, err := parseName(full); err != nil || again != n || path.Clean("/"+full) != "/"+full || len(n.Name) > maxName ||
				strings.ContainsFunc(full, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"%<>?#\`, r) }) {
				t.Errorf("%q came back as %q, %v", n, again, err)
			}
			var decoded name
			if err := json.Unmarshal(must(json.Marshal(n)), &decoded); err != nil || decoded != n {
				t.Errorf("%q was decoded as %q, %v", n, decoded, err)
			}
		}
		if n, err := parseName(text); err == nil {
			check(n)
			asked, _, _ := strings.Cut(n.Path, "/")
			own, err := user{namespace: "guest"}.own(n)
			if (err == nil) != (asked == "_" || asked == "guest") || err == nil && !strings.HasPrefix(own.String(), "guest/") {
				t.Errorf("%q became %q, %v", n, own, err)
			}
		}
		if route, err := parseWebRoute(webPrefix + text); err == nil {
			check(route.action)
			namespace, _, _ := strings.Cut(text, "/")
			if owner, _, _ := strings.Cut(route.action.Path, "/"); owner != must(url.PathUnescape(namespace)) || !strings.HasSuffix(text, route.rest) {
				t.Errorf("it leads to %q and %q", route.action, route.rest)
			}
		}
	})
}

func FuzzAnAcceptedBodyCanBeReadBackFromItsRecord(f *testing.F) {
	for _, body := range []string{"", "\uFEFF {\"é\":1}\r\n", "\"\xff\"", `"\"[`, nested(maxDepth), nested(maxDepth + 1), strings.Repeat("]", maxDepth) + nested(maxDepth+1)} {
		f.Add([]byte(body))
	}
	var depthOf func(any) int
	depthOf = func(value any) (depth int) {
		switch value := value.(type) {
		case []any:
			for _, inner := range value {
				depth = max(depth, depthOf(inner))
			}
		case map[string]any:
			for _, inner := range value {
				depth = max(depth, depthOf(inner))
			}
		default:
			return 0
		}
		return depth + 1
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		text, err := jsonText(body)
		if err != nil {
			if refusedAs(t, err); utf8.Valid(body) && bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) <= maxDepth {
				t.Errorf("it was refused: %v", err)
			}
			return
		}
		if !utf8.Valid(text) || !bytes.Contains(body, text) || json.Valid(body) && !json.Valid(text) {
			t.Errorf("it became %q", text)
		}
		if !json.Valid(text) {
			return
		}
		stored := decode[whisk.Activation](string(must(whisk.Marshal(whisk.Activation{Response: whisk.Response{Result: text}}))))
		value := decode[any](string(stored.Response.Result))
		if same(t, "the value", value, decode[any](string(text))); depthOf(value) > maxDepth {
			t.Errorf("it has %d levels", depthOf(value))
		}
	})
}
