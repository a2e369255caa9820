package snapshotter

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	netsetup "fireworks/netns-setup"
	"fireworks/oci"
	"fireworks/sandbox"
)

// A Spec is all that loading an action may see, and so all that its snapshot depends on besides the machine. It holds
// nothing of any one activation.
type Spec struct {
	// Namespace is the caller's, and Action the full name.
	Namespace, Action string
	Kind              kinds.Kind
	// Image is set for a kind that runs on an OCI image.
	Image  *oci.Image
	Code   whisk.Code
	Main   string
	Env    map[string]string
	Limits whisk.Limits
	CPUs   int
	// ResultLimit is in bytes.
	ResultLimit int
	JIT         bool
	Warmup      []json.RawMessage
	// Traffic asks for a second snapshot, of a VM that has served callers.
	Traffic bool
	// Flags are for the interpreter, besides its usual ones.
	Flags []string
	// AcceptsSharing is the owner's word that clones may share what packages, or an image's processes, have drawn at random.
	AcceptsSharing bool
	// Egress is all that the action may connect to, or nil.
	Egress *netsetup.HostList `json:",omitempty"`
	// Epoch is one in which all this was the action's. It is no part of the key.
	Epoch Epoch `json:"-"`
}

// Key names the spec. VMs that were loaded from specs with the same key can stand in for each other.
func (s *Spec) Key() string { return digest(s) }

func digest(parts ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(parts); err != nil {
		panic(err) // Callers pass text, numbers and valid JSON.
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// GuestMiB is the guest's RAM. Besides the memory limit it holds /tmp, the code, the compilers and the kernel. Pages
// that are never touched cost next to nothing, so all of OpenWhisk's usual limits get one size and share one base.
func (s *Spec) GuestMiB() int {
	// The kernel needs a 64th of RAM to describe its pages, and then page tables.
	const step, besides, kernelPerStep = 512, 1536, 16
	steps := (s.Limits.MemoryMB + s.codeRoomMiB() + step - 1) / step
	return steps*step + besides + max(0, steps-1)*kernelPerStep
}

func (s *Spec) codeRoomMiB() int { return wire.CodeRoomMiB(s.Code.Size()) }

// imageDigest is empty for a kind of our own.
func (s *Spec) imageDigest() string {
	if s.Image == nil {
		return ""
	}
	return s.Image.Digest
}

// VMOverhead is what a VM may need besides its action's limit: the hypervisor, and pages copied from the snapshot.
const VMOverhead = 64 << 20

// BuilderBytes is what making a snapshot may need besides, for the compilers and the pages that it writes.
const BuilderBytes = 768 << 20

// Bounds are those of a VM that runs the action. A reply can hold the logs of the process and of one activation.
func (s *Spec) Bounds() sandbox.Bounds {
	bounds := sandbox.Bounds{EntitledBytes: int64(s.Limits.MemoryMB)<<20 + VMOverhead, ReplyBytes: 2*max(s.LogLimit(), 1<<20) + s.ResultLimit}
	bounds.Tenant.Owner, _, _ = strings.Cut(s.Action, "/")
	bounds.Tenant.Caller, bounds.Tenant.Egress = s.Namespace, s.Egress
	return bounds
}

func (s *Spec) makingBounds() sandbox.Bounds {
	bounds := s.Bounds()
	bounds.EntitledBytes += BuilderBytes + int64(s.codeRoomMiB())<<20
	return bounds
}

// Timeout is the action's time limit, which loading and each activation get in full.
func (s *Spec) Timeout() time.Duration { return time.Duration(s.Limits.TimeoutMs) * time.Millisecond }

// LoadTimeout is how long to wait for the reply to LoadRequest. The guest keeps the time limit itself, and starts
// counting when it has unpacked the code.
func (s *Spec) LoadTimeout() time.Duration { return s.Timeout() + 3*time.Minute + s.LargeCodeTime() }

// LargeCodeTime is what sending and unpacking may take for code above the usual limit, besides the usual.
func (s *Spec) LargeCodeTime() time.Duration { return time.Duration(s.codeRoomMiB()) * time.Second / 4 }

// LoadRequest asks a clone of the base snapshot to load the action and serve it.
func (s *Spec) LoadRequest() rpc.Load {
	load := rpc.Load{
		Code: s.Code.Reader(), ResultLimit: s.ResultLimit, Archive: s.Code.Archive, Lossy: s.Code.Lossy, Main: s.Main, Env: s.Env, Flags: s.Flags,
		MemoryBytes: int64(s.Limits.MemoryMB) << 20, Concurrency: s.Limits.Concurrency, Timeout: s.Timeout(), LogLimit: s.LogLimit(),
	}
	if s.Image != nil {
		load.Server = &wire.Server{Entrypoint: s.Image.Entrypoint, Image: s.Kind.Image, Name: path.Base(s.Action), MarksLogs: !s.Kind.UsersOwn}
		load.Server.Env = s.Egress.Environment(load.Server.Env)
	}
	return load
}

// StartRequest is LoadRequest for a clone of a snapshot that is Unstarted.
func (s *Spec) StartRequest() rpc.Load {
	load := s.LoadRequest()
	load.Code, load.Server.HasCode = nil, true
	return load
}

// stages are those at which a snapshot is tried, in order. A kind of our own has only the empty one.
func (s *Spec) stages() (stages []wire.Stage) {
	if s.Image == nil {
		return []wire.Stage{""}
	}
	if s.AcceptsSharing || s.Kind.Language == kinds.Java {
		stages = append(stages, wire.Started)
	}
	if s.Code.Size() > 0 && slices.ContainsFunc(s.Image.Entrypoint.Env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name == wire.CompilerVariable && value != ""
	}) {
		stages = append(stages, wire.Compiled)
	}
	return append(stages, wire.Mounted)
}

// LogLimit is in bytes.
func (s *Spec) LogLimit() int { return min(s.Limits.LogsMB<<20, wire.MaxLogs) }
