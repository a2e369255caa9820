package invoker

import (
	"cmp"
	"context"
	"time"

	"fireworks/invoker/tracing"
)

// moments are the times in an attempt that its record does not keep. Those that it has not reached are zero.
type moments struct {
	// asked is when it asked the pool for a VM, and loading is when it had the guest load the action.
	asked, loading time.Time
	// sent is when it had the guest run the action, and entered is when main began.
	sent, entered time.Time
}

// tracePhases adds what an attempt has done to the activation's span. If its VM was unfit, the next attempt adds its own.
func (o *outcome) tracePhases(ctx context.Context) {
	span := tracing.From(ctx)
	if span == nil {
		return
	}
	now := time.Now()
	span.Phase("prepare", cmp.Or(o.at.asked, now))
	if !o.at.asked.IsZero() {
		span.Phase("wait", o.at.asked.Add(o.queued))
	}
	if o.report.Start != "" {
		span.Phase("start "+string(o.report.Start), cmp.Or(o.at.loading, o.at.sent, now))
	}
	if !o.at.loading.IsZero() {
		span.Phase("load", o.at.loading.Add(o.initTime))
	}
	if !o.at.sent.IsZero() {
		span.Phase("enter", cmp.Or(o.at.entered, now))
	}
	if !o.at.entered.IsZero() {
		span.Phase("run", o.ended)
	}
}
