// Package rpc owns the host's view of package wire: a type for each request to a guest's agent, and for each reply.
package rpc

import (
	"encoding/json"
	"io"
	"strconv"
	"time"

	"fireworks/internal/wire"
)

// A Command is anything that the host sends.
type Command interface {
	// Message returns a new frame, which has no ID yet.
	Message() *wire.Message
}

// A Request is a command that the agent answers: with Failed, or with the one reply that the request's comment names.
type Request interface {
	Command
	isRequest()
}

// Wake carries what a guest cannot know after a restore or a pause, and lets its user code run.
type Wake struct {
	Entropy []byte
	Now     time.Time
}

// Probe is a Wake that runs no user code. Alive answers it.
type Probe Wake

// Load has the guest load an action and serve it. Loaded answers it.
type Load struct {
	Code        *io.SectionReader
	Archive     bool
	Lossy       bool
	Main        string
	Env         map[string]string
	Flags       []string
	MemoryBytes int64
	Concurrency int
	Timeout     time.Duration
	LogLimit    int
	ResultLimit int
	// Server is set for an action on an OCI image.
	Server *wire.Server
}

// Prepare has the guest load an action and stop where its snapshot is taken. Hypercall answers it.
type Prepare struct {
	Action Load
	Warmup []json.RawMessage
	// AcceptsSharing keeps a snapshot in which packages have drawn random values.
	AcceptsSharing bool
	JIT            bool
	// The rest is sent only with JIT. Learn has clones report names that Learned lacks.
	Profile []wire.ProfileEntry
	Learned []string
	Learn   bool
	// Dropped is the code that is not to be compiled, even if the profile or the warm-up calls for it.
	Dropped []wire.Verdict
}

// Train is Prepare for a guest that serves activations before its snapshot is taken. Loaded answers it.
type Train Prepare

// Save has a guest that was sent Train stop where its snapshot is taken. Hypercall answers it.
type Save struct{}

// Annotate has the guest rewrite an action, and run none of it. Annotated answers it.
type Annotate struct {
	Action Load
	JIT    bool
}

// Run starts an activation. Result answers it.
type Run struct {
	Params  Params
	Timeout time.Duration
}

// Params are an activation's parameters, or the means to get them.
type Params interface{ frame() (wire.Type, []byte) }

type (
	// Inline is an encoded wire.Payload.
	Inline []byte
	// KafkaKey opens a sealed payload that the agent fetches from the gateway.
	KafkaKey []byte
	// KcatKey opens one that kcat fetches.
	KcatKey []byte
)

func (p Inline) frame() (wire.Type, []byte)   { return wire.Run, p }
func (k KafkaKey) frame() (wire.Type, []byte) { return wire.RunKafka, k }
func (k KcatKey) frame() (wire.Type, []byte)  { return wire.RunKcat, k }

// Freeze stops the user code. Frozen answers it.
type Freeze struct{}

// Follow has the agent send the log lines of the Run whose ID it is sent with.
type Follow struct{}

// Detach has the agent reset the connection and wait for the next, as a snapshot needs.
type Detach struct{}

func (Probe) isRequest()    {}
func (Load) isRequest()     {}
func (Prepare) isRequest()  {}
func (Train) isRequest()    {}
func (Save) isRequest()     {}
func (Annotate) isRequest() {}
func (Run) isRequest()      {}
func (Freeze) isRequest()   {}

func (w Wake) Message() *wire.Message {
	return &wire.Message{Type: wire.Wake, Body: w.Entropy, Ns: w.Now.UnixNano()}
}

func (p Probe) Message() *wire.Message {
	m := Wake(p).Message()
	m.Probe = true
	return m
}

func (l Load) Message() *wire.Message {
	return &wire.Message{
		Type: wire.Load, Code: l.Code, TimeoutMs: l.Timeout.Milliseconds(), LogLimit: l.LogLimit,
		Program: wire.Program{
			Archive: l.Archive, Main: l.Main, Env: l.Env, Flags: l.Flags, MemoryBytes: l.MemoryBytes, Concurrency: l.Concurrency,
			ResultLimit: l.ResultLimit, Server: l.Server, Lossy: l.Lossy,
		},
	}
}

func (p Prepare) Message() *wire.Message {
	m := p.Action.Message()
	m.Snapshot, m.Warmup, m.AcceptsSharing = true, p.Warmup, p.AcceptsSharing
	// The agent allows time for analysis whenever the field is there, even if it is false.
	if p.JIT {
		m.JIT, m.Profile, m.Learned, m.Learn = json.RawMessage("true"), p.Profile, p.Learned, p.Learn
		m.Verdicts = p.Dropped
	}
	return m
}

func (t Train) Message() *wire.Message {
	m := Prepare(t).Message()
	m.Traffic = true
	return m
}

func (a Annotate) Message() *wire.Message {
	m := a.Action.Message()
	m.Type, m.JIT = wire.Annotate, json.RawMessage(strconv.FormatBool(a.JIT))
	return m
}

func (r Run) Message() *wire.Message {
	t, body := r.Params.frame()
	return &wire.Message{Type: t, Body: body, Ns: r.Timeout.Nanoseconds()}
}

func (Save) Message() *wire.Message   { return &wire.Message{Type: wire.Save} }
func (Freeze) Message() *wire.Message { return &wire.Message{Type: wire.Freeze} }
func (Follow) Message() *wire.Message { return &wire.Message{Type: wire.Follow} }
func (Detach) Message() *wire.Message { return &wire.Message{Type: wire.Detach} }
