package alarm

import (
	"cmp"
	"strings"
	"testing"

	"fireworks/internal/whisk"
)

// newYear is 2027-01-01T00:00:00Z.
const newYear = 1_798_761_600_000

func call(t *testing.T, members string, now int64) Call {
	t.Helper()
	params, err := whisk.ParseObject([]byte("{" + members + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return Call{params, now}
}

func create(t *testing.T, members string) Alarm {
	t.Helper()
	a, err := call(t, members, newYear).Create(Alarm{})
	if err != nil {
		t.Fatalf("%s: %v", members, err)
	}
	return a
}

const once, interval, daily = `"fireOnce":true,`, `"isInterval":true,`, `"cron":"0 0 * * *",`

func TestBadSettingsAreRefusedWithTheirCause(t *testing.T) {
	for members, want := range map[string]string{
		`"cron":""`:                        "missing the cron parameter",
		`"cron":"* * * *"`:                 "needs 5 or 6 fields, and has 4",
		`"cron":"@daily"`:                  "needs 5 or 6 fields",
		`"cron":"TZ=UTC * * * * *"`:        "not a value",
		`"cron":", * * * * *"`:             "not a value",
		`"cron":"*/0 * * * *"`:             "not a value",
		`"cron":"60 * * * *"`:              "cron pattern '60 * * * *' is not valid",
		`"cron":"0-70/80 * * * *"`:         "is not valid",
		`"cron":"0 0 * * 8"`:               "is not valid",
		`"cron":"0 0 * * fri-mon/2"`:       "list the days",
		`"cron":"0 0 * * 7/2"`:             "list the days",
		`"cron":"0 0 1 12 *"`:              "months count from 0",
		`"cron":"0 0 30 feb *"`:            "none of its months has such a day",
		daily + `"timezone":"Mars/Tempe"`:  "Invalid timezone.",
		daily + `"timezone":"Local"`:       "Invalid timezone.",
		daily + `"timezone":"localtime"`:   "Invalid timezone.",
		daily + `"maxTriggers":"many"`:     "must be an integer",
		daily + `"maxTriggers":-2`:         "-1 for no limit",
		daily + `"startDate":"02/03/2027"`: "not a valid Date",
		daily + `"startDate":"2027-02-30"`: "not a valid Date",
		daily + `"startDate":1e300`:        "not a valid Date",
		daily + `"stopDate":1798761600`:    "stopDate parameter '1798761600' must be in the future",

		daily + `"stopDate":"2027-01-01T23:00Z"`:                         "not until after the stop date",
		daily + `"stopDate":"2028-01-01","maxTriggers":1`:                "not allowed when the stopDate",
		daily + `"stopDate":"2028-01-01","startDate":"2028-01-01"`:       "must be greater than the startDate",
		interval + `"minutes":1,"stopDate":"2028-01-01","maxTriggers":1`: "not supported for the interval",

		interval + `"minutes":0`:     "missing the minutes parameter",
		interval + `"minutes":1.5`:   "must be an integer",
		interval + `"minutes":-1`:    "greater than zero",
		interval + `"minutes":1e30`:  "at most",
		once + `"cron":"* * * * *"`:  "missing the date parameter",
		once + `"date":"2027-01-01"`: "must be in the future",

		once + `"date":"2028-01-01","deleteAfterFire":"yes"`: "one of [false, true, rules]",
	} {
		if _, err := call(t, members, newYear).Create(Alarm{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", members, err, want)
		}
	}
}

func TestADateMayBeWrittenInTheseWays(t *testing.T) {
	for _, date := range []string{
		`1798848000000`, `1.798848e+12`, `"2027-01-02"`, `"2027-01-02T00:00:00.000Z"`, `"2027-01-02T00:00"`, `"2027-01-02 00:00:00"`,
		`"2027-01-02T01:00:00+01:00"`, `"2027-01-01T19:00-0500"`,
	} {
		if got := ISO(create(t, once+`"date":`+date).Due); got != "2027-01-02T00:00:00Z" {
			t.Errorf("%s is %s", date, got)
		}
	}
}

// firings lets the alarm fire on time, up to four times.
func firings(a *Alarm) string {
	var times []string
	for len(times) < 4 && a.Due != 0 {
		times = append(times, ISO(a.Due)[len("2027-01-"):])
		a.Fire(a.Due)
	}
	return strings.TrimSpace(strings.Join(times, " ") + " " + strings.TrimPrefix(a.Reason, "Automatically disabled after "))
}

func TestAnAlarmFiresWithinItsBounds(t *testing.T) {
	for members, want := range map[string]string{
		once + `"date":"2027-01-05"`: "05T00:00:00Z firing once",
		daily + `"maxTriggers":"2"`:  "02T00:00:00Z 03T00:00:00Z reaching max triggers",
		daily + `"maxTriggers":-1`:   "02T00:00:00Z 03T00:00:00Z 04T00:00:00Z 05T00:00:00Z",
		interval + `"minutes":"2"`:   "01T00:00:30Z 01T00:02:30Z 01T00:04:30Z 01T00:06:30Z",

		daily + `"startDate":"2027-01-05","stopDate":"2027-01-07"`: "06T00:00:00Z 07T00:00:00Z firing last scheduled cron trigger",

		interval + `"minutes":90,"startDate":"2027-01-05","stopDate":"2027-01-05T02:59"`: "05T00:00:00Z 05T01:30:00Z firing last scheduled interval trigger",
	} {
		a := create(t, members)
		if got := firings(&a); got != want {
			t.Errorf("%s:\n got %s\nwant %s", members, got, want)
		}
	}
}

func TestALateFiringStandsForAllThatWereDueAndKeepsThePace(t *testing.T) {
	a := create(t, interval+`"minutes":1`)
	a.Fire(newYear + 10*minute)
	if got := ISO(a.Due); got != "2027-01-01T00:10:30Z" {
		t.Errorf("the next is at %s", got)
	}
}

func TestNoChangeBringsBackATimeThatHasFired(t *testing.T) {
	fired := create(t, daily+`"maxTriggers":1`)
	fired.Fire(fired.Due)
	// The clock is back at where it was before that firing.
	again := call(t, daily+`"strict":true`, newYear)
	for what, change := range map[string]func(Alarm) (Alarm, error){"created": again.Create, "updated": again.Update} {
		if a, err := change(fired); err != nil || ISO(a.Due) != "2027-01-03T00:00:00Z" {
			t.Errorf("%s, it is due at %s: %v", what, ISO(a.Due), err)
		}
	}
}

func TestAnUpdateChangesOnlyWhatItNames(t *testing.T) {
	for _, c := range []struct{ created, update, want string }{
		{daily + `"maxTriggers":1`, `"timezone":"Asia/Tokyo"`, "01T15:00:00Z reaching max triggers"},
		{daily + `"maxTriggers":1`, `"stopDate":"2027-01-03"`, "02T00:00:00Z 03T00:00:00Z firing last scheduled cron trigger"},
		{daily + `"stopDate":"2027-01-03"`, `"cron":"0 0 9 * *"`, "a change that left it no time to fire"},
		{daily + `"stopDate":"2027-01-03"`, `"startDate":"2027-01-04"`, "startDate parameter '2027-01-04' must be less than the stopDate parameter '2027-01-03'"},
		{daily + `"strict":true`, `"minutes":5,"trigger_payload":""`, "no updatable parameters were specified"},
		{interval + `"minutes":1`, `"minutes":60`, "01T00:00:30Z 01T01:00:30Z 01T02:00:30Z 01T03:00:30Z"},
		{once + `"date":"2027-01-05"`, `"date":"2027-01-03"`, "03T00:00:00Z firing once"},
	} {
		a, err := call(t, c.update, newYear).Update(create(t, c.created))
		got := firings(&a)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s, then %s:\n got %s\nwant %s", c.created, c.update, got, c.want)
		}
	}
}

func TestWhatWouldNotDoAsItSeemsToIsWarnedOf(t *testing.T) {
	const tokyo, update = `"timezone":"Asia/Tokyo"`, `"lifecycleEvent":"UPDATE",`
	const inUTC = " is read as 2027-01-05T09:00:00Z, since timezone applies only to cron: end the date with an offset such as +01:00."
	for _, c := range []struct{ created, update, want string }{
		{daily + tokyo + `,"maxTriggers":2,"startDate":"2027-01-05T09:00+09:00"`, "", ""},
		{once + `"date":"2027-01-05T09:00"`, "", ""},
		{once + `"date":"2027-01-05T09:00",` + tokyo, "", "This call ignores timezone. date" + inUTC},
		{once + `"date":"2027-01-05","stopDate":"2027-01-04"`, "", "This call ignores stopDate."},
		{interval + daily + `"minutes":5,"maxTriggers":1`, "", "This call ignores cron, maxTriggers."},
		{daily + `"deleteAfterFire":true`, "", "This call ignores deleteAfterFire."},
		{daily + tokyo, update + `"stopDate":"2027-01-05T09:00"`, "stopDate" + inUTC},
		{daily + tokyo, update + daily + `"maxTriggers":1`, "This call ignores maxTriggers."},
	} {
		a, last := create(t, c.created), call(t, cmp.Or(c.update, c.created), newYear)
		if got, _ := last.Confirm(&a)["warning"].(string); got != c.want {
			t.Errorf("%s, then %s:\n got %s\nwant %s", c.created, c.update, got, c.want)
		}
	}
}
