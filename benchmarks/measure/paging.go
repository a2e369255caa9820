package measure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// paging counts what a restore asks of the host's kernel. Unlike times, counts carry over from an emulated host.
func (b *Bench) paging(ctx context.Context) {
	var kvm kvmStatistics
	// Firecracker makes its VM during the restore, so all of that VM's exits count.
	if b.Run.Machine.OnFirecracker() && (b.Plan.HasSystem(systems.Fireworks) || b.Plan.HasSystem(systems.Evicted)) {
		statistics, mount, err := openKVMStatistics()
		if kvm = statistics; err == nil {
			defer mount.Close()
		}
		b.noteUncounted(err)
	}
	for _, w := range b.noops() {
		for _, system := range b.Systems {
			if slices.Contains([]string{systems.Fireworks, systems.Evicted}, system.Name) && !system.Standby && b.Plan.HasSystem(system.Name) && ctx.Err() == nil {
				b.say("paging of %s on %s", w.Name, system.Name)
				b.went(ctx, "paging of "+w.Name, system.Name, b.page(ctx, w, system, kvm))
			}
		}
	}
}

func (b *Bench) noteUncounted(why error) {
	if why != nil {
		b.skip("VM exits", why)
	}
}

// noops are the workloads of the measures that are about the platform alone. Without one, the first stands in.
func (b *Bench) noops() []workloads.Workload {
	all := slices.DeleteFunc(slices.Clone(b.Workloads), func(w workloads.Workload) bool { return !systems.Runs(systems.Boot, w) })
	noops := slices.DeleteFunc(slices.Clone(all), func(w workloads.Workload) bool { return w.Task != workloads.Noop })
	if len(noops) == 0 || b.Plan.AnswersOnly {
		return all[:min(1, len(all))]
	}
	return noops
}

func (b *Bench) page(ctx context.Context, w workloads.Workload, system systems.System, kvm kvmStatistics) error {
	trial, err := system.Prepare(ctx, w)
	if err != nil {
		return err
	}
	if err := b.Product.Direct.EndVMs(); err != nil {
		return err
	}
	var counts []results.Paging
	for range b.Plan.SlowRounds {
		count, err := b.countPaging(ctx, w, trial, kvm)
		if err != nil {
			return err
		}
		count.Workload, count.System = w.Name, system.Name
		counts = append(counts, count)
	}
	slices.SortFunc(counts, func(a, b results.Paging) int { return a.Faults - b.Faults })
	b.Run.Paging = append(b.Run.Paging, counts[len(counts)/2])
	return nil
}

// countPaging takes the child that faulted most for the trial's hypervisor, and adds what this process read for it.
func (b *Bench) countPaging(ctx context.Context, w workloads.Workload, trial systems.Trial, kvm kvmStatistics) (most results.Paging, err error) {
	before, err := pagingOfAll()
	if err != nil {
		return most, err
	}
	others := kvm.vms()
	answers, end, err := trial(ctx, 0)
	var exits *results.Exits
	if kvm != "" && err == nil {
		var whyNot error
		exits, whyNot = kvm.exitsOfNew(others)
		b.noteUncounted(whyNot)
	}
	after, countErr := pagingOfAll()
	if err := errors.Join(err, countErr, end()); err != nil {
		return most, err
	}
	for dir, now := range after {
		if then := before[dir]; dir != self && now.Faults-then.Faults > most.Faults-most.FaultsAhead {
			most = now
			most.FaultsAhead = then.Faults
		}
	}
	most.Exits = exits
	most.ReadMiB += after[self].ReadMiB - before[self].ReadMiB
	_, err = w.Judge(answers[0].Result)
	return most, err
}

func pagingOfAll() (map[string]results.Paging, error) {
	dirs, err := children()
	all := map[string]results.Paging{}
	for _, dir := range append(dirs, self) {
		// A child may have ended.
		stat, _ := os.ReadFile(filepath.Join(dir, "stat"))
		io, _ := numbers(filepath.Join(dir, "io"))
		var minor, major int
		if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > 9 {
			_, _ = fmt.Sscan(fields[7]+" "+fields[9], &minor, &major)
		}
		all[dir] = results.Paging{Faults: minor + major, MajorFaults: major, ReadMiB: io["read_bytes"] / (1 << 20)}
	}
	return all, err
}
