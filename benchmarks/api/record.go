package api

import (
	"encoding/json"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// A Record is an activation as the API shows it. Start and End are milliseconds on the invoker's clock.
type Record struct {
	ActivationID, Name string
	Start, End         float64
	Annotations        whisk.KeyValues
	Response           struct {
		Success bool
		Result  json.RawMessage
	}
}

func (r Record) number(annotation string) (value float64) {
	_ = json.Unmarshal(r.Annotations.Get(annotation), &value) // One that is missing counts as zero.
	return value
}

// Report is our invoker's own. For any other, it is made up of OpenWhisk's annotations, and the start is cold or warm.
func (r Record) Report() (report invoker.Report, ours bool) {
	if report, err := invoker.ReportOf(&whisk.Activation{Annotations: r.Annotations}); err == nil {
		return report, true
	}
	report = invoker.Report{Start: "warm", StartMs: r.number("waitTime") + r.number("initTime")}
	if r.Annotations.Get("initTime") != nil {
		report.Start = invoker.Cold
	}
	return report, false
}

// Entered is when main was entered.
func (r Record) Entered() float64 { return r.Start + r.number("initTime") }
