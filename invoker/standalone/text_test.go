package standalone

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestARequestsIDIsTheCallersOnlyIfItIsPlain(t *testing.T) {
	f := open(t)
	f.action("a")
	for id, kept := range map[string]bool{"my-id_1.0": true, "a b": false, "a\nlevel=ERROR": false, "a\n": false, "<b>": false, strings.Repeat("a", 129): false} {
		got := f.send("POST actions/a?blocking=true", "", "X-Request-ID", id).Header().Get("X-Request-ID")
		if (got == id) != kept || !kept && len(got) != 32 || f.take()[0].TransactionID != got {
			t.Errorf("%q became %q", id, got)
		}
	}
}

func TestTextInAURLReachesNoHeaderOrFileAndComesBackOnlyAsJSON(t *testing.T) {
	f := open(t)
	f.webAction("a", "")
	for _, odd := range []string{"<script>\r\nSet-Cookie: x%s", "../namespaces/guest", "guest\x00"} {
		escaped := url.PathEscape(odd)
		for _, path := range []string{
			"actions/*", "actions/*/", "packages/*", "actions?skip=*", "actions/a?code=*", "activations/*", "activations?name=*", "activations?since=*",
			"/api/v1/namespaces/*/actions", webPrefix + "*/default/a", webPrefix + "guest/*/a", web + "*.html", "/*",
		} {
			got := f.send("GET "+strings.Replace(path, "*", escaped, 1), "")
			if text := decode[struct{ Error string }](got.Body.String()).Error; got.Code/100 != 4 || got.Header().Get("Content-Type") != "application/json" ||
				strings.Contains(text, "%!") || strings.Contains(text, f.key) {
				t.Errorf("%q in %s gave %d %v %s", odd, path, got.Code, got.Header(), got.Body)
			}
		}
	}
	got := f.send("GET ///elsewhere.invalid/%0D%0A%3Cb%3E", "")
	if to := got.Header().Get("Location"); got.Code != http.StatusTemporaryRedirect || !strings.HasPrefix(to, "/elsewhere") || strings.ContainsAny(to, "\r\n<") {
		t.Errorf("got %d to %q", got.Code, to)
	}
}
