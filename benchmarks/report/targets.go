package report

import (
	"fmt"
	"slices"
	"strings"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// A target is a figure that the project aims at. It is 0 where the run lacks what it is made from.
type target struct {
	name    string
	atLeast bool
	bound   float64
	of      func(noop string) float64
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// first returns the zero value if nothing matches.
func first[T any](all []T, match func(T) bool) (found T) {
	if at := slices.IndexFunc(all, match); at >= 0 {
		found = all[at]
	}
	return found
}

func find(all []results.Series, workload, system, start string) results.Series {
	return first(all, func(s results.Series) bool { return s.Workload == workload && s.System == system && s.Start == start })
}

func totalAt(run *results.Run, workload, system, start string, percent int) float64 {
	return find(run.Latency, workload, system, start).Percentile(percent).Total
}

func latencyTargets(run *results.Run) []target {
	at := func(percent int, system, start string) func(string) float64 {
		return func(noop string) float64 { return totalAt(run, noop, system, start, percent) }
	}
	over := func(a, b func(string) float64) func(string) float64 {
		return func(noop string) float64 { return ratio(a(noop), b(noop)) }
	}
	boot, plain, restore := at(50, systems.Boot, "boot"), at(50, systems.Plain, "restore"), at(50, systems.Fireworks, "restore")
	return []target{
		{"time of a boot ÷ of a restore", true, 30, over(boot, restore)},
		{"time of a bare snapshot (plain) ÷ of a restore", true, 1, over(plain, restore)},
		{"time of the paper's design (published) ÷ of a restore", true, 3, over(at(50, systems.Published, "restore"), restore)},
		{"time of a restore with Kafka ÷ without", false, 1.25, over(at(50, systems.Kafka, "restore"), restore)},
		{"time of a bare snapshot (plain) ÷ of a standby", true, 5, over(plain, at(50, systems.Fireworks, "standby"))},
		{"time of a hot call ÷ of one in a bare VM (plain)", false, 3, over(at(50, systems.Fireworks, "hot"), at(50, systems.Plain, "hot"))},
		{"time of a boot ÷ of a new action's first call", true, 4, over(boot, at(50, systems.API, "cold"))},
		{"time of a restore from disk (evicted) ÷ from memory", false, 1.5, over(at(50, systems.Evicted, "restore"), restore)},
		{"a restore's 99th percentile ÷ its median", false, 2, over(at(99, systems.Fireworks, "restore"), restore)},
	}
}

func footprintTargets(run *results.Run) []target {
	memory := func(vms, actions int) func(string) float64 {
		return func(noop string) float64 {
			pss := func(system string, actions int) float64 {
				return first(run.Memory, func(m results.Memory) bool {
					return m.Workload == noop && m.System == system && m.VMs == vms && m.Actions == actions
				}).PSSMiB
			}
			return ratio(pss(systems.Boot, 1), pss(systems.Fireworks, actions))
		}
	}
	inPython := func(value float64) func(string) float64 {
		return func(noop string) float64 { return map[string]float64{noops[1]: value}[noop] }
	}
	perSecond := func(actions int, reuse bool) float64 {
		return first(run.Throughput, func(t results.Throughput) bool { return t.Actions == actions && t.Reuse == reuse }).PerSecond
	}
	sized := func(stored int) results.Scale {
		return first(run.Scale, func(s results.Scale) bool { return s.Stored == stored })
	}
	idle := func(stored int) float64 {
		if sized(stored).IdleCPU == nil {
			return 0
		}
		return max(leastIdleMs, sized(stored).MedianIdleCPU())
	}
	return []target{
		{"page faults in a restore on Firecracker", false, 1000, func(noop string) float64 {
			return float64(first(run.Paging, func(p results.Paging) bool {
				return run.Machine.OnFirecracker() && p.Workload == noop && p.System == systems.Fireworks
			}).Faults)
		}},
		{"memory of a booted VM ÷ of a restored one, with 50 VMs of one action", true, 7.5, memory(50, 1)},
		{"the same, with 20 VMs of 20 different actions", true, 6, memory(20, 20)},
		{"MiB on disk for an action at rest", false, 16, func(noop string) float64 {
			return first(run.Disk, func(d results.Disk) bool { return d.Snapshot == noop }).MiB
		}},
		{"throughput of 100 actions ÷ of one with no reuse", true, 0.7, inPython(ratio(perSecond(100, true), perSecond(1, false)))},
		{"time of a restore with 1,000 actions and 100 idle VMs ÷ with 10 and 10", false, 1.1, inPython(ratio(sized(1000).MedianRestore(), sized(10).MedianRestore()))},
		{fmt.Sprint("idle CPU time in the same two cases, counted as at least ", leastIdleMs, " ms a second"), false, 1.1, inPython(ratio(idle(1000), idle(10)))},
	}
}

// leastIdleMs is about what measuring costs. A ratio of smaller times would be noise.
const leastIdleMs = 0.1

var noops = []string{"nodejs-noop", "python-noop"}

func targets(run *results.Run) section {
	table := section{
		Title: "Targets", Note: "The project's own goals, for an action that only returns {}. A figure with a star misses its goal. Most divide one median by another: 2 means twice as much.", Labels: 2,
		Header: []string{"measure", "target", "Node.js", "Python"},
	}
	for _, t := range append(latencyTargets(run), footprintTargets(run)...) {
		t.addTo(&table, noops...)
	}
	return table
}

func javaTargets(run *results.Run) section {
	table := section{Title: "Targets for Java", Note: "Medians, on " + workloads.JavaOrders + ".", Labels: 2, Header: []string{"measure", "target", "Java"}}
	against := func(system string) func(string) float64 {
		return func(workload string) float64 {
			return ratio(totalAt(run, workload, systems.RuntimeSnapshot, "cold", 50), totalAt(run, workload, system, "restore", 50))
		}
	}
	target{"a JVM started in a restored guest ÷ restore", true, 10, against(systems.Fireworks)}.addTo(&table, workloads.JavaOrders)
	target{"the same, with no warm-up", true, 10, against(systems.CodeLoaded)}.addTo(&table, workloads.JavaOrders)
	javaAfterTraffic(run).addTo(&table, workloads.JavaOrders)
	return table
}

// addTo adds a row with a figure for each workload, unless there is none.
func (t target) addTo(table *section, names ...string) {
	figures := make([]string, len(names))
	for n, name := range names {
		if value := t.of(name); value != 0 {
			if figures[n] = number(value); t.atLeast && value < t.bound || !t.atLeast && value > t.bound {
				figures[n] += " *"
			}
		}
	}
	if strings.Join(figures, "") != "" {
		table.Rows = append(table.Rows, append([]string{t.name, fmt.Sprint(t.bound, map[bool]string{true: " or more", false: " or less"}[t.atLeast])}, figures...))
	}
}
