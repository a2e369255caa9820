package alarm

import (
	"strings"
	"testing"
	"time"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02T15:04:05Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestPatternsNameTheseTimes(t *testing.T) {
	const friday, york, berlin = "2027-01-01T00:00:00Z", "America/New_York", "Europe/Berlin"
	for _, c := range []struct{ what, cron, zone, from, want string }{
		{"five fields", "*/2 * * * *", "", friday, "01-01T00:02:00 01-01T00:04:00"},
		{"six begin with seconds", "*/20 * * * * *", "", friday, "01-01T00:00:20 01-01T00:00:40 01-01T00:01:00"},
		{"white space", " 5\t4 * *  *\n", "", friday, "01-01T04:05:00"},
		{"months count from 0", "0 0 2 0,1,11 *", "", friday, "01-02T00:00:00 02-02T00:00:00 12-02T00:00:00"},
		{"a range of months", "0 0 2 1-5/2 *", "", friday, "02-02T00:00:00 04-02T00:00:00 06-02T00:00:00 02-02T00:00:00"},
		{"quarters", "0 0 2 */3 *", "", friday, "01-02T00:00:00 04-02T00:00:00"},
		{"names", "0 0 * MAR Wed-thu", "", friday, "03-03T00:00:00 03-04T00:00:00 03-10T00:00:00"},
		{"either kind of day", "0 0 13 * 5", "", friday, "01-08T00:00:00 01-13T00:00:00 01-15T00:00:00"},
		{"a step restricts the day", "0 0 */10 * mon", "", friday, "01-04T00:00:00 01-11T00:00:00 01-18T00:00:00 01-21T00:00:00"},
		{"every day restricts nothing", "0 0 1-31 * mon", "", friday, "01-04T00:00:00 01-11T00:00:00"},
		{"nor does every weekday", "0 0 9 * 1-7", "", friday, "01-09T00:00:00 02-09T00:00:00"},
		{"Sunday as 7", "0 0 * * 7", "", friday, "01-03T00:00:00 01-10T00:00:00"},
		{"a range up to Sunday", "0 0 * * sat-sun", "", friday, "01-02T00:00:00 01-03T00:00:00 01-09T00:00:00"},
		{"an open range ends on Saturday", "0 0 * * 1/2", "", friday, "01-04T00:00:00 01-06T00:00:00"},
		{"a step past the range", "*/60 */24 * * *", "", friday, "01-02T00:00:00 01-03T00:00:00"},
		{"eight years to a leap day", "0 0 29 feb *", "", "2096-03-01T00:00:00Z", "02-29T00:00:00"},
		{"a zone", "0 9 * * *", "Asia/Kathmandu", friday, "01-01T03:15:00"},
		{"the zone's weekday", "0 8 * * mon", "Pacific/Auckland", friday, "01-03T19:00:00"},
		{"a skipped reading", "30 2 * * *", york, "2027-03-13T00:00:00Z", "03-13T07:30:00 03-14T07:00:00 03-15T06:30:00"},
		{"several skipped", "0,30 2,3 * * *", york, "2027-03-14T00:00:00Z", "03-14T07:00:00 03-14T07:30:00 03-15T06:00:00"},
		{"a skipped midnight", "0 0 * * *", "America/Havana", "2027-03-13T12:00:00Z", "03-14T05:00:00 03-15T04:00:00"},
		{"a repeated reading", "30 1 * * *", york, "2027-11-07T00:00:00Z", "11-07T05:30:00 11-08T06:30:00"},
		{"likewise, east of Greenwich", "30 2 * * *", berlin, "2027-10-31T00:00:00Z", "10-31T00:30:00 11-01T01:30:00"},
		{"from within the repeated hour", "30 1 * * *", york, "2027-11-07T06:10:00Z", "11-08T06:30:00"},
		{"every hour, in autumn", "30 * * * *", york, "2027-11-07T05:00:00Z", "11-07T05:30:00 11-07T06:30:00 11-07T07:30:00"},
		{"every hour, in spring", "30 * * * *", york, "2027-03-14T06:00:00Z", "03-14T06:30:00 03-14T07:30:00"},
		{"the end of a leap year", "0 12 * * *", berlin, "2040-12-30T12:00:00Z", "12-31T11:00:00 01-01T11:00:00 01-02T11:00:00"},
	} {
		p, err := parsePattern(c.cron, c.zone)
		if err != nil {
			t.Errorf("%s: %v", c.what, err)
			continue
		}
		var got []string
		for due := at(t, c.from); len(got) < len(strings.Fields(c.want)); {
			due = p.next(due)
			got = append(got, due.UTC().Format("01-02T15:04:05"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.what, got, c.want)
		}
	}
}

func TestADailyPatternFiresOnceOnEachDayInEveryKindOfZone(t *testing.T) {
	for _, zone := range strings.Fields("UTC Europe/Dublin America/Santiago Australia/Lord_Howe Africa/Casablanca Antarctica/Troll") {
		for _, source := range []string{"0 0 * * *", "45 1 * * *", "15 2 * * *", "30 23 * * *"} {
			p, err := parsePattern(source, zone)
			if err != nil {
				t.Fatal(err)
			}
			day := time.Date(2039, 1, 1, 12, 0, 0, 0, p.zone)
			due := p.next(day.Add(-12*time.Hour - time.Second))
			for range 3 * 365 {
				if got, want := due.In(p.zone).Format(time.DateOnly), day.Format(time.DateOnly); got != want {
					t.Fatalf("%s in %s fired on %s, and not on %s", source, zone, got, want)
				}
				due, day = p.next(due), day.AddDate(0, 0, 1)
			}
		}
	}
}
