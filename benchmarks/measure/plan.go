package measure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// The measures that a plan can be narrowed to.
const (
	Latency      = "latency"
	Paging       = "paging"
	Disk         = "disk"
	Memory       = "memory"
	Applications = "applications"
	Sequence     = "sequence"
	Throughput   = "throughput"
	Bursts       = "bursts"
	Scale        = "scale"
)

// Measures lists all, in the order in which they run.
var Measures = []string{Latency, Paging, Disk, Memory, Applications, Sequence, Throughput, Bursts, Scale}

// A Plan says how much is measured.
type Plan struct {
	Name string
	// Systems, Workloads and Measures narrow it, unless they are empty.
	Systems, Workloads, Measures []string
	// Omitted are the systems and measures that run only if they are named.
	Omitted []string
	// Tasks are those of our own workloads that run when Workloads is empty. None means all.
	Tasks []string
	// AnswersOnly runs the first workload on every system and the others on one, and waits for no snapshot that it can
	// do without.
	AnswersOnly bool

	// A round is one new instance of each system. The no-op gets more rounds, and a slow system takes part in fewer.
	Rounds, NoopRounds, SlowRounds int
	// Repeats is how many more requests an instance gets, where it can be reused.
	Repeats           int
	ApplicationRounds int

	// VMCounts are of one action. DistinctVMs is how many actions get one VM each.
	VMCounts    []int
	DistinctVMs int
	DensityMiB  int

	// ActionSets are the numbers of actions that clients choose from, each for LoadTime.
	ActionSets        []int
	LoadTime          time.Duration
	Bursts, BurstSize int
	Sizes             []Size

	// PeerTasks run beside the containers in an emulated host, if one is needed. With none, it is not started.
	PeerTasks []string
}

var slowToPrepare = []string{systems.Unaided, systems.Traffic, Sequence}

// The three sizes of a run.
var (
	Full = Plan{
		Name: "full", Rounds: 5, NoopRounds: 20, SlowRounds: 3, Repeats: 5, ApplicationRounds: 3,
		VMCounts: []int{1, 10, 20, 50}, DistinctVMs: 20, DensityMiB: 2048,
		ActionSets: []int{1, 4, 100}, LoadTime: 10 * time.Second, Bursts: 2, BurstSize: 8,
		Sizes:     []Size{{10, 10}, {1000, 100}},
		PeerTasks: []string{workloads.Noop, workloads.Factors},
	}
	Quick = Plan{
		Name: "quick", Omitted: slowToPrepare, Tasks: []string{workloads.Noop, workloads.Factors},
		Rounds: 3, NoopRounds: 3, SlowRounds: 1, Repeats: 3, ApplicationRounds: 1,
		VMCounts: []int{1, 4}, DistinctVMs: 4, DensityMiB: 512,
		ActionSets: []int{1, 8}, LoadTime: 4 * time.Second, Bursts: 1, BurstSize: 4,
		Sizes: []Size{{2, 2}, {10, 10}},
	}
	Check = Plan{
		Name: "check", Omitted: slowToPrepare, AnswersOnly: true, Rounds: 1, NoopRounds: 1, SlowRounds: 1, Repeats: 1,
		VMCounts: []int{1}, DistinctVMs: 2, DensityMiB: 64, ActionSets: []int{1}, LoadTime: time.Second, Bursts: 1, BurstSize: 2,
		Sizes: []Size{{2, 1}},
	}
)

// ForPeers is the part of a plan that runs in the emulated host.
func (p Plan) ForPeers() Plan {
	containers := p.WantsContainers()
	p.Measures = slices.DeleteFunc([]string{Latency, Paging}, func(name string) bool { return !p.HasMeasure(name) || name == Latency && !containers })
	p.Systems = slices.DeleteFunc([]string{systems.Fireworks, systems.Evicted, systems.Runc, systems.GVisor}, func(name string) bool {
		return name != systems.Fireworks && !p.HasSystem(name)
	})
	p.Tasks, p.NoopRounds = p.PeerTasks, p.Rounds
	return p
}

// WantsPeers reports whether an emulated host would have anything to do.
func (p Plan) WantsPeers() bool {
	return p.WantsContainers() || p.HasMeasure(Paging) && p.HasSystem(systems.Fireworks)
}

// WantsContainers reports whether runc or gVisor has anything to do.
func (p Plan) WantsContainers() bool {
	return p.HasMeasure(Latency) && (p.HasSystem(systems.Runc) || p.HasSystem(systems.GVisor))
}

// WantsApplications reports whether they may run, and so need their surroundings.
func (p Plan) WantsApplications() bool {
	return p.HasMeasure(Applications) && slices.ContainsFunc(applicationWays, func(w way) bool { return p.HasSystem(w.system) })
}

func chosen(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }

func (p Plan) has(named []string, name string) bool {
	return slices.Contains(named, name) || len(named) == 0 && !slices.Contains(p.Omitted, name)
}

// HasSystem reports whether a system takes part.
func (p Plan) HasSystem(name string) bool { return p.has(p.Systems, name) }

// HasMeasure reports whether a measure is taken.
func (p Plan) HasMeasure(name string) bool { return p.has(p.Measures, name) }

// matches lets any whole part of a name stand for it: python-factors is chosen by python and by factors.
func matches(name, choice string) bool { return strings.Contains("-"+name+"-", "-"+choice+"-") }

func (p Plan) names(name string) bool {
	return len(p.Workloads) == 0 || slices.ContainsFunc(p.Workloads, func(choice string) bool { return matches(name, choice) })
}

// Choose returns the workloads that take part. Those of a public suite always do, unless others are named.
func (p Plan) Choose(all []workloads.Workload) []workloads.Workload {
	return slices.DeleteFunc(slices.Clone(all), func(w workloads.Workload) bool {
		return !p.names(w.Name) || len(p.Workloads) == 0 && w.Task != workloads.Suite && !chosen(p.Tasks, w.Task)
	})
}

// ChooseApplications is Choose for applications.
func (p Plan) ChooseApplications(all []workloads.Application) []workloads.Application {
	return slices.DeleteFunc(slices.Clone(all), func(a workloads.Application) bool { return !p.names(a.Name) })
}

// Validate refuses a choice that matches nothing.
func (p Plan) Validate(all []workloads.Workload, applications []workloads.Application) error {
	var names []string
	for _, w := range all {
		names = append(names, w.Name)
	}
	for _, a := range applications {
		names = append(names, a.Name)
	}
	same := func(name, choice string) bool { return name == choice }
	for _, list := range []struct {
		flag           string
		choices, known []string
		match          func(name, choice string) bool
	}{{"--systems", p.Systems, systems.Names, same}, {"--measures", p.Measures, Measures, same}, {"--workloads", p.Workloads, names, matches}} {
		for _, choice := range list.choices {
			if !slices.ContainsFunc(list.known, func(name string) bool { return list.match(name, choice) }) {
				return fmt.Errorf("%s has no %q: choose from %s", list.flag, choice, strings.Join(list.known, ", "))
			}
		}
	}
	return nil
}
