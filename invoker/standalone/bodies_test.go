package standalone

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

func TestBodiesSavedOnWindowsAreUnderstood(t *testing.T) {
	f := open(t)
	saved := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, ",", ",\r\n") + "\r\n" }
	f.ok("PUT actions/echo", saved(`{"exec":{"kind":"nodejs:20","code":"x()"},`+pairs("annotations", `{"web-export":true}`)+`}`))
	f.ok("PUT triggers/t", saved(""))
	f.ok("PUT rules/r", saved(`{"trigger":"/_/t","action":"/_/echo"}`))
	const params = `{"é":"😀","n":` + big + `}`
	same(t, "a call", f.invoke("echo", saved(params)), params)
	f.ok("GET activations/"+idOf(f.expect("POST triggers/t", saved(params), http.StatusAccepted)), "", params)
	f.ok("POST rules/r", saved(`{"status":"inactive"}`))

	for _, c := range []struct{ contentType, body, want string }{
		{"application/json", saved(params), params},
		{"application/json", saved("[1,2]"), `{"__ow_body":[1,2]}`},
		{"application/json", saved(""), `{}`},
		{formType, "\uFEFFa=%C3%A9", `{"a":"é"}`},
		{formType + "; charset=ISO-8859-1", "caf%E9=%FC\xdf", `{"café":"üß"}`},
		{"text/csv", saved("a,b"), `{"__ow_body":"` + "\uFEFF" + `a,\r\nb\r\n"}`},
	} {
		got, _ := whisk.ParseObject(f.send("POST "+web+"echo.json", c.body, "Content-Type", c.contentType).Body.Bytes())
		same(t, c.contentType, string(without(got, "__ow_method", "__ow_headers", "__ow_path", "__ow_user").Object()), c.want)
	}
}

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + `"\"` + strings.Repeat("[", maxDepth) + `"` + strings.Repeat("}", depth)
}

// encoding/json reads 10,000 levels, so it would take such a value and then refuse the record that holds it.
func TestNestingCannotCostAnActivationItsRecord(t *testing.T) {
	f := open(t)
	f.populate()
	f.webAction("echo", "")
	f.ok("GET activations/"+idOf(f.ok("POST actions/echo?blocking=true", nested(maxDepth))), "", nested(maxDepth))
	f.take()
	for _, depth := range []int{maxDepth + 1, 10_000} {
		for _, line := range []string{"POST actions/a", "POST triggers/t", "PUT packages/new", "POST " + web + "echo.json"} {
			got := f.send(line, nested(depth), "Content-Type", "application/json")
			same(t, line, []any{got.Code, strings.Contains(got.Body.String(), "nested")}, []any{http.StatusBadRequest, true})
		}
	}
	same(t, "activations", len(f.take()), 0)

	f.vms.answer = func(_ context.Context, r invoker.Request) *whisk.Activation {
		return &whisk.Activation{ID: r.ActivationID, Namespace: r.Namespace, Response: whisk.Response{Result: []byte(nested(10_000))}}
	}
	f.ok("GET activations/"+idOf(f.expect("POST actions/a?blocking=true", "", http.StatusBadGateway)), "", "developer error", "nested")
}

func TestARefusalReachesAClientThatSendsAllBeforeItReads(t *testing.T) {
	f := open(t)
	f.action("a")
	server := httptest.NewServer(f)
	defer server.Close()
	// This is more than the kernel's buffers hold.
	body := strings.Repeat("x", 32<<20)
	for _, c := range []struct {
		key, expect, body string
		status            int
	}{
		{f.key, "", body, http.StatusRequestEntityTooLarge},
		{"wrong:key", "", body, http.StatusUnauthorized},
		{f.key, "Expect: 100-continue\r\n", "", http.StatusRequestEntityTooLarge},
	} {
		conn := must(net.Dial("tcp", server.Listener.Addr().String()))
		defer conn.Close()
		id, secret, _ := strings.Cut(c.key, ":")
		auth := &http.Request{Header: http.Header{}}
		auth.SetBasicAuth(id, secret)
		if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(conn, fmt.Sprintf("POST /api/v1/namespaces/_/actions/a HTTP/1.1\r\nHost: h\r\nAuthorization: %s\r\nContent-Length: %d\r\n%s\r\n",
			auth.Header.Get("Authorization"), len(body), c.expect)+c.body); err != nil {
			t.Fatalf("before the %d: %v", c.status, err)
		}
		response := must(http.ReadResponse(bufio.NewReader(conn), nil))
		defer response.Body.Close()
		same(t, "the status", response.StatusCode, c.status)
	}
}
