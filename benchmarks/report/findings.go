package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"fireworks/benchmarks/results"
)

// A finding is what the results show, in sentences. Every word that could be untrue of another run is chosen by the figures.
type finding struct {
	Claim   string
	Details []string
}

// findings has at most four. Where the product was compared with another platform, the last says where it is slower.
func findings(r *results.Results) (found []finding) {
	const most = 4
	last := losses(r)
	found = slices.Concat(
		fromComparisons(compare(r, restored, booted, newRunc, newGVisor)),
		fromComparisons(compare(r, compiled, uncompiled)),
		inFirstRunWith(r, memoryFinding),
		// The rest need nothing to compare with, and fill the report of a narrower run.
		inFirstRunWith(r, waitFinding), inFirstRunWith(r, applicationFinding), inFirstRunWith(r, throughputFinding),
		inFirstRunWith(r, scaleFinding), inFirstRunWith(r, diskFinding),
	)
	return append(found[:min(len(found), most-len(last))], last...)
}

// fromComparisons makes the first the claim.
func fromComparisons(all []comparison) []finding {
	if all == nil {
		return nil
	}
	f := finding{sentence(all[0].claim() + all[0].where), []string{all[0].evidence()}}
	for _, c := range all[1:] {
		f.Details = append(f.Details, sentence(c.claim()+c.where))
	}
	return []finding{f}
}

func losses(r *results.Results) []finding {
	all := slices.Concat(compare(r, hot, warmRunc, warmGVisor, bareHot), compare(r, restored, booted, newRunc, newGVisor, bareRestore))
	if all == nil {
		return nil
	}
	var rivals, faster, details []string
	for _, c := range all {
		if rivals = append(rivals, c.theirs.noun); c.lost == nil {
			continue
		}
		detail := fmt.Sprintf("%s Its worst case is %s.", sentence(c.loss()+c.where), c.lost[0])
		if more := c.unclearLosses(); more > 0 {
			detail += fmt.Sprintf(" On %d more it is slower, but not clearly.", more)
		}
		faster, details = append(faster, c.theirs.noun), append(details, detail)
	}
	if faster == nil {
		return []finding{{Claim: "On no workload is fireworks clearly slower than " + listed(rivals, "or") + "."}}
	}
	return []finding{{"fireworks can be slower than " + listed(faster, "or") + ".", details}}
}

// inFirstRunWith takes a function that returns a claim without its full stop, or none if the run lacks the measure.
func inFirstRunWith(r *results.Results, of func(*results.Run) finding) []finding {
	for n, run := range r.Runs {
		if f := of(run); f.Claim != "" {
			return []finding{{sentence(f.Claim + whereFrom(r, n)), f.Details}}
		}
	}
	return nil
}

// memoryFinding is about the largest count of VMs, on the workload where a restored one takes the most.
func memoryFinding(run *results.Run) (f finding) {
	largest := func(system string, match func(results.Memory) bool) (found results.Memory) {
		for _, m := range run.Memory {
			if m.System == system && match(m) && m.PSSMiB > 0 && cmp.Or(m.VMs-found.VMs, cmp.Compare(m.PSSMiB, found.PSSMiB)) > 0 {
				found = m
			}
		}
		return found
	}
	clone := largest(restored.system, func(m results.Memory) bool { return m.Actions == 1 })
	if clone.VMs == 0 {
		return f
	}
	f.Claim = fmt.Sprintf("with %s of one action, a restored VM takes %s of memory", counted(clone.VMs, "VM"), mebibytes(clone.PSSMiB))
	detail := fmt.Sprintf("The action is %s.", clone.Workload)
	if boot := largest(booted.system, func(m results.Memory) bool { return m.Workload == clone.Workload }); boot.VMs > 0 {
		f.Claim += " and a booted one " + mebibytes(boot.PSSMiB)
		if boot.VMs != clone.VMs {
			f.Claim += ", with " + counted(boot.VMs, "booted VM")
		}
	}
	if mixed := largest(restored.system, func(m results.Memory) bool { return m.Workload == clone.Workload && m.Actions > 1 }); mixed.VMs > 0 {
		detail += fmt.Sprintf(" With %d different actions, a restored VM takes %s.", mixed.Actions, mebibytes(mixed.PSSMiB))
	}
	f.Details = []string{detail + " Memory that VMs share is divided between them."}
	return f
}

// medianRange is from the fastest median of the series to the slowest.
func medianRange(all []results.Series) string {
	var medians []float64
	for _, s := range all {
		medians = append(medians, s.Percentile(50).Total)
	}
	return between(slices.Min(medians), slices.Max(medians), milliseconds)
}

func waitFinding(run *results.Run) (f finding) {
	for _, w := range slices.Concat([]way{restored, standby, hot, cold}, throughAPI) {
		all := w.in(run)
		if len(all) == 0 {
			continue
		}
		claim := fmt.Sprintf("%s answers in %s, on %s", w.noun, medianRange(all), counted(len(all), "workload"))
		if f.Claim == "" {
			f.Claim = claim
		} else {
			f.Details = append(f.Details, sentence(claim))
		}
	}
	return f
}

func applicationFinding(run *results.Run) (f finding) {
	all := slices.DeleteFunc(slices.Clone(run.Applications), func(s results.Series) bool { return s.System != throughAPI[0].system })
	if len(all) == 0 {
		return f
	}
	slowest := slices.MaxFunc(all, func(a, b results.Series) int { return cmp.Compare(a.Percentile(50).Total, b.Percentile(50).Total) })
	return finding{"a request to an application of several actions takes " + medianRange(all),
		[]string{fmt.Sprintf("The slowest is “%s”, with the start “%s”.", slowest.Workload, slowest.Start)}}
}

func throughputFinding(run *results.Run) (f finding) {
	for _, t := range run.Throughput {
		claim := fmt.Sprintf("with %s and %s, %s calls are answered each second", counted(t.Clients, "client"), counted(t.Actions, "action"), number(t.PerSecond))
		if !t.Reuse {
			claim += ", if no VM is reused"
		}
		if f.Claim == "" {
			f.Claim = claim
		} else {
			f.Details = append(f.Details, sentence(claim))
		}
	}
	return f
}

func scaleFinding(run *results.Run) (f finding) {
	var parts []string
	for _, s := range run.Scale {
		parts = append(parts, fmt.Sprintf("%s with %s", milliseconds(s.MedianRestore()), counted(s.Stored, "stored action")))
	}
	if parts != nil {
		f.Claim = "a restored VM answers in " + strings.Join(parts, ", and ")
	}
	return f
}

// diskFinding leaves out the base snapshots, of which there is one for all the actions of a kind.
func diskFinding(run *results.Run) (f finding) {
	var sizes []float64
	for _, d := range run.Disk {
		if !strings.HasPrefix(d.Snapshot, "base of ") {
			sizes = append(sizes, d.MiB)
		}
	}
	if sizes != nil {
		f.Claim = fmt.Sprintf("an action's snapshot takes %s of disk at rest", between(slices.Min(sizes), slices.Max(sizes), mebibytes))
	}
	return f
}

// cautions are what a reader has to know before the findings.
func cautions(r *results.Results) (all []string) {
	var emulated []string
	failed := 0
	for n, run := range r.Runs {
		if failed += len(run.Failed); run.Machine.Emulated {
			emulated = append(emulated, fmt.Sprint("run ", n+1))
		}
	}
	const why = " ran under emulation, which is many times slower than KVM. On real hardware the times will differ, and so will the ratios."
	if len(emulated) == len(r.Runs) {
		all = append(all, "Everything here"+why)
	} else if emulated != nil {
		all = append(all, "Everything in "+listed(emulated, "and")+why)
	}
	if failed > 0 {
		all = append(all, counted(failed, "measurement")+" failed or gave a wrong answer. See the table “Failed”.")
	}
	return all
}

// method says how far the findings' times can be trusted.
func method(r *results.Results) string {
	var counts []float64
	for _, run := range r.Runs {
		for _, s := range run.Latency {
			counts = append(counts, float64(len(s.Samples)))
		}
	}
	if counts == nil {
		return ""
	}
	whole := func(n float64) string { return fmt.Sprint(n) }
	return fmt.Sprintf("Each time is a median, and the number of calls behind it is %s. %s", between(slices.Min(counts), slices.Max(counts), whole), differenceRule)
}
