package openwhisk

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"fireworks/internal/whisk"
)

func TestAnAckFitsItsTopicHoweverTheResultIsEscaped(t *testing.T) {
	for _, unit := range []string{"x", `"`, "\x01", "é\"😀"} {
		reason := "too long: " + strings.Repeat(unit, (1<<20)/len(unit)+2000)
		activation := whisk.Activation{Response: whisk.Failure(whisk.ApplicationError, reason), Logs: []string{"a line"}}
		text := ack{Transid: json.RawMessage(`["t",1]`)}.withResult(activation, maxMessage)
		var sent struct {
			Response struct {
				Logs     []string
				Response struct{ Result struct{ Error string } }
			}
		}
		if err := json.Unmarshal(text, &sent); err != nil {
			t.Fatal(err)
		}
		if kept := sent.Response.Response.Result.Error; len(text) > maxMessage || len(text) < maxMessage*9/10 || !strings.HasPrefix(reason, kept) {
			t.Errorf("%q: the ack has %d bytes, and its error ends in %q", unit, len(text), kept[len(kept)-10:])
		}
		if sent.Response.Logs == nil || len(sent.Response.Logs) > 0 {
			t.Errorf("a controller wants an empty list of logs, not %v", sent.Response.Logs)
		}
	}
}

func TestEveryFormOfStoredCodeIsRead(t *testing.T) {
	for exec, want := range map[string]struct {
		code, attachment string
		archive          bool
	}{
		`{"code": "function main() {}"}`:                           {code: "function main() {}"},
		`{"code": "UEsDBA==\n"}`:                                   {code: "PK\x03\x04", archive: true},
		`{"code": {"attachmentName": "mem:Pz8-"}}`:                 {code: "??>"},
		`{"code": {"attachmentName": "mem:UEs="}, "binary": true}`: {code: "PK", archive: true},
		`{"code": {"attachmentName": "couch:some-id"}}`:            {attachment: "some-id"},
		`{"code": {"attachmentName": "codefile"}}`:                 {attachment: "codefile"},
		`{"image": "example/image"}`:                               {},
	} {
		doc, err := parseDocument([]byte(`{"limits": {"memory": 128}, "exec": ` + exec + `}`))
		if err != nil {
			t.Fatal(err)
		}
		code, attachment, err := doc.code()
		if err != nil || string(code.Bytes) != want.code || code.Archive != want.archive || attachment != want.attachment {
			t.Errorf("%s gave %q (archive: %v), the attachment %q and %v", exec, code.Bytes, code.Archive, attachment, err)
		}
		if doc.Limits != (whisk.Limits{Concurrency: 1, LogsMB: 10, MemoryMB: 128, TimeoutMs: 60_000}) {
			t.Errorf("missing limits became %+v", doc.Limits)
		}
	}
}

func TestHomeFollowsTheBalancersHashAndSteps(t *testing.T) {
	if hash := javaHash("whisk.system/utils/echo"); hash != 1928623685 {
		t.Errorf("Java's hash is not %d", hash)
	}
	p := &peers{managedFraction: 0.9, lastUp: map[int]time.Time{}}
	if home := p.home("guest", "guest/hello", false); home != -1 {
		t.Errorf("with no invoker up, home is %d", home)
	}
	for id := range 10 {
		p.hear(ping{instance{ID: id}, true})
	}
	// The tenth invoker is for blackbox actions.
	for _, want := range []int{1, 8, 6, 4, 2, 0, 7, 5, 3, -1} {
		home := p.home("guest", "guest/hello", false)
		if home != want {
			t.Fatalf("home is %d, not %d", home, want)
		}
		p.hear(ping{instance{ID: home}, false})
	}
}

func TestANamespacesOwnLimitsAreKept(t *testing.T) {
	for limits, want := range map[string]string{
		`{"maxActionMemory": 256, "minActionLogs": 10}`: "",
		`{"maxActionTimeout": 1000}`:                    "requirement failed: duration 60000 milliseconds exceeds allowed threshold of 1000 milliseconds",
		`{"minActionConcurrency": 2}`:                   "requirement failed: concurrency 1 below allowed threshold of 2",
	} {
		var user userLimits
		if err := json.Unmarshal([]byte(limits), &user); err != nil {
			t.Fatal(err)
		}
		if err := user.check(whisk.DefaultLimits); (err == nil) != (want == "") || err != nil && err.Error() != want {
			t.Errorf("%s gave %v", limits, err)
		}
	}
}

func TestDamagedCiphertextIsAnErrorThatQuotesNothing(t *testing.T) {
	keys, err := NewKeys("MDEyMzQ1Njc4OWFiY2RlZg==\r\n", "")
	if err != nil {
		t.Fatal(err)
	}
	const sealed = "AAAADO5ZvgtpIyDfy+D/ZpyI/wZCnPETs7rETXJ6ORT2jpoN"
	unlock := func(value string) (json.RawMessage, error) {
		return keys.unlock(json.RawMessage(`{"n":12345678901234567890123,"s":"`+value+`"}`), map[string]string{"s": "aes-128", "n": "aes-128"})
	}
	if plain, err := unlock(sealed); err != nil || string(plain) != `{"n":12345678901234567890123,"s":"s3"}` {
		t.Errorf("got %s and %v", plain, err)
	}
	for _, value := range []string{"no base64!", "AAAA", sealed[:len(sealed)-4], "/" + sealed[1:]} {
		if _, err := unlock(value); err == nil || strings.Contains(err.Error(), value) {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestEventsCarryAWebActionsStatus(t *testing.T) {
	for result, want := range map[string]int32{
		`{"statusCode": 201}`: 201, `{"statusCode": 200, "error": {"statusCode": "404"}}`: 404, `{"statusCode": "teapot"}`: 400, `{}`: 0, `[1]`: 0,
	} {
		if code, ok := userStatusCode(json.RawMessage(result)); ok != (want != 0) || ok && code != want {
			t.Errorf("%s gave %d, %v", result, code, ok)
		}
	}
}

func TestAResultThatAControllerCouldNotReadBecomesAnError(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	digits := strings.Repeat("7", 100)
	for result, want := range map[string]string{
		`[` + digits + `,` + digits + `]`: "", `["\"` + digits + `7"]`: "", nested(990): "", `["` + nested(2000) + `"]`: "",
		`[-` + digits + `]`: "a number of more than 100", `{"a":0.` + digits[5:] + `e+10}`: "a number of more than 100", nested(991): "990 levels",
	} {
		got := admissible(whisk.Response{Result: json.RawMessage(result)}, userLimits{})
		if want == "" && string(got.Result) != result || want != "" && (got.Status != whisk.DeveloperError || !strings.Contains(string(got.Result), want)) {
			t.Errorf("%.30s gave %v: %.200s", result, got.Status, got.Result)
		}
	}
}

func TestANamespacesOwnLimitOnResultsIsKept(t *testing.T) {
	response := whisk.Response{Result: json.RawMessage(`["` + strings.Repeat("x", 1021) + `"]`)}
	got := admissible(response, userLimits{MaxPayloadSize: "1 KB", TruncationSize: "4 B"})
	if got.Status != whisk.ApplicationError || !strings.HasSuffix(string(got.Result), `1025 > 1024 bytes. The truncated response was: [\"xx"}`) {
		t.Errorf("got %v: %s", got.Status, got.Result)
	}
	if got := admissible(response, userLimits{MaxPayloadSize: "1025 B"}); got.Status != whisk.Success {
		t.Errorf("a result at the limit gave %s", got.Result)
	}
}
