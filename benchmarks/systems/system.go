// Package systems owns the ways of running an action that the benchmark compares.
package systems

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"fireworks/benchmarks/workloads"
)

// The names of the systems that measures single out.
const (
	Boot            = "boot"
	RuntimeSnapshot = "runtime-snapshot"
	CodeLoaded      = "code-loaded"
	Fireworks       = "fireworks"
	Evicted         = "evicted"
	Unmerged        = "unmerged"
	Plain           = "plain"
	Kafka           = "kafka"
	Published       = "published"
	Runc            = "runc"
	GVisor          = "gvisor"
	API             = "api"
	Unaided         = "unaided"
	Traffic         = "traffic"
	// NoStandby is API with --standby 0. It comes with API, and cannot be chosen.
	NoStandby = "no-standby"
)

// Names lists all, in the order of a report. The first five are the factor analysis.
var Names = []string{Boot, "os-snapshot", RuntimeSnapshot, CodeLoaded, Fireworks, Evicted, Unmerged, Kafka, Published, Plain, Runc, GVisor, Unaided, API, Traffic}

// Runs reports whether a system is compared on a workload. The baselines start only the interpreters of our own kinds.
func Runs(system string, w workloads.Workload) bool {
	if system == Traffic {
		return w.Kind == workloads.Java || w.Task == workloads.Library
	}
	return w.Kind != workloads.Java || slices.Contains([]string{RuntimeSnapshot, CodeLoaded, Fireworks}, system)
}

// Meanings explain them in a report.
var Meanings = map[string]string{
	Boot:            "Boots the guest, starts a bare interpreter and loads the code.",
	"os-snapshot":   "Restores a booted guest, and then does the rest.",
	RuntimeSnapshot: "Our invoker restores a started runtime and loads the code. For Java it restores a booted guest, and starts the JVM.",
	CodeLoaded:      "Our invoker restores a snapshot with the code loaded and nothing compiled.",
	Fireworks:       "The product: a snapshot with the code loaded and its hot functions compiled, of an action that is restored often. A standby was restored beforehand, and a hot start reuses the VM.",
	Evicted:         "The product, with its snapshot put out of the page cache.",
	Unmerged:        "The product, for an action that is seldom restored: a small difference is written into the clone, and a large one is first merged into a new copy of its base.",
	Kafka:           "The product, with parameters through Kafka.",
	Published:       "The paper's design: a namespace and a hypervisor made on demand, and parameters read by kcat.",
	Plain:           "A hypervisor started on demand restores a bare interpreter with the code loaded, which answers on a socket.",
	Runc:            "A container with the same interpreter, with no daemon and no network. A warm start reuses it.",
	GVisor:          "The same under gVisor.",
	API:             "A blocking call of the REST API, as its client sees it. A cold one comes straight after the action's creation.",
	Unaided:         "An application with fireworks-jit false and --standby 0: nothing is learnt, and nothing is restored ahead.",
	Traffic:         "The product with fireworks-warmup traffic: a snapshot of a VM that real calls have warmed.",
}

// An Unavailable error says why a system cannot run here. It is no failure.
type Unavailable struct{ error }

// A System is one way to get an answer.
type System struct {
	Name string
	// Slow systems take seconds for each sample, and so get fewer.
	Slow bool
	// Standby is set if its instances are started before their request.
	Standby bool
	// Alone is set if its preparation depends on times, and so must have the machine to itself.
	Alone bool
	// Prepare does what a system may do before a request comes. It can be called for several workloads at once.
	Prepare func(context.Context, workloads.Workload) (Trial, error)
}

// A Trial sends a first request to a new instance. A system that reuses instances then sends as many more as repeats
// says. The instance lives on until end is called, which must be done after an error too.
type Trial func(ctx context.Context, repeats int) (answers []Answer, end func() error, err error)

// An Answer is what one request got, and when.
type Answer struct {
	Start string
	Total time.Duration
	// StartupMs ends when main is entered.
	StartupMs float64
	Result    json.RawMessage
	// WarmedBy is how many real calls the VM's snapshot had served.
	WarmedBy int
}

// Missing is a system that is listed with the reason why it did not run.
func Missing(name string, why error) System {
	return System{Name: name, Prepare: func(context.Context, workloads.Workload) (Trial, error) { return nil, Unavailable{why} }}
}

func nothingToEnd() error { return nil }

// repeat gathers the answers to a first request and to those after it.
func repeat(repeats int, ask func(first bool) (Answer, error)) (answers []Answer, err error) {
	for n := range 1 + repeats {
		answer, err := ask(n == 0)
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

// rehearse runs a trial for its effects.
func rehearse(ctx context.Context, trial Trial) error {
	_, end, err := trial(ctx, 0)
	return errors.Join(err, end())
}

// A memo does the work for each key once, however many ask at the same time.
type memo[T any] struct{ work sync.Map }

func (m *memo[T]) get(key string, work func() (T, error)) (T, error) {
	once, _ := m.work.LoadOrStore(key, sync.OnceValues(work))
	return once.(func() (T, error))()
}
