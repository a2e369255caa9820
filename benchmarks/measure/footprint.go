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
		_, mergedBytes := b.Product.Config.Snapshots.MergedFile(entry)
		b.Run.Disk = append(b.Run.Disk, results.Disk{
			Snapshot: name, MiB: float64(entry.DiskBytes) / (1 << 20), Compiled: entry.JIT,
			MergedMiB: float64(mergedBytes) / (1 << 20),
		})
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
	b.went(ctx, Disk, systems.Fireworks, b.Product.Direct.EndVMs())
}

func (b *Bench) memory(ctx context.Context) {
	for _, w := range b.noops() {
		if at := slices.IndexFunc(b.Systems, func(s systems.System) bool { return s.Name == systems.Boot }); at >= 0 && b.Plan.HasSystem(systems.Boot) {
			trial, err := b.Systems[at].Prepare(ctx, w)
			if err == nil {
				err = b.fill(ctx, w, systems.Boot, trial)
			}
			b.went(ctx, "memory of "+w.Name, systems.Boot, err)
		}
		if b.Product != nil && b.Plan.HasSystem(systems.Fireworks) && ctx.Err() == nil {
			crowd := b.Product.OnDemandCrowd(w)
			b.went(ctx, "memory of "+w.Name, systems.Fireworks, errors.Join(b.clones(ctx, w, crowd), b.distinct(ctx, w, crowd), crowd.Close()))
		}
	}
}

func (b *Bench) clones(ctx context.Context, w workloads.Workload, crowd *systems.Crowd) error {
	if err := crowd.Prepare(ctx, 0); err != nil {
		return err
	}
	return b.fill(ctx, w, systems.Fireworks, func(ctx context.Context, _ int) ([]systems.Answer, func() error, error) {
		answer, err := crowd.Ask(ctx, 0, false)
		return []systems.Answer{answer}, crowd.EndVMs, err
	})
}

// distinct measures VMs that share no snapshot.
func (b *Bench) distinct(ctx context.Context, w workloads.Workload, crowd *systems.Crowd) error {
	count := b.Plan.DistinctVMs
	b.say("memory of %s, different actions: %d", w.Name, count)
	others, err := children()
	if err != nil {
		return err
	}
	if err := together(count, runtime.NumCPU(), func(action int) error {
		if err := crowd.Prepare(ctx, action); err != nil {
			return err
		}
		answer, err := crowd.Ask(ctx, action, false)
		if err == nil {
			_, err = w.Judge(answer.Result)
		}
		return err
	}); err != nil {
		return err
	}
	used, err := usageOfNew(others, count)
	if err == nil {
		b.noteMemory(w, systems.Fireworks, count, count, used)
	}
	return err
}

func (b *Bench) noteMemory(w workloads.Workload, system string, vms, actions int, used usage) {
	b.Run.Memory = append(b.Run.Memory, results.Memory{
		Workload: w.Name, System: system, VMs: vms, Actions: actions, PSSMiB: used.pssMiB / float64(vms), PrivateMiB: used.privateMiB / float64(vms),
	})
}

// fill adds VMs that have served one request each, until it has passed both the last count and the density budget.
func (b *Bench) fill(ctx context.Context, w workloads.Workload, system string, trial systems.Trial) (err error) {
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
	density := results.Density{Workload: w.Name, System: system, BudgetMiB: b.Plan.DensityMiB}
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
				What: "more VMs of " + w.Name + " on " + system, Why: "the machine has too little memory left",
			})
			return nil
		}
		b.say("memory of %s on %s, VMs: %d", w.Name, system, have+more)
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
			b.noteMemory(w, system, count, 1, used)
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
