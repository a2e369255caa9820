package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

func (b *Bench) applications(ctx context.Context) {
	for _, app := range b.Applications {
		b.withAPI(ctx, app.Name, 0, func(o *systems.OpenWhisk) error {
			return errors.Join((&applicationRun{Bench: b, Application: app, on: o}).run(ctx), app.DropDatabases())
		})
	}
}

// An applicationRun is one application on one platform.
type applicationRun struct {
	*Bench
	workloads.Application
	on *systems.OpenWhisk
	// code names its actions that are no sequences.
	code []string
}

func (a *applicationRun) run(ctx context.Context) error {
	a.say("deploying %s", a.Name)
	for _, action := range a.Actions {
		if err := a.on.Client.Create(ctx, action); err != nil {
			return err
		}
		if action.Components == nil {
			a.code = append(a.code, action.Name)
		}
	}
	for _, rule := range a.Rules {
		if err := a.on.Client.CreateRule(ctx, rule); err != nil {
			return err
		}
	}
	if a.Plan.AnswersOnly {
		return a.pass(ctx, nil, true)
	}
	ready := func() error { return a.on.Ready(ctx, a.code...) }
	// The platform may learn from the first pass. Where we cannot end its VMs, that is also the only one with new ones.
	script := []func() error{ready, func() error { return a.pass(ctx, nil, a.on.EndVMs == nil) }, ready}
	timed := func(before func() error) {
		for range a.Plan.ApplicationRounds {
			script = append(script, func() error { return a.pass(ctx, before, true) }, ready)
		}
	}
	if a.on.EndVMs != nil {
		timed(a.on.EndVMs)
		// This leaves a VM for each action.
		script = append(script, func() error { return a.pass(ctx, nil, false) }, ready)
	}
	timed(nil)
	for _, line := range script {
		if err := line(); err != nil {
			return err
		}
	}
	return nil
}

// pass takes the steps in their order, each after before.
func (a *applicationRun) pass(ctx context.Context, before func() error, timed bool) error {
	a.say("running %s", a.Name)
	if err := a.Reset(ctx); err != nil {
		return err
	}
	for _, step := range a.Steps {
		if before != nil {
			if err := before(); err != nil {
				return err
			}
		}
		total, records, err := a.take(ctx, step)
		if err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
		if timed {
			start, sample := split(total, records)
			results.Add(&a.Run.Applications, a.Name+": "+step.Name, a.on.Name, start, sample)
		}
	}
	return nil
}

// take times a step, and then waits for the records of all its activations.
func (a *applicationRun) take(ctx context.Context, step workloads.Step) (total time.Duration, records []api.Record, err error) {
	earlier, err := a.on.Client.Newest(ctx)
	if err != nil {
		return 0, nil, err
	}
	began := time.Now()
	if err := step.Run(ctx, a.on.Client); err != nil {
		return 0, nil, err
	}
	total = time.Since(began)
	err = api.Poll(ctx, "its records", func() (bool, error) {
		records, err = a.on.Client.Newest(ctx)
		records = slices.DeleteFunc(records, func(r api.Record) bool {
			return !slices.Contains(a.code, r.Name) || slices.ContainsFunc(earlier, func(e api.Record) bool { return e.ActivationID == r.ActivationID })
		})
		return len(records) >= step.Activations, err
	})
	return total, records, err
}

type interval struct{ from, to float64 }

// covered is the time within at least one of the intervals.
func covered(intervals []interval) (ms float64) {
	reached := math.Inf(-1)
	for _, i := range slices.SortedFunc(slices.Values(intervals), func(a, b interval) int { return cmp.Compare(a.from, b.from) }) {
		ms += max(0, i.to-max(i.from, reached))
		reached = max(reached, i.to)
	}
	return ms
}

// split counts as start-up the time in which any action was starting, and as execution the rest in which any ran. A sum
// would count twice what runs in parallel, or inside a caller that waits.
func split(total time.Duration, records []api.Record) (start string, sample results.Sample) {
	var starting, busy []interval
	var starts []string
	for _, r := range records {
		report, _ := r.Report()
		asked := r.Entered() - report.StartMs
		starting, busy = append(starting, interval{asked, r.Entered()}), append(busy, interval{asked, r.End})
		starts = append(starts, string(report.Start))
	}
	slices.Sort(starts)
	return strings.Join(slices.Compact(starts), "+"), results.NewSample(total, covered(starting), covered(busy)-covered(starting))
}
