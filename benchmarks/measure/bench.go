// Package measure owns the benchmark's experiments: what is run, in which order and how often.
package measure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// A Bench takes a plan's measures on one machine.
type Bench struct {
	Plan Plan
	Run  *results.Run

	Workloads    []workloads.Workload
	Applications []workloads.Application
	// Systems are all but the one behind the API.
	Systems []systems.System
	// Product is nil when the API is all that we have.
	Product *systems.Product
	// OpenAPI gives each measure a platform with no actions of ours. The setup counts only if it is ours too.
	OpenAPI  func(systems.Setup) (o *systems.OpenWhisk, closeAPI func() error, err error)
	Progress io.Writer

	began time.Time
	mu    sync.Mutex
}

// Measure fills Run. What fails is noted there and does not stop the rest.
func (b *Bench) Measure(ctx context.Context) error {
	b.began = time.Now()
	for _, stage := range []struct {
		name string
		run  func(context.Context)
	}{
		{Latency, b.latency}, {Paging, b.paging}, {Disk, b.disk}, {Memory, b.memory},
		{Applications, b.applications}, {Sequence, b.sequence}, {Throughput, b.throughput}, {Bursts, b.bursts}, {Scale, b.scale},
	} {
		if b.Plan.HasMeasure(stage.name) && ctx.Err() == nil {
			stage.run(ctx)
		}
	}
	return context.Cause(ctx)
}

func (b *Bench) say(format string, args ...any) {
	elapsed := int(time.Since(b.began).Seconds())
	fmt.Fprintf(b.Progress, "%3d:%02d  %s\n", elapsed/60, elapsed%60, fmt.Sprintf(format, args...))
}

// went reports whether there was no error. It notes any other under subject, or under system if that cannot run here.
func (b *Bench) went(ctx context.Context, subject, system string, err error) bool {
	if err == nil || ctx.Err() != nil {
		return err == nil
	}
	if _, unavailable := errors.AsType[systems.Unavailable](err); unavailable {
		b.skip(system, err)
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Run.Failed = append(b.Run.Failed, results.Remark{What: subject + " on " + system, Why: err.Error()})
	b.say("FAILED: %s on %s: %v", subject, system, err)
	return false
}

// skip keeps the first reason for each thing.
func (b *Bench) skip(what string, why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.Run.Skipped, func(r results.Remark) bool { return r.What == what }) {
		b.Run.Skipped = append(b.Run.Skipped, results.Remark{What: what, Why: why.Error()})
	}
}

// withAPI runs a measure that needs a whole OpenWhisk, and deletes what it has made there.
func (b *Bench) withAPI(ctx context.Context, subject string, poolMiB int, use func(*systems.OpenWhisk) error) {
	if b.Plan.HasSystem(systems.API) {
		b.went(ctx, subject, systems.API, b.useAPI(ctx, systems.Setup{PoolMiB: poolMiB}, use))
	}
}

func (b *Bench) useAPI(ctx context.Context, setup systems.Setup, use func(*systems.OpenWhisk) error) error {
	o, closeAPI, err := b.OpenAPI(setup)
	if err == nil {
		err = use(o)
		left := o.Client.Clear()
		if left != nil && ctx.Err() != nil {
			b.say("could not delete all that the benchmark made: %v", left)
		}
		err = errors.Join(err, left, closeAPI())
	}
	return err
}

// together runs do for each number below count, at most limit at a time.
func together(count, limit int, do func(n int) error) error {
	var working sync.WaitGroup
	errs, places := make([]error, count), make(chan struct{}, limit)
	for n := range count {
		places <- struct{}{}
		working.Go(func() { errs[n] = do(n); <-places })
	}
	working.Wait()
	return errors.Join(errs...)
}

// sample judges an answer, so that no wrong one is ever timed.
func sample(w workloads.Workload, answer systems.Answer) (results.Sample, error) {
	executionMs, err := w.Judge(answer.Result)
	s := results.NewSample(answer.Total, answer.StartupMs, executionMs)
	s.WarmedBy = answer.WarmedBy
	return s, err
}
