// Package wire owns the messages that pass between the host, a guest's agent and its launcher, and their framing.
// docs/guest-protocol.md describes the launcher's half.
package wire

import (
	"encoding/json"
	"io"
)

// Type names a message, in 12 bytes at most.
type Type string

// What the host sends. The agent's reply carries the request's ID.
const (
	Wake     Type = "wake"      // first on every connection and after every pause; the body is entropy; only a probe is answered
	Load     Type = "load"      // answered by Loaded, or with Snapshot by Hypercall; the body is the code
	Annotate Type = "annotate"  // answered by Annotated; the body is the code
	Run      Type = "run"       // answered by Result; the body is a Payload
	RunKafka Type = "run-kafka" // Run, with the key of a sealed Payload that the agent fetches from the gateway
	RunKcat  Type = "run-kcat"  // the same, fetched by kcat
	Follow   Type = "follow"    // with the ID of a Run that is under way, which becomes Followed; not answered
	Save     Type = "save"      // to a guest that was loaded with Traffic; answered by Hypercall
	Freeze   Type = "freeze"    // answered by Frozen, once no user code runs
	Detach   Type = "detach"    // the agent resets the connection and waits for the next, as a snapshot needs
)

// What the agent and the launcher send.
const (
	Ready     Type = "ready"
	Resume    Type = "resume"
	Alive     Type = "alive"
	Entering  Type = "entering"
	Listening Type = "listening"
	Loaded    Type = "loaded"
	Warming   Type = "warming"
	Warmed    Type = "warmed"
	Serving   Type = "serving"
	Hypercall Type = "hypercall"
	Annotated Type = "annotated"
	Result    Type = "result"
	Log       Type = "log"
	Frozen    Type = "frozen"
	Failed    Type = "failed"
)

// Fault is a failure that the agent saw from outside the action.
type Fault string

// The faults.
const (
	FaultTimeout  Fault = "timeout"
	FaultMemory   Fault = "memory"
	FaultExited   Fault = "exited"
	FaultGone     Fault = "gone"     // the launcher had ended before the request came, so none of it ran
	FaultPlatform Fault = "platform" // ours, not the action's; Error says more
)

// Via is the way that an activation's parameters reach its guest.
type Via string

// The ways.
const (
	Direct Via = "direct"
	Kafka  Via = "kafka"
	Kcat   Via = "kcat"
)

// Bounds on what a guest sends.
const (
	MaxHeader = 4 << 20
	MaxLogs   = 64 << 20
)

// ProfileEntry says that a function was hot with arguments of some types. Only the guest can read a signature.
type ProfileEntry struct {
	Function  string `json:"function"`
	Signature string `json:"signature"`
}

// A Verdict says of compiled code that it has answered a call or, with a Reason, that it has given up on every one so far.
type Verdict struct {
	ProfileEntry
	Reason string `json:"reason,omitempty"`
}

// Function is the annotator's verdict on one function.
type Function struct {
	File       string `json:"file"`
	Name       string `json:"name"`
	Line       int    `json:"line"`
	Candidate  bool   `json:"candidate"`
	Reason     string `json:"reason,omitempty"`
	ReasonLine int    `json:"reasonLine,omitempty"`
}

// Payload is what one activation brings to the launcher.
type Payload struct {
	Env   map[string]string `json:"env"`
	Value json.RawMessage   `json:"value"`
}

// Program is the part of a Load or Annotate that describes the action.
type Program struct {
	Archive     bool              `json:"archive,omitempty"`
	Lossy       bool              `json:"lossy,omitempty"`
	NotUTF8     []string          `json:"notUTF8,omitempty"`
	Dir         string            `json:"dir,omitempty"`
	File        string            `json:"file,omitempty"`
	Main        string            `json:"main,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Flags       []string          `json:"flags,omitempty"`
	MemoryBytes int64             `json:"memoryBytes,omitempty"`
	Concurrency int               `json:"concurrency,omitempty"`
	// ResultLimit is the most that is kept of a result.
	ResultLimit int `json:"resultLimit,omitempty"`
	// Server is set for an action on an OCI image.
	Server   *Server           `json:"server,omitempty"`
	Snapshot bool              `json:"snapshot,omitempty"`
	Warmup   []json.RawMessage `json:"warmup,omitempty"`
	// Traffic has a guest that is loaded for a Snapshot serve activations first, until Save.
	Traffic bool `json:"traffic,omitempty"`
	// Learn asks clones to report Learned.
	Learn bool `json:"learn,omitempty"`
	// AcceptsSharing keeps a snapshot in which packages have drawn random values.
	AcceptsSharing bool `json:"acceptsSharing,omitempty"`
}

// Message is one frame. Which fields count depends on its Type, so the host uses the types of package rpc. The agent
// decodes each frame into the same Message, which allocates nothing, and passes most of them on.
type Message struct {
	Type Type   `json:"-"`
	ID   uint32 `json:"-"`
	// Ns is a time: in a Wake the wall clock, in a Run the limit, and in a Hypercall what loading took. In a Result the
	// launcher gives the monotonic clock at the entry of main, and the agent the time since then.
	Ns int64 `json:"-"`

	Probe bool `json:"probe,omitempty"`
	// Followed has the agent send a copy of the request's log lines as they come, in Log messages with its ID.
	Followed bool `json:"followed,omitempty"`

	Program
	// JIT is a boolean on the way in and a list of names in a Hypercall.
	JIT       json.RawMessage `json:"jit,omitempty"`
	Profile   []ProfileEntry  `json:"profile,omitempty"`
	TimeoutMs int64           `json:"timeoutMs,omitempty"`
	LogLimit  int             `json:"logLimit,omitempty"`
	// Learned names modules and functions that activations have used. Only a launcher can read the names.
	Learned []string `json:"learned,omitempty"`
	// Verdicts are an activation's in a Result. In a Load they name the code that is not to be compiled again.
	Verdicts []Verdict `json:"verdicts,omitempty"`

	Candidates    int        `json:"candidates,omitempty"`
	AfterRestore  bool       `json:"afterRestore,omitempty"`
	Unsafe        string     `json:"unsafe,omitempty"`
	OverheadBytes int64      `json:"overheadBytes,omitempty"`
	Functions     []Function `json:"functions,omitempty"`
	Notes         Notes      `json:"notes,omitzero"`

	// VM is the ID that the guest read from MMDS.
	VM     string `json:"vm,omitempty"`
	Stream string `json:"stream,omitempty"`
	Error  string `json:"error,omitempty"`
	Fault  Fault  `json:"fault,omitempty"`
	// Refused marks an answer of an image's server whose status was not 200. It is the body.
	Refused bool `json:"refused,omitempty"`
	// Preparing marks a failure that came after the code had loaded, on the way to the hypercall.
	Preparing bool `json:"preparing,omitempty"`
	// BeforeMain marks the failure of a clone that has never called main.
	BeforeMain bool `json:"beforeMain,omitempty"`
	// LogBytes is how much of the start of the body is log lines, each ended by a newline.
	LogBytes      int  `json:"logBytes,omitempty"`
	LogsTruncated bool `json:"logsTruncated,omitempty"`
	// TmpFull goes with an error as the result, and asks that no other activation meet the same.
	TmpFull bool `json:"tmpFull,omitempty"`
	// Dropped counts bytes cut from the end of the body.
	Dropped int64 `json:"dropped,omitempty"`

	Body []byte `json:"-"`
	// Code takes the place of Body in what the host writes, so that it need not be in memory.
	Code *io.SectionReader `json:"-"`
}
