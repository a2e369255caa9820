package rpc

import (
	"encoding/json"
	"slices"
	"time"

	"fireworks/internal/wire"
)

// A Reply is a guest's answer to a Request. All of it is the guest's own word.
type Reply interface{ Common() Status }

// Status is what the agent can add to any reply.
type Status struct {
	// Logs are lines, each ended by a newline.
	Logs          []byte
	LogsTruncated bool
	Fault         wire.Fault
}

// Common implements Reply.
func (s Status) Common() Status { return s }

// A Trace is what the reply to a Run tells of the activation, however that has ended.
type Trace struct {
	// SinceMain is the time from the entry of main to the reply.
	SinceMain time.Duration
	Profile   []wire.ProfileEntry
	Learned   []string
	Verdicts  []wire.Verdict
	// BeforeMain marks the failure of a clone that has never called main.
	BeforeMain bool
	// TmpFull goes with an error as the result, and asks that no other activation meet the same.
	TmpFull bool
}

// CallsForChange reports whether it may be a reason for a new snapshot. That compiled code has answered is none.
func (t Trace) CallsForChange() bool {
	return len(t.Profile)+len(t.Learned) > 0 || slices.ContainsFunc(t.Verdicts, func(v wire.Verdict) bool { return v.Reason != "" })
}

type (
	// Alive says that the launcher has reseeded and rehearsed an activation.
	Alive struct{ Status }
	// Loaded says that the action is ready to run.
	Loaded struct{ Status }
	// Frozen says that no user code runs.
	Frozen struct{ Status }
)

// Hypercall says that the guest is where its snapshot is taken.
type Hypercall struct {
	Status
	LoadTime time.Duration
	// Candidates counts the functions that clones will observe.
	Candidates int
	// Unsafe is why clones would not be like fresh processes, if so.
	Unsafe   string
	Notes    wire.Notes
	compiled json.RawMessage
}

// Compiled names the functions that have been compiled.
func (h Hypercall) Compiled() (names []string, err error) {
	if h.compiled != nil {
		err = json.Unmarshal(h.compiled, &names)
	}
	return names, err
}

// Annotated has the entry file as it has been rewritten, and the verdict on each function.
type Annotated struct {
	Status
	Source    []byte
	Functions []wire.Function
}

// Result is what main has returned.
type Result struct {
	Status
	Trace
	Value []byte
	// Dropped counts bytes cut from the end of Value.
	Dropped int64
}

// Failed is any reply but the one that was asked for, whatever its frame calls itself.
type Failed struct {
	Status
	Trace
	Error string
	// Refusal is not nil if an image's server has answered with a status other than 200. It is the body of that answer.
	Refusal []byte
	// Preparing marks a failure that came after the code had loaded, on the way to the hypercall.
	Preparing bool
}

// Faulted stands in for the reply of a guest that gave none.
func Faulted(fault wire.Fault) Failed { return Failed{Status: Status{Fault: fault}} }

// AsFailed is for a reply that its receiver cannot use.
func AsFailed(reply Reply) Failed {
	if failed, ok := reply.(Failed); ok {
		return failed
	}
	return Failed{Status: reply.Common()}
}

// ReplyTo reads a frame as the answer to a request. The caller has checked that LogBytes lies within the body.
func ReplyTo(request Request, m *wire.Message) Reply {
	status, rest := Status{Logs: m.Body[:m.LogBytes], LogsTruncated: m.LogsTruncated, Fault: m.Fault}, m.Body[m.LogBytes:]
	var trace Trace
	switch request.(type) {
	case Probe:
		if m.Type == wire.Alive {
			return Alive{status}
		}
	case Load, Train:
		if m.Type == wire.Loaded {
			return Loaded{status}
		}
	case Freeze:
		if m.Type == wire.Frozen {
			return Frozen{status}
		}
	case Prepare, Save:
		if m.Type == wire.Hypercall {
			return Hypercall{Status: status, LoadTime: time.Duration(m.Ns), Candidates: m.Candidates, Unsafe: m.Unsafe, Notes: m.Notes, compiled: m.JIT}
		}
	case Annotate:
		if m.Type == wire.Annotated {
			return Annotated{Status: status, Source: rest, Functions: m.Functions}
		}
	case Run:
		trace = Trace{SinceMain: time.Duration(m.Ns), Profile: m.Profile, Learned: m.Learned, Verdicts: m.Verdicts, BeforeMain: m.BeforeMain, TmpFull: m.TmpFull}
		// An answer that is too long counts as a result whatever its status, as in OpenWhisk.
		if m.Type == wire.Result && m.Error == "" && (!m.Refused || m.Dropped > 0) {
			return Result{Status: status, Trace: trace, Value: rest, Dropped: m.Dropped}
		}
	}
	failed := Failed{Status: status, Trace: trace, Error: m.Error, Preparing: m.Preparing}
	if m.Refused {
		failed.Refusal = append([]byte{}, rest...)
	}
	return failed
}
