package snapshotter

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/sandbox"
)

// A Spec is all that loading an action may see, and so all that its snapshot depends on besides the machine. It holds
// nothing of any one activation.
type Spec struct {
	// Namespace is the caller's, and Action the full name.
	Namespace, Action string
	Kind              kinds.Kind
	Code              whisk.Code
	Main              string
	Env               map[string]string
	Limits            whisk.Limits
	CPUs              int
	JIT               bool
	Warmup            []json.RawMessage
	// Flags are for the interpreter, besides its usual ones.
	Flags []string
	// AcceptsSharing is the owner's word that clones may share what packages have drawn at random.
	AcceptsSharing bool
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
	steps := (s.Limits.MemoryMB + step - 1) / step
	return steps*step + besides + max(0, steps-1)*kernelPerStep
}

// VMOverhead is what a VM may need besides its action's limit: the hypervisor, and pages copied from the snapshot.
const VMOverhead = 64 << 20

// BuilderBytes is what making a snapshot may need besides, for the compilers and the pages that it writes.
const BuilderBytes = 768 << 20

// Bounds are those of a VM that runs the action. A reply can hold the logs of the process and of one activation.
func (s *Spec) Bounds() sandbox.Bounds {
	return sandbox.Bounds{EntitledBytes: int64(s.Limits.MemoryMB)<<20 + VMOverhead, ReplyBytes: 2*max(s.LogLimit(), 1<<20) + wire.MaxResult}
}

func (s *Spec) makingBounds() sandbox.Bounds {
	bounds := s.Bounds()
	bounds.EntitledBytes += BuilderBytes
	return bounds
}

// Timeout is the action's time limit, which loading and each activation get in full.
func (s *Spec) Timeout() time.Duration { return time.Duration(s.Limits.TimeoutMs) * time.Millisecond }

// LoadTimeout is how long to wait for the reply to LoadRequest. The guest keeps the time limit itself, and starts
// counting when it has unpacked the code.
func (s *Spec) LoadTimeout() time.Duration { return s.Timeout() + 3*time.Minute }

// LoadRequest asks a clone of the base snapshot to load the action and serve it.
func (s *Spec) LoadRequest() rpc.Load {
	return rpc.Load{
		Code: s.Code.Bytes, Archive: s.Code.Archive, Main: s.Main, Env: s.Env, Flags: s.Flags,
		MemoryBytes: int64(s.Limits.MemoryMB) << 20, Concurrency: s.Limits.Concurrency, Timeout: s.Timeout(), LogLimit: s.LogLimit(),
	}
}

// LogLimit is in bytes.
func (s *Spec) LogLimit() int { return min(s.Limits.LogsMB<<20, wire.MaxLogs) }
