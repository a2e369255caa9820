package alarm

import (
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // For a host that has no table of time zones.

	cron "github.com/netresearch/go-cron"
)

// A pattern is a cron pattern in a time zone.
type pattern struct {
	// readings goes by what a clock in the zone shows, written as if that were UTC.
	readings *cron.SpecSchedule
	zone     *time.Location
	// numbersMonths is set if a month is given by its number.
	numbersMonths bool
}

// The fields of a pattern.
const (
	secondField = iota
	minuteField
	hourField
	dayField
	monthField
	weekdayField
	fieldCount
)

// The 29th of February can be eight years away.
var parser = cron.MustNewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).WithMaxSearchYears(9)

var (
	// itemForm is one part of a field, between commas: its first value, its last, and its step.
	itemForm = regexp.MustCompile(`^(?:\*|(\d{1,4}|[a-z]{3})(?:-(\d{1,4}|[a-z]{3}))?)(?:/0*([1-9]\d{0,8}))?$`)
	// zoneForm leaves out the names by which a host knows its own zone.
	zoneForm = regexp.MustCompile(`^[A-Z][\w/+-]{1,63}$`)

	errZone = errors.New("Invalid timezone.") //nolint:staticcheck // The words are those of OpenWhisk's package.
)

// parsePattern reads a pattern as OpenWhisk's package does, which is not quite as crontab and our library do.
func parsePattern(source, zone string) (p pattern, err error) {
	if p.zone, err = time.LoadLocation(zone); err != nil || zone == "Local" || zone != "" && !zoneForm.MatchString(zone) {
		return p, errZone
	}
	if err := p.parse(source); err != nil {
		return p, fmt.Errorf("cron pattern '%.100s' is not valid: %w", source, err)
	}
	return p, nil
}

func (p *pattern) parse(source string) error {
	if len(source) > cron.MaxSpecLength {
		return fmt.Errorf("it is longer than %d characters", cron.MaxSpecLength)
	}
	fields := strings.Fields(strings.ToLower(source))
	if len(fields) == fieldCount-1 {
		fields = append([]string{"0"}, fields...)
	} else if len(fields) != fieldCount {
		return fmt.Errorf("it needs 5 or 6 fields, and has %d", len(fields))
	}
	for field := range fields {
		items := strings.Split(fields[field], ",")
		for i, item := range items {
			var err error
			if items[i], err = p.translate(field, item); err != nil {
				return err
			}
		}
		fields[field] = strings.Join(items, ",")
	}
	schedule, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		return err
	}
	p.readings = schedule.(*cron.SpecSchedule)
	p.readings.Location = time.UTC
	// Either kind of day will do, unless one of the two fields allows every day.
	p.readings.DowOrDom = !allows(p.readings.Dom, 31) && !allows(p.readings.Dow, 7)
	return nil
}

// allows reports whether a field has that many values. The library keeps a mark of its own in the top bit.
func allows(field uint64, values int) bool { return bits.OnesCount64(field<<1) == values }

// translate puts one item of a field into the library's terms.
func (p *pattern) translate(field int, item string) (string, error) {
	parts := itemForm.FindStringSubmatch(item)
	if parts == nil {
		return "", fmt.Errorf("'%.20s' is not a value, a range or a step", item)
	}
	ends, step := parts[1:3], parts[3]
	for i, end := range ends {
		if month, err := strconv.Atoi(end); field == monthField && err == nil {
			if p.numbersMonths = true; month > 11 {
				return "", errors.New("months count from 0 for January to 11 for December, or have names such as dec")
			}
			ends[i] = strconv.Itoa(month + 1)
		}
	}
	if ends[0] == "" {
		ends[0] = [fieldCount]string{"0", "0", "0", "1", "1", "0"}[field]
	} else if step == "" && ends[1] == "" {
		return ends[0], nil
	}
	// An open range of weekdays ends on Saturday, and not on the 7 that the library takes for another Sunday.
	if ends[1] == "" {
		ends[1] = [fieldCount]string{"59", "59", "23", "31", "12", "6"}[field]
	}
	span := ends[0] + "-" + ends[1]
	if step == "" || !accepts(field, span) {
		return span, nil
	} else if field == weekdayField && weekday(ends[0]) > weekday(ends[1]) {
		// The library would count Sunday twice, as 7 and as 0.
		return "", fmt.Errorf("'%.20s' has a step and runs past the end of the week: list the days", item)
	} else if !accepts(field, span+"/"+step) {
		return ends[0], nil // The step leads out of the range, as in */60.
	}
	return span + "/" + step, nil
}

// weekday takes a number or a name.
func weekday(text string) int {
	if number, err := strconv.Atoi(text); err == nil {
		return number
	}
	return slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, text)
}

func accepts(field int, item string) bool {
	fields := strings.Fields("* * * * * *")
	fields[field] = item
	_, err := parser.Parse(strings.Join(fields, " "))
	return err == nil
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

func reading(t time.Time) time.Time { return t.UTC().Add(offsetAt(t)) }

// next returns the first time after the one given, or the zero time.
//
// The library by itself names 01:30 twice on the night when clocks go back. As in crontab, a pattern that leaves out some
// hours fires once for a reading that is repeated, and at the change for one that is skipped. One for every hour goes on
// at its pace.
func (p pattern) next(after time.Time) time.Time {
	everyHour := allows(p.readings.Hour, 24)
	from := after.In(p.zone)
	seen := reading(from)
	if change, _ := from.ZoneBounds(); !everyHour && !change.IsZero() {
		seen = later(seen, reading(change.Add(-time.Second)))
	}
	for {
		wanted := p.readings.Next(seen)
		if wanted.IsZero() {
			return wanted
		}
		_, change := from.ZoneBounds()
		// ZoneBounds can give a time that is already past, on the last day of a leap year.
		if !change.IsZero() && !change.After(from) {
			change = from.Truncate(time.Second).Add(24 * time.Hour)
		}
		if due := wanted.Add(-offsetAt(from)); change.IsZero() || due.Before(change) {
			return later(due, from)
		}
		if from = change; everyHour {
			seen = reading(change).Add(-time.Second)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
