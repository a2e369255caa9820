package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// A way is one way of running an application.
type way struct {
	system      string
	setup       systems.Setup
	annotations map[string]any
}

var applicationWays = []way{
	{systems.Unaided, systems.Setup{NoStandby: true}, map[string]any{"fireworks-jit": false}},
	{system: systems.API},
	{system: systems.Traffic, annotations: map[string]any{systems.WarmupAnnotation: systems.Traffic}},
}

func (b *Bench) applications(ctx context.Context) {
	for _, app := range b.Applications {
		for _, w := range applicationWays {
			if b.Plan.HasSystem(w.system) {
				(&applicationRun{Bench: b, Application: app, way: w, into: &b.Run.Applications, timesHot: w.system == systems.API}).measure(ctx)
			}
		}
	}
}

// sequence needs a platform whose VMs it can end.
func (b *Bench) sequence(ctx context.Context) {
	if b.Product == nil || !b.Plan.HasSystem(systems.API) {
		return
	}
	for _, w := range []way{{system: systems.API}, {system: systems.NoStandby, setup: systems.Setup{NoStandby: true}}} {
		(&applicationRun{Bench: b, Application: workloads.Sequence(), way: w, into: &b.Run.Sequences}).measure(ctx)
	}
}

// An applicationRun is one application, run in one way.
type applicationRun struct {
	*Bench
	workloads.Application
	way
	into     *[]results.Series
	timesHot bool

	on *systems.OpenWhisk
	// code names its actions that are no sequences.
	code []string
}

func (a *applicationRun) measure(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	a.went(ctx, a.Name, a.system, a.useAPI(ctx, a.setup, func(o *systems.OpenWhisk) error {
		a.on = o
		return errors.Join(a.run(ctx), a.DropDatabases())
	}))
}

func (a *applicationRun) deploy(ctx context.Context) error {
	a.say("deploying %s on %s", a.Name, a.system)
	for _, action := range a.Actions {
		annotations := map[string]any{}
		maps.Copy(annotations, action.Annotations)
		maps.Copy(annotations, a.annotations)
		action.Annotations = annotations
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
	return nil
}

func (a *applicationRun) run(ctx context.Context) error {
	if err := a.deploy(ctx); err != nil {
		return err
	}
	if a.Plan.AnswersOnly && a.system != systems.Traffic {
		return a.pass(ctx, nil, true)
	}
	ready := func() error { return a.on.Ready(ctx, a.code...) }
	// The platform may learn from the first pass. Where we cannot end its VMs, that is also the only one with new ones.
	script := []func() error{ready, func() error { return a.pass(ctx, nil, a.on.EndVMs == nil) }, ready}
	between := ready
	if a.system == systems.Traffic {
		between = func() error { return a.warm(ctx) }
		script = append(script, between)
	} else if a.on.EndVMs != nil && a.annotations == nil {
		// Clones of the snapshots that it has learnt may show more.
		script = append(script, func() error { return a.pass(ctx, a.on.EndVMs, false) }, ready)
	}
	timed := func(before func() error) {
		for range a.Plan.ApplicationRounds {
			script = append(script, func() error { return a.pass(ctx, before, true) }, between)
		}
	}
	if a.on.EndVMs != nil {
		timed(a.on.EndVMs)
	}
	if a.timesHot {
		if a.on.EndVMs != nil {
			// This leaves a VM for each action.
			script = append(script, func() error { return a.pass(ctx, nil, false) }, ready)
		}
		timed(nil)
	} else {
		// Nothing follows the last pass.
		script = script[:len(script)-1]
	}
	for _, line := range script {
		if err := line(); err != nil {
			return err
		}
	}
	return nil
}

func (a *applicationRun) warm(ctx context.Context) error {
	a.say("warming %s by traffic", a.Name)
	return a.on.Warm(ctx, func() error { return a.takeSteps(ctx, nil, false) }, a.code...)
}

func (a *applicationRun) pass(ctx context.Context, before func() error, timed bool) error {
	a.say("running %s", a.Name)
	return a.takeSteps(ctx, before, timed)
}

// takeSteps takes them in their order, each after before.
func (a *applicationRun) takeSteps(ctx context.Context, before func() error, timed bool) error {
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
			if a.system == systems.Traffic && sample.WarmedBy == 0 {
				start += "+" + systems.Unwarmed
			}
			results.Add(a.into, a.Name+": "+step.Name, a.system, start, sample)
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
	leastWarmed := 0
	for n, r := range records {
		report, _ := r.Report()
		if n == 0 || report.WarmedBy < leastWarmed {
			leastWarmed = report.WarmedBy
		}
		asked := r.Entered() - report.StartMs
		starting, busy = append(starting, interval{asked, r.Entered()}), append(busy, interval{asked, r.End})
		starts = append(starts, string(report.Start))
	}
	slices.Sort(starts)
	sample = results.NewSample(total, covered(starting), covered(busy)-covered(starting))
	sample.WarmedBy = leastWarmed
	return strings.Join(slices.Compact(starts), "+"), sample
}
