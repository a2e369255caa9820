package measure

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// A Size is how many actions an invoker has snapshots of, and how many of those have an idle VM.
type Size struct{ Stored, Idle int }

// scale gives each size an invoker and a store of its own. They take turns, and only one has VMs at a time.
func (b *Bench) scale(ctx context.Context) {
	if b.Product != nil && b.Plan.HasSystem(systems.Fireworks) {
		b.went(ctx, Scale, systems.Fireworks, b.compareSizes(ctx, workloads.PythonNoop()))
	}
}

func (b *Bench) compareSizes(ctx context.Context, w workloads.Workload) (err error) {
	crowds, measured := make([]*systems.Crowd, len(b.Plan.Sizes)), make([]results.Scale, len(b.Plan.Sizes))
	for n, size := range b.Plan.Sizes {
		b.say("scale: making %d snapshots", size.Stored)
		if crowds[n], err = b.Product.NewCrowd(w); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, crowds[n].Close()) }()
		measured[n] = results.Scale{Stored: size.Stored, Idle: size.Idle}
		if err := together(size.Stored, runtime.NumCPU(), func(action int) error { return crowds[n].Prepare(ctx, action) }); err != nil {
			return err
		}
	}
	for range b.Plan.SlowRounds {
		for n, size := range b.Plan.Sizes {
			b.say("scale: %d stored actions and %d idle VMs", size.Stored, size.Idle)
			if err := errors.Join(b.amidIdle(ctx, w, crowds[n], &measured[n]), crowds[n].EndVMs()); err != nil {
				return err
			}
		}
	}
	b.Run.Scale = measured
	return nil
}

func (b *Bench) amidIdle(ctx context.Context, w workloads.Workload, crowd *systems.Crowd, measured *results.Scale) error {
	others, err := children()
	if err != nil {
		return err
	}
	ask := func(action int, reuse bool) (results.Sample, error) {
		answer, err := crowd.Ask(ctx, action, reuse)
		if err == nil && !reuse && answer.Start != "restore" {
			err = fmt.Errorf("its start was %s", answer.Start)
		}
		if err != nil {
			return results.Sample{}, err
		}
		return sample(w, answer)
	}
	if err := together(measured.Idle, runtime.NumCPU(), func(action int) error { _, err := ask(action, true); return err }); err != nil {
		return err
	}
	if err := crowd.Settle(); err != nil {
		return err
	}
	syscall.Sync()
	debug.FreeOSMemory()
	pause := systems.Wait(b.Plan.LoadTime / 30)
	for range b.Plan.NoopRounds {
		// The last VM is torn down meanwhile.
		if err := errors.Join(crowd.Settle(), pause(ctx)); err != nil {
			return err
		}
		s, err := ask(0, false)
		if err != nil {
			return err
		}
		measured.Restores = append(measured.Restores, s)
	}
	if err := errors.Join(crowd.Settle(), systems.Wait(b.Plan.LoadTime/5)(ctx)); err != nil {
		return err
	}
	used, err := idleCPU(ctx, others, b.Plan.LoadTime/2)
	measured.IdleCPU = append(measured.IdleCPU, used)
	return err
}

// idleCPU returns the milliseconds of processor time that this process and its new children take in a second.
func idleCPU(ctx context.Context, others []string, watch time.Duration) (float64, error) {
	dirs, err := children()
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return slices.Contains(others, dir) })
	// In this order, reading the children's times is not counted.
	used := -runTime(dirs...) - ownRunTime()
	err = errors.Join(err, systems.Wait(watch)(ctx))
	used += ownRunTime() + runTime(dirs...)
	return max(0, used.Seconds()) * 1000 / watch.Seconds(), err
}
