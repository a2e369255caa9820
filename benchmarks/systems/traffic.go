package systems

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"fireworks/benchmarks/workloads"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

// WarmupAnnotation with the value Traffic has real calls warm an action's snapshot.
const WarmupAnnotation = "fireworks-warmup"

// Unwarmed is the start of a VM that should have come from a warmed snapshot, and did not.
const Unwarmed = "unwarmed"

// warmTime allows for 1,024 calls of each action of an application, a few actions at a time.
const warmTime = 45 * time.Minute

// warm repeats call until each of the requests would get a clone of a warmed snapshot. It leaves no VM.
func warm(ctx context.Context, via *invoker.Invoker, dataDir string, requests []invoker.Request, call func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, warmTime, fmt.Errorf("traffic left no warmed snapshot in %v", warmTime))
	defer cancel()
	allWarmed := func() bool {
		return !slices.ContainsFunc(requests, func(r invoker.Request) bool { return !via.IsWarmed(r) })
	}
	var err error
	for err == nil {
		if allWarmed() {
			// A clean snapshot that is being made again takes its warmed one with it.
			for _, request := range requests {
				err = errors.Join(err, via.Prepare(ctx, request))
			}
			if allWarmed() {
				break
			}
		}
		stored := snapshotter.List(dataDir)
		if haveWarmedSnapshots(stored, requests) {
			// The invoker is comparing one of them with its clean snapshot, and only calls in new VMs bring that to an end.
			err = errors.Join(err, via.EndVMs())
		}
		err = errors.Join(err, whyNotWarmed(stored, requests), call(), via.Settle(), context.Cause(ctx))
	}
	return errors.Join(err, via.EndVMs())
}

func haveWarmedSnapshots(stored []snapshotter.Entry, requests []invoker.Request) bool {
	return !slices.ContainsFunc(requests, func(r invoker.Request) bool {
		return !slices.ContainsFunc(stored, func(e snapshotter.Entry) bool { return e.Action == r.Action.FullName() && e.Traffic != nil })
	})
}

func whyNotWarmed(stored []snapshotter.Entry, requests []invoker.Request) error {
	for _, entry := range stored {
		if entry.Declined != "" && slices.ContainsFunc(requests, func(r invoker.Request) bool { return r.Action.FullName() == entry.Action }) {
			return fmt.Errorf("traffic does not warm %s: %s", entry.Action, entry.Declined)
		}
	}
	return nil
}

// afterTraffic times the clones on Direct, which starts no trainee beside them.
func (p *Product) afterTraffic(ctx context.Context, w workloads.Workload) (Trial, error) {
	request := annotated(requestFor(w, w.Name+"."+Traffic), WarmupAnnotation, Traffic)
	if err := p.Trainer.Prepare(ctx, request); err != nil {
		return nil, err
	}
	err := warm(ctx, p.Trainer, p.DataDir, []invoker.Request{request}, func() error {
		answer, err := ask(ctx, p.Trainer, request)
		if err == nil {
			_, err = w.Judge(answer.Result)
		}
		return err
	})
	return func(ctx context.Context, repeats int) ([]Answer, func() error, error) {
		p.merge(request)
		answers, err := askSettled(ctx, p.Direct, request, repeats)
		// The invoker may go back to the clean snapshot.
		if err == nil && answers[0].WarmedBy == 0 {
			answers = answers[:1]
			answers[0].Start = Unwarmed
		}
		return answers, p.Direct.EndVMs, err
	}, err
}
