package measure

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// A contender is a system that is ready for one workload. Its trial is nil once it has failed.
type contender struct {
	systems.System
	trial systems.Trial
}

func (b *Bench) latency(ctx context.Context) {
	all := slices.DeleteFunc(slices.Clone(b.Systems), func(s systems.System) bool { return !b.Plan.HasSystem(s.Name) })
	if !b.Plan.HasSystem(systems.API) {
		b.compare(ctx, all)
	}
	b.withAPI(ctx, Latency, 0, func(o *systems.OpenWhisk) error {
		b.compare(ctx, append(all, o.Systems()...))
		return nil
	})
}

// compare prepares everything first, so that no snapshot is being made while a request is timed.
func (b *Bench) compare(ctx context.Context, all []systems.System) {
	if len(all) == 0 {
		return
	}
	contenders := make([][]contender, len(b.Workloads))
	_ = together(len(b.Workloads), runtime.NumCPU(), func(n int) error {
		if ctx.Err() == nil {
			b.say("preparing %s", b.Workloads[n].Name)
		}
		contenders[n] = b.prepare(ctx, n, all, false)
		return nil
	})
	if b.Product != nil {
		b.went(ctx, Latency, systems.Fireworks, b.Product.Direct.EndVMs())
	}
	for n := range b.Workloads {
		contenders[n] = append(contenders[n], b.prepare(ctx, n, all, true)...)
	}
	// Nor is one being written back.
	syscall.Sync()
	for n, w := range b.Workloads {
		b.interleave(ctx, w, contenders[n])
	}
}

// prepare readies for the nth workload either the systems that need the machine alone, or the others.
func (b *Bench) prepare(ctx context.Context, n int, all []systems.System, alone bool) (ready []contender) {
	w := b.Workloads[n]
	for _, system := range all {
		if b.Plan.AnswersOnly && n > 0 && len(b.Plan.Systems) == 0 && system.Name != systems.RuntimeSnapshot || ctx.Err() != nil {
			continue
		}
		if system.Alone != alone || !systems.Runs(system.Name, w) {
			continue
		}
		if alone {
			b.say("preparing %s on %s", w.Name, system.Name)
		}
		if trial, err := system.Prepare(ctx, w); b.went(ctx, w.Name, system.Name, err) {
			ready = append(ready, contender{system, trial})
		}
	}
	return ready
}

// interleave gives each system a turn in each round, so that a machine whose speed drifts favours none.
func (b *Bench) interleave(ctx context.Context, w workloads.Workload, contenders []contender) {
	if len(contenders) == 0 {
		return
	}
	rounds, order := b.Plan.Rounds, rand.New(rand.NewPCG(1, 1))
	if w.Task == workloads.Noop {
		rounds = b.Plan.NoopRounds
	}
	for round := 0; round < rounds && ctx.Err() == nil; round++ {
		b.say("latency of %s, round %d of %d", w.Name, round+1, rounds)
		// No system always follows the same one.
		for _, i := range order.Perm(len(contenders)) {
			c := &contenders[i]
			if c.trial == nil || c.Slow && !spread(round, b.Plan.SlowRounds, rounds) {
				continue
			}
			if !b.went(ctx, w.Name, c.Name, b.turn(ctx, w, c)) {
				c.trial = nil
			}
		}
	}
}

// spread picks some rounds out of all, evenly, and the first among them.
func spread(round, some, all int) bool { return round*some%all < some }

func (b *Bench) turn(ctx context.Context, w workloads.Workload, c *contender) error {
	answers, end, err := c.trial(ctx, b.Plan.Repeats)
	if err := errors.Join(err, end()); err != nil {
		return err
	}
	for _, answer := range answers {
		s, err := sample(w, answer)
		if err != nil {
			return err
		}
		results.Add(&b.Run.Latency, w.Name, c.Name, answer.Start, s)
	}
	return nil
}
