package alarm

import (
	"encoding/json"
	"strings"
	"time"
)

// A Date is a time, with the form in which the user gave it and gets it back.
type Date struct {
	At    int64           `json:"at"`
	Given json.RawMessage `json:"given"`
	// zoneless is set for text without an offset. It is not stored.
	zoneless bool
}

// lastDate is the end of the year 9999.
const lastDate = 253_402_300_799_999

// parseDate takes milliseconds, or text in ISO 8601. A time without an offset is in UTC.
func parseDate(value json.RawMessage) (*Date, bool) {
	var ms float64
	if json.Unmarshal(value, &ms) == nil {
		given, err := json.Marshal(ms)
		return &Date{At: int64(ms), Given: given}, err == nil && ms >= -lastDate && ms <= lastDate
	}
	iso := strings.Replace(text(value), " ", "T", 1)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, offset := range []string{"Z07:00", "Z0700", ""} {
			if t, err := time.Parse(time.DateOnly+clock+offset, iso); err == nil {
				return &Date{At: t.UnixMilli(), Given: value, zoneless: offset == ""}, true
			}
		}
	}
	return nil, false
}

// ISO shows a time in UTC, to the second.
func ISO(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
