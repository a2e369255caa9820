package invoker

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/sandbox"
)

// Start is how an activation got its VM.
type Start string

// The starts, fastest first.
const (
	Hot     Start = "hot"
	Standby Start = "standby"
	Restore Start = "restore"
	Cold    Start = "cold"
	Boot    Start = "boot"
)

// A Report is the annotation "fireworks" of an activation's record.
type Report struct {
	Start Start  `json:"start,omitempty"`
	VM    string `json:"vm,omitempty"`
	// StartMs runs from the receipt of the request to the entry of main.
	StartMs float64  `json:"startMs"`
	JIT     []string `json:"jit"`
	// Merged is set if a restore first had to merge the snapshot with its base.
	Merged bool `json:"merged,omitempty"`
	// Trainee is set in a VM that is to become a snapshot, and WarmedBy counts the calls that such a snapshot has served.
	Trainee  bool `json:"trainee,omitempty"`
	WarmedBy int  `json:"warmedBy,omitempty"`
	// Kind is the kind that ran, which an alias makes differ from the action's.
	Kind string `json:"kind,omitempty"`
	// Reason says why the VM did not come from a snapshot of the action, if waiting for one would not help.
	Reason string `json:"reason,omitempty"`
	// Warnings are about the action's annotations.
	Warnings []string `json:"warnings,omitempty"`
}

// ReportOf reads the report back from a record.
func ReportOf(activation *whisk.Activation) (Report, error) {
	var report Report
	err := json.Unmarshal(activation.Annotations.Get("fireworks"), &report)
	return report, err
}

// An outcome is what one attempt at an activation has shown so far.
type outcome struct {
	job      *job
	report   Report
	response whisk.Response
	// began is when the action's time started to count: at loading on a cold start, and otherwise at the entry of main.
	began, ended time.Time
	queued       time.Duration
	initTime     time.Duration
	timedOut     bool
	logs         []byte
	truncated    bool
	trace        rpc.Trace
	at           moments
	// lacksSnapshot is set if the action wants a snapshot, and has none to restore.
	lacksSnapshot bool
}

// healthy reports whether the VM can be used again. As in OpenWhisk, an application error leaves it so.
func (o *outcome) healthy() bool {
	return o.response.Status <= whisk.ApplicationError && !o.trace.TmpFull
}

func (o *outcome) isFirstInClone() bool {
	return o.report.Start == Restore || o.report.Start == Standby
}

// receive takes the logs from a reply, and makes up the reply of a guest that gave none.
func (o *outcome) receive(reply rpc.Reply, err error) rpc.Reply {
	o.ended = time.Now()
	if errors.Is(err, sandbox.ErrSilent) {
		reply = rpc.Faulted(wire.FaultTimeout)
	} else if err != nil {
		reply = rpc.Faulted(wire.FaultExited)
	}
	status := reply.Common()
	o.logs = append(o.logs, status.Logs...)
	o.truncated = o.truncated || status.LogsTruncated
	o.timedOut = status.Fault == wire.FaultTimeout
	return reply
}

// loaded reports whether the action is ready to run.
func (o *outcome) loaded(reply rpc.Reply, err error) bool {
	reply = o.receive(reply, err)
	o.initTime = o.ended.Sub(o.began)
	_, ok := reply.(rpc.Loaded)
	if !ok {
		o.response = whisk.Failure(whisk.DeveloperError, loadFailure(rpc.AsFailed(reply), o.job.spec))
	}
	return ok
}

func (o *outcome) ran(sent time.Time, reply rpc.Reply, err error) {
	reply = o.receive(reply, err)
	if result, ok := reply.(rpc.Result); ok {
		o.trace, o.response = result.Trace, judge(result.Value, result.Dropped, o.job.spec.ResultLimit)
	} else {
		failed := rpc.AsFailed(reply)
		o.trace, o.response = failed.Trace, whisk.Failure(whisk.DeveloperError, runFailure(failed, o.job.spec))
	}
	// The guest's clock is not ours, so it reports a length of time. The way back is thereby counted as start-up.
	entered := sent
	if ran := o.trace.SinceMain; ran > 0 && ran < o.ended.Sub(sent) {
		entered = o.ended.Add(-ran)
	}
	o.began, o.at.entered = entered.Add(-o.initTime), entered
	o.report.StartMs = math.Round(float64(entered.Sub(o.job.Received).Microseconds())/100) / 10
}

// splitLogs keeps no more lines than fit if each has its prefix, since every line costs memory of its own.
func splitLogs(text []byte) []string {
	const minLineBytes = 32
	lines := []string{}
	for line := range strings.Lines(strings.ToValidUTF8(string(text), "\uFFFD")) {
		if len(lines) > len(text)/minLineBytes {
			break
		}
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

func (o *outcome) logLines() []string {
	if o.report.VM == "" || o.job.spec.LogLimit() == 0 {
		return []string{}
	}
	limit := o.job.spec.LogLimit()
	lines := splitLogs(o.logs[:min(len(o.logs), limit)])
	if o.truncated || len(o.logs) > limit {
		lines = append(lines, truncation(limit))
	}
	if o.response.Status == whisk.DeveloperError {
		lines = append(lines, wire.LogPrefix("stderr")+"The action did not initialize or run as expected. Log data might be missing.")
	}
	return lines
}

func truncation(limit int) string {
	return wire.LogPrefix("stderr") + fmt.Sprintf("Logs were truncated because the total bytes size exceeds the limit of %d bytes.", limit)
}

func record(request Request, o *outcome) *whisk.Activation {
	if o.began.IsZero() || o.ended.IsZero() {
		o.began = time.Now()
		o.ended = o.began
	}
	action := request.Action
	kind := action.Kind
	if o.job != nil {
		kind = o.job.spec.Kind.Name
		o.report.Kind = kind
	}
	o.report.Warnings = UnknownAnnotations(action.Annotations)
	if o.report.JIT == nil {
		o.report.JIT = []string{}
	}
	annotations := whisk.KeyValues{}.With("path", action.FullName()).
		With("waitTime", max(0, o.began.Sub(request.Received).Milliseconds())).
		With("kind", kind).With("timeout", o.timedOut).With("limits", action.Limits)
	if o.initTime > 0 {
		annotations = annotations.With("initTime", o.initTime.Milliseconds())
	}
	annotations = append(annotations, request.Annotations...)
	return &whisk.Activation{
		Cause: request.Cause,
		ID:    request.ActivationID, Namespace: request.Namespace, Subject: request.Subject, Name: action.Name, Version: action.Version,
		Start: o.began.UnixMilli(), End: o.ended.UnixMilli(), Duration: o.ended.UnixMilli() - o.began.UnixMilli(),
		Response: o.response, Logs: o.logLines(), Annotations: annotations.With("fireworks", o.report),
	}
}
