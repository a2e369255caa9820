package standalone

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

func TestOnePastEachLimitIsRefusedAndTheLimitItselfThenWorks(t *testing.T) {
	f := open(t)
	f.webAction("arr", "")
	f.ok("PUT triggers/t", "")
	// This has 8 bytes besides its value, and counts as 3 besides it in a list.
	object := func(size int) string { return `{"k":"` + strings.Repeat("x", size) + `"}` }
	type request func(past int) (line, body string)
	sized := func(line string) request {
		return func(past int) (string, string) { return line, object(whisk.MaxPayload - 8 + past) }
	}
	listed := func(line, member string) request {
		return func(past int) (string, string) {
			return line, `{` + pairs(member, object(whisk.MaxPayload-3+past)) + `}`
		}
	}
	long := func(before, after, body string) request {
		return func(past int) (string, string) { return before + strings.Repeat("n", maxName+past) + after, body }
	}
	for _, c := range []struct {
		request  request
		past, at int
	}{
		{sized("POST actions/arr?blocking=true"), 413, 200},
		{sized("POST triggers/t"), 413, 204},
		{sized("POST " + web + "arr.json"), 413, 200},
		{listed("PUT actions/arr?overwrite=true", "parameters"), 413, 200},
		{listed("PUT triggers/u", "parameters"), 413, 200},
		{listed("PUT packages/p", "annotations"), 413, 200},
		{long("PUT actions/", "", `{"exec":{"kind":"nodejs:20","code":"x()"},`+pairs("annotations", `{"web-export":true}`)+`}`), 400, 200},
		{long("GET "+web, ".json", ""), 404, 200},
		{func(past int) (string, string) { return "GET activations?limit=20" + "01"[past:past+1], "" }, 400, 200},
		{func(past int) (string, string) { return "POST actions/arr?blocking=true", nested(maxDepth + past) }, 400, 200},
		{func(past int) (string, string) {
			return "PUT actions/s", sequenceOf(strings.Fields(strings.Repeat("arr ", maxSequence+past))...)
		}, 400, 200},
	} {
		line, body := c.request(1)
		f.expect(line, body, c.past)
		same(t, "activations after a refusal", len(f.take()), 0)
		line, body = c.request(0)
		f.expect(line, body, c.at)
		f.take()
	}
}

// endless is a body that counts what is read of it.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestABodyWithoutEndIsRefused(t *testing.T) {
	f := open(t)
	f.webAction("echo", "")
	body, got := &endless{}, httptest.NewRecorder()
	f.ServeHTTP(got, httptest.NewRequest(post, web+"echo.json", body))
	if got.Code != http.StatusRequestEntityTooLarge || body.read > 258<<20 {
		t.Errorf("got %d after %d bytes", got.Code, body.read)
	}
	same(t, "the next call", f.invoke("echo", `{"n":1}`), `{"n":1}`)
}

func TestADeepResultFailsItsActivationAloneHoweverItWasCalled(t *testing.T) {
	f := open(t)
	f.webAction("a", "")
	f.sequence("s", "a", "a")
	for _, response := range []whisk.Response{
		{Result: []byte(nested(maxDepth + 1))}, {Result: []byte(nested(10_000))}, whisk.Failure(whisk.ApplicationError, whisk.KeyValues{{Value: []byte(nested(9_990))}}),
	} {
		f.vms.answer = func(_ context.Context, r invoker.Request) *whisk.Activation {
			return &whisk.Activation{ID: r.ActivationID, Namespace: r.Namespace, Response: response}
		}
		f.expect("POST actions/s?blocking=true", "", http.StatusBadGateway, "developer error", "nested")
		f.expect("GET "+web+"a.json", "", http.StatusBadRequest, "error processing")
		same(t, "actions run", len(f.take()), 2)
	}
	f.vms.answer = nil
	same(t, "the next call", f.invoke("s", nested(maxDepth)), nested(maxDepth))
	same(t, "records", len(decode[[]recordDoc](f.ok("GET activations?docs=true", ""))), 12)
}
