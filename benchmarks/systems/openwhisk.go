package systems

import (
	"context"
	"errors"
	"sync"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/workloads"
)

const throttlePause = 5 * time.Second

// A Setup says how our own platform differs from its defaults.
type Setup struct {
	// PoolMiB, unless it is 0, is the size of a pool that has no standbys and an empty store.
	PoolMiB   int
	NoStandby bool
}

// An OpenWhisk is a whole platform behind its REST API: ours in this process, or anybody's.
type OpenWhisk struct {
	Name   string
	Client *api.Client
	// Ready returns when the platform has done what it does at deploy time for those actions.
	Ready func(ctx context.Context, actions ...string) error
	// EndVMs makes the next activations start anew. It is nil where the API is all that we have.
	EndVMs func() error
	// Warm repeats call until those actions have snapshots that traffic has warmed. It is nil where EndVMs is.
	Warm func(ctx context.Context, call func() error, actions ...string) error

	deploying sync.Mutex
}

// ActionOf is a workload as the API takes it.
func ActionOf(w workloads.Workload, name string, annotations map[string]any) api.Action {
	return api.Action{Name: "bench-" + w.Name + "-" + name, Kind: w.Kind, Code: w.Files.Code(), Annotations: annotations}
}

// Ask times one blocking call as its client sees it.
func (o *OpenWhisk) Ask(ctx context.Context, action string, w workloads.Workload) (answer Answer, ours bool, err error) {
	began := time.Now()
	record, err := o.Client.Invoke(ctx, action, w.Params)
	total := time.Since(began)
	report, ours := record.Report()
	return answerOf(report, total, record.Response.Result), ours, err
}

// askPatiently waits out a namespace's limit, which is for each minute, with the clock stopped.
func (o *OpenWhisk) askPatiently(ctx context.Context, action string, w workloads.Workload) (answer Answer, ours bool, err error) {
	for range 15 {
		if answer, ours, err = o.Ask(ctx, action, w); !errors.Is(err, api.ErrThrottled) || Wait(throttlePause)(ctx) != nil {
			break
		}
	}
	return answer, ours, err
}

// Systems returns two under one name, whose answers the records tell apart: actions in use, and new ones. The actions
// stay until the client is cleared.
func (o *OpenWhisk) Systems() []System {
	return []System{{Name: o.Name, Prepare: o.inUse}, {Name: o.Name, Slow: true, Prepare: o.justCreated}}
}

// deploy has an action called once, so that the platform can learn from that.
func (o *OpenWhisk) deploy(ctx context.Context, w workloads.Workload, action api.Action) (ours bool, err error) {
	o.deploying.Lock()
	err = o.Client.Create(ctx, action)
	o.deploying.Unlock()
	if err != nil {
		return false, err
	}
	if err := o.Ready(ctx, action.Name); err != nil {
		return false, err
	}
	if _, ours, err = o.askPatiently(ctx, action.Name, w); err != nil {
		return false, err
	}
	return ours, o.Ready(ctx, action.Name)
}

// inUse calls an action that has run before. Only our invoker can be asked for a new VM as well.
func (o *OpenWhisk) inUse(ctx context.Context, w workloads.Workload) (Trial, error) {
	kept := ActionOf(w, "kept", nil)
	ours, err := o.deploy(ctx, w, kept)
	first := kept
	if err == nil && ours && o.EndVMs == nil {
		first = ActionOf(w, "fresh", map[string]any{"fireworks-reuse": false})
		_, err = o.deploy(ctx, w, first)
	}
	return func(ctx context.Context, repeats int) ([]Answer, func() error, error) {
		if err := o.endVMs(); err != nil {
			return nil, nothingToEnd, err
		}
		answers, err := repeat(repeats, func(isFirst bool) (Answer, error) {
			name := kept.Name
			if isFirst {
				name = first.Name
			}
			answer, _, err := o.askPatiently(ctx, name, w)
			return answer, err
		})
		return answers, func() error {
			if o.EndVMs == nil {
				return nil
			}
			// These calls may have shown a new hot function, and its snapshot must not be made in another's time.
			return errors.Join(o.EndVMs(), o.Ready(ctx, kept.Name))
		}, err
	}, err
}

// justCreated calls an action at once after its creation.
func (o *OpenWhisk) justCreated(_ context.Context, w workloads.Workload) (Trial, error) {
	action := ActionOf(w, "new", nil)
	return func(ctx context.Context, _ int) ([]Answer, func() error, error) {
		client := o.Client.Fork()
		end := func() error { return errors.Join(client.Clear(), o.endVMs()) }
		if err := client.Create(ctx, action); err != nil {
			return nil, end, err
		}
		answer, _, err := o.askPatiently(ctx, action.Name, w)
		return []Answer{answer}, end, err
	}, nil
}

func (o *OpenWhisk) endVMs() error {
	if o.EndVMs == nil {
		return nil
	}
	return o.EndVMs()
}

// Wait is Ready for a platform that cannot be asked.
func Wait(pause time.Duration) func(context.Context, ...string) error {
	return func(ctx context.Context, _ ...string) error {
		select {
		case <-time.After(pause):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
