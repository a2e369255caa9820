// Package alarm owns the rules of /whisk.system/alarms: what its feeds accept, and when an alarm is due. It has no clock
// and no storage. Times are milliseconds since 1970, as in OpenWhisk's API.
package alarm

import (
	"time"
)

const minute = int64(time.Minute / time.Millisecond)

// An Alarm is one trigger's schedule, and how far it has come. It has one of Cron, Minutes and Date.
type Alarm struct {
	Cron     string `json:"cron,omitzero"`
	Timezone string `json:"timezone,omitzero"`
	Minutes  int64  `json:"minutes,omitzero"`
	Date     *Date  `json:"date,omitzero"`

	Start *Date `json:"start,omitzero"`
	Stop  *Date `json:"stop,omitzero"`
	// MaxTriggers is 0 for no limit.
	MaxTriggers     int64  `json:"maxTriggers,omitzero"`
	DeleteAfterFire string `json:"deleteAfterFire,omitzero"`
	// Strict is only shown. It tells a cluster not to delay the alarm, and none is delayed here.
	Strict bool `json:"strict,omitzero"`

	// Due is the next time to fire. It is 0 once the alarm has ended, and Reason then says why.
	Due    int64  `json:"due,omitzero"`
	Reason string `json:"reason,omitzero"`
	// Last is when it last fired. Due is always later, whatever the clock has done since.
	Last int64 `json:"last,omitzero"`
	// Fired counts the firings since the settings were changed.
	Fired int64 `json:"fired,omitzero"`
	// Changed is when it was set or ended.
	Changed int64 `json:"changed"`
}

// IsDue reports whether the alarm should fire now.
func (a *Alarm) IsDue(now int64) bool { return a.Due != 0 && a.Due <= now }

// Fire notes that the alarm fires now. That stands for all the due times up to now.
func (a *Alarm) Fire(now int64) {
	a.Last, a.Fired = now, a.Fired+1
	switch {
	case a.Date != nil:
		a.end(now, "firing once")
	case a.Fired == a.MaxTriggers:
		a.end(now, "reaching max triggers")
	case a.Minutes != 0:
		a.plan(now, now, "firing last scheduled interval trigger")
	default:
		a.plan(now, now, "firing last scheduled cron trigger")
	}
}

// Skip gives up the due times before the earliest that may still fire, and reports whether there were any.
func (a *Alarm) Skip(earliest, now int64) bool {
	if a.Due == 0 || a.Due >= earliest {
		return false
	}
	a.plan(earliest-1, now, "missing its last due time, "+ISO(a.Due))
	return true
}

// DeletesTrigger reports whether the alarm has fired and asks for its trigger to be deleted.
func (a *Alarm) DeletesTrigger() bool {
	return a.Fired > 0 && (a.DeleteAfterFire == "true" || a.DeletesRules())
}

// DeletesRules reports whether the trigger's rules go with it.
func (a *Alarm) DeletesRules() bool { return a.DeleteAfterFire == "rules" }

// plan sets Due to the first time after the one given, or else ends the alarm for that cause.
func (a *Alarm) plan(after, now int64, cause string) {
	switch due, err := a.next(max(after, a.Last)); {
	case err != nil:
		a.end(now, "an error: "+err.Error())
	case due == 0 || a.Stop != nil && due > a.Stop.At:
		a.end(now, cause)
	default:
		a.Due, a.Reason = due, ""
	}
}

func (a *Alarm) end(now int64, cause string) {
	a.Due, a.Changed, a.Reason = 0, now, "Automatically disabled after "+cause
}

// next returns the first time after the one given, or 0. It leaves out the stop date.
func (a *Alarm) next(after int64) (int64, error) {
	switch {
	case a.Date != nil && a.Date.At > after:
		return a.Date.At, nil
	case a.Date != nil:
		return 0, nil
	case a.Minutes != 0 && a.Start.At > after:
		return a.Start.At, nil
	case a.Minutes != 0:
		period := a.Minutes * minute
		return after + period - (after-a.Start.At)%period, nil
	case a.Start != nil:
		after = max(after, a.Start.At)
	}
	p, err := parsePattern(a.Cron, a.Timezone)
	if err != nil {
		return 0, err
	}
	if due := p.next(time.UnixMilli(after)); !due.IsZero() {
		return due.UnixMilli(), nil
	}
	return 0, nil
}
