package standalone

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fireworks/invoker/standalone/alarm"
	"fireworks/invoker/standalone/store"
)

// These tests run in simulated time, which begins at 2000-01-01T00:00:00Z.

const systemActions = "/api/v1/namespaces/whisk.system/actions/"

// feed calls one as wsk does, and checks the status and parts of the result.
func (f *fixture) feed(feed, event, trigger, members string, status int, parts ...string) string {
	f.t.Helper()
	body := fmt.Sprintf(`{"lifecycleEvent":%q,"triggerName":"/_/%s","authKey":%q%s}`, event, trigger, f.key, members)
	return f.expect("POST "+systemActions+"alarms/"+feed+"?blocking=true&result=true", body, status, parts...)
}

// schedule makes a trigger with an alarm, and a rule that leads to the action "a".
func (f *fixture) schedule(feed, trigger, members string) {
	f.t.Helper()
	f.action("a")
	f.ok("PUT triggers/"+trigger, `{`+pairs("annotations", `{"feed":"/whisk.system/alarms/`+feed+`"}`)+`}`)
	f.ok("PUT rules/on-"+trigger, `{"trigger":"/_/`+trigger+`","action":"/_/a"}`)
	f.feed(feed, "CREATE", trigger, ","+members, http.StatusOK, `{"status":"success"}`)
}

// firesAt lets time pass, and checks at which minutes and seconds actions were started.
func (f *fixture) firesAt(within time.Duration, want string) {
	f.t.Helper()
	time.Sleep(within)
	synctest.Wait()
	var times []string
	for _, request := range f.take() {
		times = append(times, request.Received.UTC().Format("04:05"))
	}
	same(f.t, "the firings", strings.Join(times, " "), want)
}

// afterKill opens a copy of the data folder as it is now, which is what kill -9 would leave.
func (f *fixture) afterKill(t *testing.T) *fixture {
	return open(t, func(c *Config) { must(0, os.CopyFS(c.DataDir, os.DirFS(f.config.DataDir))) })
}

func TestAnAlarmFollowsItsLifecycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t)
		f.schedule("alarm", "t", `"cron":"*/20 * * * * *","timezone":"Europe/Berlin","strict":"True","trigger_payload":{"n":`+big+`}`)
		f.ok("PUT triggers/t?overwrite=true", `{`+pairs("parameters", `{"n":0,"own":1}`)+`}`)
		f.firesAt(45*time.Second, "00:20 00:40")
		same(t, "what is read", f.feed("alarm", "READ", "t", "", http.StatusOK), `{"config":{"cron":"*/20 * * * * *","name":"t","namespace":"guest",`+
			`"payload":{"n":`+big+`},"strict":true,"timezone":"Europe/Berlin"},"status":{"active":true,"dateChanged":946684800000,`+
			`"dateChangedISO":"2000-01-01T00:00:00Z","nextFireISO":"2000-01-01T00:01:00Z"}}`)

		f.feed("alarm", "UPDATE", "t", `,"cron":"bad"`, http.StatusBadGateway, `{"error":{"error":"cron pattern 'bad' is not valid`)
		f.feed("alarm", "UPDATE", "t", `,"cron":"50 * * * * *"`, http.StatusOK)
		f = f.as(must(f.keys.Renew(FirstNamespace)))
		time.Sleep(10 * time.Second)
		request := f.take()[0]
		same(t, "the action's call", []string{string(request.Params), request.APIKey}, []string{`{"n":` + big + `,"own":1,"__ow_headers":{}}`, f.key})
		f.ok("GET activations?name=t&count=true", "", `{"activations":3}`)

		f.feed("alarm", "UPDATE", "t", `,"trigger_payload":"text"`, http.StatusOK)
		f.feed("alarm", "READ", "t", "", http.StatusOK, `"payload":{"payload":"text"}`, `"cron":"50 `)
		f.feed("alarm", "DELETE", "t", "", http.StatusOK)
		f.feed("alarm", "READ", "t", "", http.StatusBadGateway, "could not find trigger /guest/t")
		f.firesAt(time.Hour, "")
		f.feed("alarm", "PAUSE", "t", "", http.StatusBadGateway, `{"error":"unsupported lifecycleEvent"}`)
		f.feed("alarm", "CREATE", "t", `,"cron":"* * * * *","trigger_payload":[1]`, http.StatusBadGateway, "an object or text")
		f.feed("alarm", "CREATE", "t", `,"cron":"0 0 1 1 *"`, http.StatusOK, `"warning":"Months count from 0`, "2000-02-01T00:00:00Z")
		f.feed("interval", "CREATE", "t", `,"minutes":1,"maxTriggers":1`, http.StatusOK, "ignores maxTriggers")
		f.feed("interval", "READ", "t", "", http.StatusOK, `"payload":{"payload":""}`, `"minutes":1`)
	})
}

func TestAnAlarmEndsWithItsTriggerAndIsItsNamespacesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t)
		f.schedule("interval", "t", `"minutes":1`)
		other := f.as(must(f.keys.Create("other")))
		for _, event := range []string{"CREATE", "READ", "UPDATE"} {
			other.feed("interval", event, "t", `,"minutes":9,"triggerName":"/guest/t"`, http.StatusBadGateway, "Trigger authentication request failed.")
		}
		other.feed("interval", "DELETE", "t", `,"triggerName":"/guest/t"`, http.StatusOK)
		f.firesAt(100*time.Second, "00:30 01:30")

		f.ok("DELETE triggers/t", "")
		f.ok("PUT triggers/t", "")
		f.ok("POST rules/on-t", `{"status":"active"}`)
		f.firesAt(time.Hour, "")
	})
}

func TestAnAlarmDeletesWhatItIsAskedTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t)
		for i, what := range []string{"false", "true", "rules"} {
			f.schedule("once", what, fmt.Sprintf(`"date":"2000-01-01T00:0%d:00Z","deleteAfterFire":%q`, i+1, what))
		}
		f.firesAt(10*time.Minute, "01:00 02:00 03:00")
		same(t, "what is left", f.names("triggers")+", "+f.names("rules"), "false, on-true on-false")
		f.feed("once", "READ", "false", "", http.StatusOK, `"active":false`, "after firing once")

		// A process can end after it has noted the firing, and before it has deleted the trigger.
		f.schedule("once", "cut", `"date":"2000-01-02","deleteAfterFire":true`)
		must(0, f.store.Update(func(tx store.Tx) error {
			var a alarm.Alarm
			must(0, tx.Alarm("guest/cut", &a))
			a.Fire(a.Due)
			return tx.PutAlarm("guest/cut", a, nil)
		}))
		same(t, "the triggers after a restart", f.afterKill(t).names("triggers"), "false")
	})
}

func TestARestartMakesUpOnlyForTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t)
		f.schedule("alarm", "counted", `"cron":"* * * * *","maxTriggers":3`)
		f.schedule("once", "late", `"date":"2000-01-01T00:02:30Z"`)
		f.schedule("once", "missed", `"date":"2000-01-01T00:02:10Z","deleteAfterFire":true`)
		f.schedule("once", "later", `"date":"2000-01-01T00:04:10Z"`)
		f.firesAt(70*time.Second, "01:00")
		must(0, f.Close())
		time.Sleep(130 * time.Second)
		f = f.afterKill(t)
		f.firesAt(10*time.Minute, "03:20 03:20 04:00 04:10")
		f.feed("once", "READ", "missed", "", http.StatusOK, `"active":false`, "missing its last due time, 2000-01-01T00:02:10Z")
	})
}

func TestNoTimeFiresAgainAfterAKillAndAClockThatWentBack(t *testing.T) {
	left := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		f := open(t)
		f.schedule("alarm", "t", `"cron":"* * * * *"`)
		f.firesAt(2*time.Minute, "01:00 02:00")
		must(0, os.CopyFS(left, os.DirFS(f.config.DataDir)))
	})
	synctest.Test(t, func(t *testing.T) {
		open(t, func(c *Config) { c.DataDir = left }).firesAt(4*time.Minute, "03:00 04:00")
	})
}

func TestAFiringWaitsForItsNamespacesQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, func(c *Config) { c.Quota.PerMinute = 2 })
		f.schedule("once", "t", `"date":"2000-01-01T00:00:30Z"`)
		f.ok("PUT triggers/busy", "")
		f.expect("POST triggers/busy", "", http.StatusNoContent)
		f.expect("POST triggers/busy", "", http.StatusNoContent)
		f.firesAt(5*time.Minute, "01:00")
	})
}
