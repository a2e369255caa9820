// Package report owns how a benchmark's results are shown: as tables for a terminal, and as a page with charts.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// A section is one table, and its chart if it has one.
type section struct {
	Title, Note string
	// Labels is how many columns hold words. Those after them hold numbers.
	Labels int
	Header []string
	Rows   [][]string
	Chart  *Chart
}

const (
	latencyNote = "Milliseconds from the call to its answer. The last three columns split the median call: start-up ends when main is entered, " +
		"execution is what the action timed itself, and other is the rest. With few samples, p95 and p99 are simply the slowest."
	applicationNote = "Milliseconds for one request, through the API. Start-up is the time in which any of its actions was starting."
	sequenceNote    = "Milliseconds, through the API, with every VM ended beforehand. Each step takes 300 ms, and start-up is the sum of the steps'."
	burstNote       = "Milliseconds, through the API. One client calls a Python no-op steadily, while a new one gets many calls at once."
)

// number keeps three digits, or all that are before the point.
func number(value float64) string {
	decimals := 0
	for _, below := range []float64{99.95, 9.995} {
		if value < below && value != 0 {
			decimals++
		}
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

func heading(r *results.Results) string {
	return fmt.Sprintf("Plan: %s. Begun %s, and took %v.", r.Plan, r.Began.Format("2006-01-02 15:04 MST"), time.Duration(r.Seconds)*time.Second)
}

func facts(m results.Machine) [][2]string {
	return [][2]string{{"Hardware", m.Hardware}, {"Hypervisor", m.Hypervisor}, {"Emulation", m.Emulation}, {"Versions", strings.Join(m.Versions, ", ")}}
}

const emulatedWarning = "EMULATED: these are not the speeds of KVM. Compare them only with each other."

// ordered puts workloads in the order of their first series, and their systems in that of the factor analysis.
func ordered(all []results.Series) []results.Series {
	place := func(s results.Series) int {
		return slices.IndexFunc(all, func(other results.Series) bool { return other.Workload == s.Workload })
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b results.Series) int {
		return cmp.Or(place(a)-place(b), compareSystems(a, b))
	})
}

func compareSystems(a, b results.Series) int {
	starts := []string{"boot", "cold", "merge", "restore", "standby", "warm", "hot"}
	return cmp.Or(slices.Index(systems.Names, a.System)-slices.Index(systems.Names, b.System), slices.Index(starts, a.Start)-slices.Index(starts, b.Start))
}

// groups splits series by a key, in the order in which the keys come.
func groups(all []results.Series, key func(results.Series) string) (keys []string, members map[string][]results.Series) {
	members = map[string][]results.Series{}
	for _, s := range all {
		if members[key(s)] == nil {
			keys = append(keys, key(s))
		}
		members[key(s)] = append(members[key(s)], s)
	}
	return keys, members
}

func byWorkload(s results.Series) string { return s.Workload }

func bySystem(s results.Series) string {
	if calls := s.Percentile(50).WarmedBy; calls > 0 {
		return fmt.Sprintf("%s of %d calls", s.System, calls)
	}
	return s.System
}

// byRequest names the system only where it is not the usual one.
func byRequest(s results.Series) string {
	if s.System == systems.API {
		return s.Workload
	}
	return s.Workload + ", " + bySystem(s)
}

// taskOf is the end of a workload's name, and languageOf is the rest.
func taskOf(s results.Series) string {
	if strings.HasSuffix(s.Workload, "-"+workloads.LazyImports) {
		return workloads.LazyImports
	}
	return s.Workload[strings.LastIndex(s.Workload, "-")+1:]
}

func languageOf(s results.Series) string { return strings.TrimSuffix(s.Workload, "-"+taskOf(s)) }

// medians has a table for each language, with a column for each task.
func medians(all []results.Series) (sections []section) {
	languages, series := groups(all, languageOf)
	for _, language := range languages {
		tasks, _ := groups(series[language], taskOf)
		table := section{Title: "Median latency, " + language, Note: "Milliseconds from the call to its answer, for each workload.", Labels: 2, Header: append([]string{"system", "start"}, tasks...)}
		rows, cells := groups(slices.SortedStableFunc(slices.Values(series[language]), compareSystems), func(s results.Series) string { return s.System + " " + s.Start })
		for _, key := range rows {
			row := append([]string{cells[key][0].System, cells[key][0].Start}, make([]string, len(tasks))...)
			for _, s := range cells[key] {
				row[2+slices.Index(tasks, taskOf(s))] = number(s.Percentile(50).Total)
			}
			table.Rows = append(table.Rows, row)
		}
		sections = append(sections, table)
	}
	return sections
}

func timings(title, note, column string, all []results.Series, label func(results.Series) string, caption string) section {
	table := section{
		Title: title, Note: note, Labels: 2, Chart: latencyChart(title, caption, all, label),
		Header: []string{column, "start", "samples", "min", "p50", "p95", "p99", "max", "start-up", "execution", "other"},
	}
	for _, s := range all {
		row := []string{label(s), s.Start, fmt.Sprint(len(s.Samples))}
		for _, percent := range []int{0, 50, 95, 99, 100} {
			row = append(row, number(s.Percentile(percent).Total))
		}
		median := s.Percentile(50)
		table.Rows = append(table.Rows, append(row, number(median.Startup), number(median.Execution), number(median.Other)))
	}
	return table
}

// amounts is a table whose rows each have a bar.
type amounts struct {
	section
	unit string
	bars []bar
}

func (a *amounts) add(value float64, label string, cells ...string) {
	a.Rows, a.bars = append(a.Rows, cells), append(a.bars, bar{label, value})
}

func footprints(run *results.Run) []*amounts {
	memory := &amounts{unit: "MiB of PSS for each VM", section: section{
		Title: "Memory", Note: "MiB for each VM, hypervisor included, after each has served one request. " +
			"PSS divides shared memory between the VMs that share it, and private is what one VM has to itself.", Labels: 2,
		Header: []string{"workload", "system", "VMs", "actions", "PSS", "private"},
	}}
	for _, m := range run.Memory {
		label := fmt.Sprintf("%s, %s × %d", m.Workload, m.System, m.VMs)
		if m.Actions > 1 {
			label += " actions"
		}
		memory.add(m.PSSMiB, label, m.Workload, m.System, fmt.Sprint(m.VMs), fmt.Sprint(m.Actions), number(m.PSSMiB), number(m.PrivateMiB))
	}
	density := &amounts{unit: "VMs within the budget", section: section{
		Title: "Density", Note: "VMs that have served one request, whose PSS together fits the budget.", Labels: 2,
		Header: []string{"workload", "system", "budget, MiB", "VMs"},
	}}
	for _, d := range run.Density {
		density.add(float64(d.VMs), d.Workload+", "+d.System, d.Workload, d.System, fmt.Sprint(d.BudgetMiB), fmt.Sprint(d.VMs))
	}
	disk := &amounts{unit: "MiB on disk", section: section{
		Title: "Disk", Note: "At rest, an action's snapshot is its difference from the base snapshot of its kind. If it is large or restored often, it is merged with that base in a cache.",
		Labels: 2, Header: []string{"snapshot", "compiled functions", "MiB at rest", "MiB merged"},
	}}
	for _, d := range run.Disk {
		disk.add(d.MiB, d.Snapshot, d.Snapshot, strings.Join(d.Compiled, ", "), number(d.MiB), number(d.MergedMiB))
	}
	throughput := &amounts{unit: "activations a second", section: section{
		Title: "Throughput", Note: "Each client calls one Python no-op after another, chosen at random from a set, through the API.", Labels: 2,
		Header: []string{"set", "starts", "clients", "activations a second"},
	}}
	for _, t := range run.Throughput {
		set := fmt.Sprint("set of ", t.Actions)
		if !t.Reuse {
			set += ", no reuse"
		}
		var starts []string
		for _, start := range slices.Sorted(maps.Keys(t.Starts)) {
			starts = append(starts, fmt.Sprint(t.Starts[start], " ", start))
		}
		throughput.add(t.PerSecond, set, set, strings.Join(starts, ", "), fmt.Sprint(t.Clients), number(t.PerSecond))
	}
	paging := &amounts{unit: "page faults", section: section{
		Title: "Paging", Note: "For one restore and its answer: the hypervisor's page faults, and what was read from disk.", Labels: 2,
		Header: []string{"workload", "system", "faults", "ahead of the request", "major", "MiB read"},
	}}
	hasExits := slices.ContainsFunc(run.Paging, func(p results.Paging) bool { return p.Exits != nil })
	if hasExits {
		paging.Header = append(paging.Header, "VM exits", "for a page", "for MMIO")
	}
	for _, p := range run.Paging {
		cells := []string{p.Workload, p.System, fmt.Sprint(p.Faults), fmt.Sprint(p.FaultsAhead), fmt.Sprint(p.MajorFaults), number(p.ReadMiB)}
		if p.Exits != nil {
			cells = append(cells, fmt.Sprint(p.Exits.All), fmt.Sprint(p.Exits.Pages), fmt.Sprint(p.Exits.MMIO))
		} else if hasExits {
			cells = append(cells, "", "", "")
		}
		paging.add(float64(p.Faults), p.Workload+", "+p.System, cells...)
	}
	scale := &amounts{unit: "ms to the answer", section: section{
		Title: "Scale", Note: "Medians: of a Python no-op's restores, and of the processor time that the invoker and its VMs take with no request.",
		Header: []string{"stored actions", "idle VMs", "restore, ms", "idle, ms a second"},
	}}
	for _, s := range run.Scale {
		scale.add(s.MedianRestore(), fmt.Sprint(s.Stored, " actions"), fmt.Sprint(s.Stored), fmt.Sprint(s.Idle), number(s.MedianRestore()), number(s.MedianIdleCPU()))
	}
	return []*amounts{paging, memory, density, disk, throughput, scale}
}

func remarks(run *results.Run) (sections []section) {
	for i, list := range [][]results.Remark{run.Skipped, run.Failed} {
		table := section{Title: []string{"Skipped", "Failed"}[i], Labels: 2, Header: []string{"what", "why"}}
		for _, remark := range list {
			table.Rows = append(table.Rows, []string{remark.What, remark.Why})
		}
		sections = append(sections, table)
	}
	return sections
}

func sections(run *results.Run) []section {
	caption, latency := captionOf(run.Machine), ordered(run.Latency)
	all := append([]section{targets(run), firstCallTargets(run), javaTargets(run)}, medians(latency)...)
	names, series := groups(latency, byWorkload)
	note := latencyNote
	for _, name := range names {
		all, note = append(all, timings("Latency of "+name, note, "system", series[name], bySystem, caption)), ""
	}
	all = append(all, firstRequests(run), timings("Applications", applicationNote, "request", ordered(run.Applications), byRequest, caption),
		timings("Sequence", sequenceNote, "request", ordered(run.Sequences), byRequest, caption))
	for _, a := range footprints(run) {
		a.Chart = barChart(a.Title, a.unit, caption, a.bars)
		all = append(all, a.section)
	}
	all = append(all, timings("Bursts", burstNote, "calls", ordered(run.Bursts), byWorkload, caption))
	return slices.DeleteFunc(append(all, remarks(run)...), func(s section) bool { return len(s.Rows) == 0 })
}
