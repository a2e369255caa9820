package measure

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
	"fireworks/snapshotter"
)

// spareMiB is the memory that the machine keeps, however many VMs a plan asks for.
const spareMiB = 2048

func (b *Bench) disk(ctx context.Context) {
	if b.Product == nil || !b.Plan.HasSystem(systems.Fireworks) {
		return
	}
	add := func(name string, entry snapshotter.Entry) {
		b.Run.Disk = append(b.Run.Disk, results.Disk{Snapshot: name, MiB: float64(entry.DiskBytes) / (1 << 20), Compiled: entry.JIT})
	}
	for n, w := range b.Workloads {
		if b.Plan.AnswersOnly && n > 0 {
			break
		}
		if entry, err := b.Product.Snapshot(ctx, w); b.went(ctx, "disk of "+w.Name, systems.Fireworks, err) {
			add(w.Name, entry)
		}
	}
	for _, entry := range snapshotter.List(b.Product.DataDir) {
		if entry.Action == "" && entry.Generation != 0 {
			add("base of "+entry.Kind, entry)
		}
	}
}

// memory runs the first factorisation, which is the paper's choice, or else the first workload that there is.
func (b *Bench) memory(ctx context.Context) {
	if len(b.Workloads) == 0 {
		return
	}
	w := b.Workloads[0]
	if at := slices.IndexFunc(b.Workloads, func(w workloads.Workload) bool { return w.Task == workloads.Factors }); at >= 0 && !b.Plan.AnswersOnly {
		w = b.Workloads[at]
	}
	for _, system := range b.Systems {
		if (system.Name == systems.Boot || system.Name == systems.Fireworks) && b.Plan.HasSystem(system.Name) && ctx.Err() == nil {
			b.went(ctx, "memory of "+w.Name, system.Name, b.fill(ctx, w, system))
		}
	}
}

// fill adds VMs that have served one request each, until it has passed both the last count and the density budget.
func (b *Bench) fill(ctx context.Context, w workloads.Workload, system systems.System) (err error) {
	trial, err := system.Prepare(ctx, w)
	if err != nil {
		return err
	}
	// An earlier VM would take its share of the pages.
	b.Product.Direct.Close()
	others, err := children()
	if err != nil {
		return err
	}
	var ends []func() error
	defer func() {
		for _, end := range ends {
			err = errors.Join(err, end())
		}
	}()
	density := results.Density{Workload: w.Name, System: system.Name, BudgetMiB: b.Plan.DensityMiB}
	for used, full := (usage{}), false; ; {
		have := len(ends)
		more := nextBatch(have, used.pssMiB, b.Plan.VMCounts, b.Plan.DensityMiB)
		if more == 0 {
			return nil
		}
		if free, err := availableMiB(); err != nil {
			return err
		} else if have > 0 && free < spareMiB+float64(more)*used.pssMiB/float64(have) {
			b.Run.Skipped = append(b.Run.Skipped, results.Remark{
				What: "more VMs of " + w.Name + " on " + system.Name, Why: "the machine has too little memory left",
			})
			return nil
		}
		b.say("memory of %s on %s, VMs: %d", w.Name, system.Name, have+more)
		ends = append(ends, make([]func() error, more)...)
		if err := together(more, runtime.NumCPU(), func(n int) (err error) {
			var answers []systems.Answer
			if answers, ends[have+n], err = trial(ctx, 0); err == nil {
				_, err = w.Judge(answers[0].Result)
			}
			return err
		}); err != nil {
			return err
		}
		count := len(ends)
		if used, err = usageOfNew(others, count); err != nil {
			return err
		}
		if used.pssMiB <= float64(density.BudgetMiB) {
			density.VMs = count
		} else if !full {
			full, b.Run.Density = true, append(b.Run.Density, density)
		}
		if slices.Contains(b.Plan.VMCounts, count) {
			b.Run.Memory = append(b.Run.Memory, results.Memory{
				Workload: w.Name, System: system.Name, VMs: count, PSSMiB: used.pssMiB / float64(count), PrivateMiB: used.privateMiB / float64(count),
			})
		}
	}
}

// nextBatch is how many VMs to add before measuring again. It stops at each count, and crosses the budget with one VM:
// a new one takes no more than the mean, so nine tenths of those that the mean has room for are safe.
func nextBatch(have int, usedMiB float64, counts []int, budgetMiB int) int {
	if have == 0 {
		return 1
	}
	var limits []int
	if at := slices.IndexFunc(counts, func(count int) bool { return count > have }); at >= 0 {
		limits = append(limits, counts[at]-have)
	}
	if room := float64(budgetMiB) - usedMiB; room >= 0 {
		limits = append(limits, max(1, int(0.9*room/(usedMiB/float64(have)))))
	}
	if len(limits) == 0 {
		return 0
	}
	return slices.Min(limits)
}
