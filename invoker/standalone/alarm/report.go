package alarm

import (
	"encoding/json"
	"slices"
	"strings"
)

type object = map[string]any

// Describe is a feed's answer to READ.
func (a *Alarm) Describe(namespace, trigger string, payload json.RawMessage) object {
	config := object{"name": trigger, "namespace": namespace, "payload": payload, "strict": a.Strict}
	for key, date := range map[string]*Date{"date": a.Date, "startDate": a.Start, "stopDate": a.Stop} {
		if date != nil {
			config[key] = date.Given
		}
	}
	for key, setting := range (object{"cron": a.Cron, "timezone": a.Timezone, "minutes": a.Minutes, "deleteAfterFire": a.DeleteAfterFire}) {
		if setting != "" && setting != int64(0) {
			config[key] = setting
		}
	}
	status := object{"active": a.Due != 0, "dateChanged": a.Changed, "dateChangedISO": ISO(a.Changed)}
	if a.Due != 0 {
		status["nextFireISO"] = ISO(a.Due)
	} else {
		status["reason"] = object{"kind": "AUTO", "message": a.Reason}
	}
	return object{"config": config, "status": status}
}

// Confirm is a feed's answer to a call that has set the alarm. It warns of what a cluster accepts in silence, and what the
// caller may not have meant.
func (c Call) Confirm(a *Alarm) object {
	var warnings []string
	if a.Due == 0 {
		warnings = append(warnings, "The alarm has no time left to fire.")
	} else if p, _ := parsePattern(a.Cron, a.Timezone); p.numbersMonths { // The other kinds have no pattern.
		warnings = append(warnings, "Months count from 0 for January, so the next firing is at "+ISO(a.Due)+". Names such as jan leave no doubt.")
	}
	if ignored := c.ignored(a); ignored != nil {
		warnings = append(warnings, "This call ignores "+strings.Join(ignored, ", ")+".")
	}
	for _, key := range []string{"date", "startDate", "stopDate"} {
		if date, _ := parseDate(c.Params.Get(key)); date != nil && date.zoneless && (a.Timezone != "" || c.has("timezone")) {
			warnings = append(warnings, key+" is read as "+ISO(date.At)+", since timezone applies only to cron: end the date with an offset such as +01:00.")
		}
	}
	answer := object{"status": "success"}
	if warnings != nil {
		answer["warning"] = strings.Join(warnings, " ")
	}
	return answer
}

// ignored lists the call's parameters that are another feed's, or that an update cannot change.
func (c Call) ignored(a *Alarm) (keys []string) {
	used := a.settings()
	if a.Cron != "" && c.Text("lifecycleEvent") != "UPDATE" {
		used = append(used, "maxTriggers")
	}
	for _, key := range []string{"cron", "date", "deleteAfterFire", "maxTriggers", "minutes", "startDate", "stopDate", "timezone"} {
		if c.has(key) && !slices.Contains(used, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
