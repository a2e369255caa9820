package systems

import (
	"context"
	"errors"
	"fmt"

	"fireworks/benchmarks/workloads"
	"fireworks/invoker"
)

// A Crowd is many actions with one workload's code, each with a snapshot of its own.
type Crowd struct {
	*invoker.Invoker
	workload   workloads.Workload
	closeStore func() error
}

// NewCrowd has an invoker and an empty store to itself. Its VMs are frozen as soon as they have answered.
func (p *Product) NewCrowd(w workloads.Workload) (*Crowd, error) {
	config, err := p.WithNewStore()
	if err != nil {
		return nil, err
	}
	config.Pool.Grace = 0
	return &Crowd{invoker.New(config), w, config.Snapshots.Close}, nil
}

// OnDemandCrowd shares the product's store, and has no hypervisor running but those of its VMs.
func (p *Product) OnDemandCrowd(w workloads.Workload) *Crowd {
	config := p.Config
	config.Pool.Spares = 0
	return &Crowd{invoker.New(config), w, nothingToEnd}
}

func (c *Crowd) request(action int) invoker.Request {
	return requestFor(c.workload, fmt.Sprint(c.workload.Name, ".", action))
}

// Prepare makes the snapshot of the action with that number.
func (c *Crowd) Prepare(ctx context.Context, action int) error {
	return c.Invoker.Prepare(ctx, c.request(action))
}

// Ask calls it.
func (c *Crowd) Ask(ctx context.Context, action int, reuse bool) (Answer, error) {
	return ask(ctx, c.Invoker, annotated(c.request(action), "fireworks-reuse", reuse))
}

// Close ends its VMs.
func (c *Crowd) Close() error { return errors.Join(c.Invoker.Close(), c.closeStore()) }
