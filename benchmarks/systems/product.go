package systems

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"fireworks/benchmarks/workloads"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/microvm"
	"fireworks/snapshotter"
)

// Product is the systems that go through our invoker, in this process.
type Product struct {
	// The invokers share their snapshots, and make none in the background. Only Standby keeps standbys, and Kcat keeps
	// no spares either. Kafka and Kcat may be nil.
	Direct, Standby, Kafka, Kcat *invoker.Invoker
	// Trainer does make snapshots in the background, and is never timed.
	Trainer *invoker.Invoker
	// Config is Direct's. WithNewStore returns it with an empty store of the usual size, which the caller closes.
	Config       invoker.Config
	WithNewStore func() (invoker.Config, error)
	WhyNoKafka   error
	DataDir      string

	learned memo[invoker.Request]
}

// Systems returns the last three steps of the factor analysis, and the product under other conditions.
func (p *Product) Systems() []System {
	through := func(name string, via *invoker.Invoker, reuses bool) System {
		if via == nil {
			return Missing(name, p.WhyNoKafka)
		}
		return System{Name: name, Prepare: func(ctx context.Context, w workloads.Workload) (Trial, error) {
			request, err := p.learn(ctx, w)
			return p.mergedTrial(via, request, reuses), err
		}}
	}
	without := func(name, annotation string) System {
		return System{Name: name, Prepare: func(ctx context.Context, w workloads.Workload) (Trial, error) {
			request := annotated(requestFor(w, w.Name+"."+name), annotation, false)
			return p.mergedTrial(p.Direct, request, false), p.Direct.Prepare(ctx, request)
		}}
	}
	return []System{
		without(RuntimeSnapshot, "fireworks-snapshot"),
		without(CodeLoaded, "fireworks-jit"),
		through(Fireworks, p.Direct, true),
		{Name: Fireworks, Standby: true, Prepare: p.standby},
		{Name: Evicted, Prepare: p.disturbed(p.evict)},
		{Name: Unmerged, Slow: true, Prepare: p.disturbed(p.unmerge)},
		through(Kafka, p.Kafka, false),
		through(Published, p.Kcat, false),
		{Name: Traffic, Alone: true, Prepare: p.afterTraffic},
	}
}

func requestFor(w workloads.Workload, name string) invoker.Request {
	limits := whisk.DefaultLimits
	limits.TimeoutMs = 300_000
	return invoker.Request{Namespace: "bench", Subject: "bench", Params: w.Params, Action: &whisk.Action{
		Path: "bench", Name: name, Version: "0.0.1", Kind: w.Kind, Main: w.Main, Code: w.Files.Code(), Limits: limits,
		Annotations: whisk.KeyValues{}.With("provide-api-key", false),
	}}
}

func annotated(request invoker.Request, key string, value any) invoker.Request {
	action := *request.Action
	action.Annotations = action.Annotations.With(key, value)
	request.Action = &action
	return request
}

// learn takes an action to the snapshot that it keeps: it calls each new one once, until a call shows nothing new.
func (p *Product) learn(ctx context.Context, w workloads.Workload) (invoker.Request, error) {
	return p.learned.get(w.Name, func() (invoker.Request, error) {
		request := requestFor(w, w.Name)
		if w.Warmup != nil {
			request = annotated(request, WarmupAnnotation, w.Warmup)
		}
		const mostRemakes = 8
		for called, n := int64(-1), 0; ; n++ {
			if err := p.Direct.Prepare(ctx, request); err != nil {
				return request, err
			}
			newest, _ := p.newest(request)
			if newest.Generation == called || n == mostRemakes {
				return request, nil
			}
			called = newest.Generation
			if _, err := ask(ctx, p.Direct, annotated(request, "fireworks-reuse", false)); err != nil {
				return request, err
			}
		}
	})
}

func (p *Product) newest(request invoker.Request) (snapshotter.Entry, error) {
	own := slices.DeleteFunc(snapshotter.List(p.DataDir), func(e snapshotter.Entry) bool { return e.Action != request.Action.FullName() })
	if len(own) == 0 {
		return snapshotter.Entry{}, errors.New("it has no snapshot")
	}
	return slices.MaxFunc(own, func(a, b snapshotter.Entry) int { return cmp.Compare(a.Generation, b.Generation) }), nil
}

func ask(ctx context.Context, via *invoker.Invoker, request invoker.Request) (Answer, error) {
	request.ActivationID, request.TransactionID, request.Received = whisk.NewID(), whisk.NewID(), time.Now()
	activation := via.Invoke(ctx, request)
	total := time.Since(request.Received)
	if activation.Response.Status != whisk.Success {
		return Answer{}, fmt.Errorf("%s: %.400s", activation.Response.Status, activation.Response.Result)
	}
	report, err := invoker.ReportOf(activation)
	return answerOf(report, total, activation.Response.Result), err
}

func answerOf(report invoker.Report, total time.Duration, result json.RawMessage) Answer {
	return Answer{startOf(report), total, report.StartMs, result, report.WarmedBy}
}

// askSettled sends each request when the invoker has nothing else to do.
func askSettled(ctx context.Context, via *invoker.Invoker, request invoker.Request, repeats int) ([]Answer, error) {
	return repeat(repeats, func(bool) (Answer, error) {
		if err := via.Settle(); err != nil {
			return Answer{}, err
		}
		return ask(ctx, via, request)
	})
}

// startOf keeps a restore that had to merge its snapshot apart from the others.
func startOf(report invoker.Report) string {
	if report.Merged {
		return "merge"
	}
	return string(report.Start)
}

// trial ends by removing the invoker's VMs and replacing its spares, so that neither falls into another system's time.
func trial(via *invoker.Invoker, request invoker.Request, reuses bool) Trial {
	return func(ctx context.Context, repeats int) ([]Answer, func() error, error) {
		if !reuses {
			repeats = 0
		}
		answers, err := askSettled(ctx, via, annotated(request, "fireworks-reuse", repeats > 0), repeats)
		return answers, via.EndVMs, err
	}
}

// merge gives an action the merged file that it has when it is restored often. Otherwise the pace of the rounds would decide
// which of its restores are patched.
func (p *Product) merge(request invoker.Request) {
	if entry, err := p.newest(request); err == nil && entry.Declined == "" {
		p.Config.Snapshots.Merge(entry)
	}
}

// mergedTrial is a trial of an action that is restored often.
func (p *Product) mergedTrial(via *invoker.Invoker, request invoker.Request, reuses bool) Trial {
	return func(ctx context.Context, repeats int) ([]Answer, func() error, error) {
		p.merge(request)
		return trial(via, request, reuses)(ctx, repeats)
	}
}

// Snapshot returns the one that the workload has after learning, and sees to it that it has a merged file.
func (p *Product) Snapshot(ctx context.Context, w workloads.Workload) (snapshotter.Entry, error) {
	request, err := p.learn(ctx, w)
	if err != nil {
		return snapshotter.Entry{}, err
	}
	p.merge(request)
	return p.newest(request)
}

// standby makes a request that is not timed, which leaves a standby behind.
func (p *Product) standby(ctx context.Context, w workloads.Workload) (Trial, error) {
	request, err := p.learn(ctx, w)
	restore := p.mergedTrial(p.Standby, request, false)
	return func(ctx context.Context, _ int) ([]Answer, func() error, error) {
		if _, end, err := restore(ctx, 0); err != nil {
			return nil, end, err
		}
		return restore(ctx, 0)
	}, err
}

// disturbed restores a snapshot that something has been done to. The systems that share it must then find it as it was.
func (p *Product) disturbed(disturb func(snapshotter.Entry) error) func(context.Context, workloads.Workload) (Trial, error) {
	return func(ctx context.Context, w workloads.Workload) (Trial, error) {
		request, err := p.learn(ctx, w)
		restore := trial(p.Direct, request, false)
		return func(ctx context.Context, _ int) ([]Answer, func() error, error) {
			entry, err := p.Snapshot(ctx, w)
			if err == nil {
				err = disturb(entry)
			}
			if err != nil {
				return nil, nothingToEnd, err
			}
			answers, end, err := restore(ctx, 0)
			return answers, func() error {
				ended := end()
				p.merge(request)
				return errors.Join(ended, recache(p.mappedFile(entry)), recache(filepath.Join(entry.Dir, "base")))
			}, err
		}, err
	}
}

// evict puts a snapshot out of the page cache. The runtime's image stays, as other actions would keep it there.
func (p *Product) evict(entry snapshotter.Entry) error {
	return errors.Join(evict(p.mappedFile(entry)), evict(filepath.Join(entry.Dir, "difference")), evict(filepath.Join(entry.Dir, microvm.StateFile)))
}

// mappedFile is the memory that the snapshot's next clone maps.
func (p *Product) mappedFile(entry snapshotter.Entry) string {
	merged, _ := p.Config.Snapshots.MergedFile(entry)
	return cmp.Or(merged, filepath.Join(entry.Dir, "base"))
}

func (p *Product) unmerge(entry snapshotter.Entry) error {
	p.Config.Snapshots.Unmerge(entry)
	return nil
}
