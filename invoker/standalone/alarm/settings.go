package alarm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"fireworks/internal/whisk"
)

// firstInterval is how long an interval without a start date waits for its first firing, in milliseconds.
const firstInterval = 30_000

// maxDate bounds a date's text, which is stored again at each firing.
const maxDate = 100

// A Call is a feed's parameters, and the time of the call. Its errors are for the caller, in the words of OpenWhisk's package.
type Call struct {
	Params whisk.KeyValues
	Now    int64
}

// has leaves out the values that JavaScript takes for false, as OpenWhisk's package does.
func (c Call) has(key string) bool { return c.Params.Truthy(key, false) }

// Text returns a parameter as text, and none for one that is missing.
func (c Call) Text(key string) string { return text(c.Params.Get(key)) }

func text(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) != nil {
		return string(value)
	}
	return s
}

// Create returns a new alarm in place of the one that the trigger had, which may be empty.
func (c Call) Create(old Alarm) (Alarm, error) {
	a := Alarm{Last: old.Last}
	var err error
	switch {
	case c.has("fireOnce"):
		err = cmp.Or(c.needs("alarms once", "date"), c.setOnce(&a))
	case c.has("isInterval"):
		if first := c.Now + firstInterval; !c.has("startDate") {
			a.Start = &Date{At: first, Given: strconv.AppendInt(nil, first, 10)}
		}
		if err = cmp.Or(c.needs("interval", "minutes"), c.setInterval(&a)); c.has("maxTriggers") && a.Stop != nil {
			err = errors.New("maxTriggers is not supported for the interval trigger feed")
		}
	default:
		err = cmp.Or(c.needs("alarms", "cron"), c.setMaxTriggers(&a), c.setCron(&a))
	}
	if err != nil {
		return a, err
	}
	if a.restart(c.Now); a.Due == 0 && a.Stop != nil {
		return a, errors.New("the first scheduled trigger fire is not until after the stop date")
	}
	return a, nil
}

// Update returns the alarm with the settings that the call gives. One that has ended starts again, if it has a time left.
func (c Call) Update(a Alarm) (Alarm, error) {
	set := c.setCron
	if a.Date != nil {
		set = c.setOnce
	} else if a.Minutes != 0 {
		set = c.setInterval
	}
	setsStrict := a.Cron != "" && c.Params.Get("strict") != nil
	if !slices.ContainsFunc(a.settings(), c.has) && !c.has("trigger_payload") && !setsStrict {
		return a, errors.New("no updatable parameters were specified")
	}
	if err := set(&a); err != nil {
		return a, err
	}
	a.restart(c.Now)
	return a, nil
}

// settings names the parameters by which an update changes when the alarm fires.
func (a *Alarm) settings() []string {
	if a.Date != nil {
		return []string{"date", "deleteAfterFire"}
	} else if a.Minutes != 0 {
		return []string{"minutes", "startDate", "stopDate"}
	}
	return []string{"cron", "timezone", "startDate", "stopDate"}
}

func (a *Alarm) restart(now int64) {
	a.Fired, a.Changed = 0, now
	// A time that has just come, and has not been fired yet, is not lost to the change.
	after := now
	if a.IsDue(now) && now-a.Due < minute {
		after = a.Due - 1
	}
	a.plan(after, now, "a change that left it no time to fire")
}

func (c Call) needs(feed, key string) error {
	if !c.has(key) {
		return fmt.Errorf("%s trigger feed is missing the %s parameter", feed, key)
	}
	return nil
}

func (c Call) setOnce(a *Alarm) error {
	if err := c.setDate("date", &a.Date); err != nil || !c.has("deleteAfterFire") {
		return err
	}
	a.DeleteAfterFire = strings.ToLower(strings.TrimSpace(c.Text("deleteAfterFire")))
	if !slices.Contains([]string{"false", "true", "rules"}, a.DeleteAfterFire) {
		return errors.New("deleteAfterFire parameter must be one of [false, true, rules].") //nolint:staticcheck // OpenWhisk's words.
	}
	return nil
}

func (c Call) setInterval(a *Alarm) (err error) {
	if c.has("minutes") {
		if a.Minutes, err = c.integer("minutes"); err != nil {
			return err
		} else if a.Minutes <= 0 {
			return errors.New("the minutes parameter must be an integer greater than zero")
		}
	}
	return c.setPeriod(a)
}

func (c Call) setCron(a *Alarm) error {
	for key, setting := range map[string]*string{"cron": &a.Cron, "timezone": &a.Timezone} {
		if c.has(key) {
			*setting = c.Text(key)
		}
	}
	if c.Params.Get("strict") != nil {
		a.Strict = strings.EqualFold(c.Text("strict"), "true")
	}
	if due, err := a.next(c.Now); err != nil {
		return err
	} else if due == 0 {
		return fmt.Errorf("cron pattern '%.100s' is not valid: none of its months has such a day, and months count from 0", a.Cron)
	}
	if c.has("stopDate") {
		a.MaxTriggers = 0
	}
	return c.setPeriod(a)
}

func (c Call) setMaxTriggers(a *Alarm) error {
	if !c.has("maxTriggers") {
		return nil
	} else if c.has("stopDate") {
		return errors.New("maxTriggers is not allowed when the stopDate parameter is specified")
	}
	most, err := c.integer("maxTriggers")
	if err == nil && most < -1 {
		err = errors.New("the maxTriggers parameter must be greater than zero, or -1 for no limit")
	}
	a.MaxTriggers = max(most, 0)
	return err
}

func (c Call) setPeriod(a *Alarm) error {
	if err := cmp.Or(c.setDate("startDate", &a.Start), c.setDate("stopDate", &a.Stop)); err != nil {
		return err
	} else if a.Start == nil || a.Stop == nil || a.Start.At < a.Stop.At {
		return nil
	}
	start, stop := text(a.Start.Given), text(a.Stop.Given)
	if c.has("stopDate") {
		return fmt.Errorf("stopDate parameter '%s' must be greater than the startDate parameter '%s'", stop, start)
	}
	return fmt.Errorf("startDate parameter '%s' must be less than the stopDate parameter '%s'", start, stop)
}

func (c Call) setDate(key string, setting **Date) error {
	if !c.has(key) {
		return nil
	}
	date, valid := parseDate(c.Params.Get(key))
	if !valid || len(date.Given) > maxDate {
		return fmt.Errorf("%s parameter '%.100s' is not a valid Date: give milliseconds since 1970, or text such as 2030-01-31T23:59:00Z", key, c.Text(key))
	} else if date.At <= c.Now {
		return fmt.Errorf("%s parameter '%s' must be in the future", key, text(date.Given))
	}
	*setting = date
	return nil
}

// integer takes a number, or text that is one.
func (c Call) integer(key string) (int64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(c.Text(key)), 64)
	if err != nil || number != math.Trunc(number) {
		return 0, fmt.Errorf("the %s parameter must be an integer", key)
	} else if math.Abs(number) > math.MaxInt32 {
		return 0, fmt.Errorf("the %s parameter must be an integer of at most %d", key, math.MaxInt32)
	}
	return int64(number), nil
}

// Payload returns the object that the trigger is to be fired with. An update that gives none returns nil.
func (c Call) Payload(creating bool) (json.RawMessage, error) {
	switch value := c.Params.Get("trigger_payload"); {
	case !creating && !c.has("trigger_payload"):
		return nil, nil
	case strings.HasPrefix(string(value), `"`):
		return whisk.KeyValues{{Key: "payload", Value: value}}.Object(), nil
	case !c.has("trigger_payload"):
		return json.RawMessage("{}"), nil
	case value[0] == '{':
		return value, nil
	}
	return nil, errors.New("the trigger_payload parameter must be an object or text")
}
