package report

import (
	"slices"
	"strings"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// inNewVMs gathers a request's samples in which no VM was reused, however each was started.
func inNewVMs(all []results.Series, workload, system string) (merged results.Series) {
	for _, s := range all {
		if s.Workload == workload && s.System == system && !strings.Contains(s.Start, "hot") && !strings.Contains(s.Start, systems.Unwarmed) {
			merged.Samples = append(merged.Samples, s.Samples...)
		}
	}
	return merged
}

func firstCallTargets(run *results.Run) section {
	table := section{Title: "Targets for first calls", Note: "Medians, in new VMs.", Labels: 2, Header: []string{"measure", "target", "Node.js", "Python"}}
	target{"imports inside main ÷ at the top, to the answer", false, 1.1, func(language string) float64 {
		total := func(task string) float64 { return totalAt(run, language+"-"+task, systems.Fireworks, "restore", 50) }
		return ratio(total(workloads.LazyImports), total(workloads.Imports))
	}}.addTo(&table, "nodejs", "python")
	for _, system := range []string{systems.API, systems.NoStandby} {
		name := "start-up of a sequence's five steps ÷ of one restore"
		if system == systems.NoStandby {
			name = "the same with --standby 0, for comparison"
		}
		target{name, false, 1.5, func(workload string) float64 {
			return ratio(inNewVMs(run.Sequences, workload, system).MedianStartup(), inNewVMs(run.Sequences, workloads.OneStep, system).MedianStartup())
		}}.addTo(&table, workloads.FiveSteps, "")
	}
	return table
}

// javaAfterTraffic has no figure under QEMU, where a first call mostly pays for the translation of its code.
func javaAfterTraffic(run *results.Run) target {
	return target{"a first call with traffic ÷ a later one, from the entry of main", false, 3, func(workload string) float64 {
		sinceMain := func(start string) float64 {
			return find(run.Latency, workload, systems.Traffic, start).Median(func(s results.Sample) float64 { return s.Total - s.Startup })
		}
		if !run.Machine.OnFirecracker() {
			return 0
		}
		return ratio(sinceMain("restore"), sinceMain("hot"))
	}}
}

// firstRequests sets the ways of running an application side by side. It has no rows if there was only one.
func firstRequests(run *results.Run) section {
	table := section{
		Title: "Applications' first requests", Labels: 1, Header: []string{"request", systems.Unaided, "defaults", systems.Traffic, "hot"},
		Note: "Median milliseconds, with every VM ended beforehand but in the last column. " + systems.Unaided + " learns nothing and restores nothing ahead.",
	}
	if !slices.ContainsFunc(run.Applications, func(s results.Series) bool { return s.System != systems.API }) {
		return table
	}
	requests, _ := groups(run.Applications, byWorkload)
	for _, request := range requests {
		row := []string{request}
		for _, s := range []results.Series{
			inNewVMs(run.Applications, request, systems.Unaided), inNewVMs(run.Applications, request, systems.API),
			inNewVMs(run.Applications, request, systems.Traffic), find(run.Applications, request, systems.API, "hot"),
		} {
			if row = append(row, ""); s.Samples != nil {
				row[len(row)-1] = number(s.Percentile(50).Total)
			}
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}
