package measure

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

const (
	clients = 2
	// smallPoolMiB has room for the clients' activations at the smallest limit, and for a few idle VMs.
	smallPoolMiB    = 512
	smallestLimitMB = 128
	backgroundPause = 100 * time.Millisecond
)

// A load is no-ops on one platform.
type load struct {
	*systems.OpenWhisk
	noop workloads.Workload
}

func (b *Bench) withLoad(ctx context.Context, subject string, poolMiB int, use func(context.Context, load) error) {
	b.withAPI(ctx, subject, poolMiB, func(o *systems.OpenWhisk) error {
		err := use(ctx, load{o, workloads.PythonNoop()})
		if !errors.Is(err, api.ErrThrottled) {
			return err
		}
		b.Run.Skipped = append(b.Run.Skipped, results.Remark{What: subject, Why: api.ErrThrottled.Error() + ": raise invocationsPerMinute"})
		return nil
	})
}

func (l load) create(ctx context.Context, name string, annotations map[string]any) (string, error) {
	action := systems.ActionOf(l.noop, name, annotations)
	action.MemoryMB = smallestLimitMB
	return action.Name, l.Client.Create(ctx, action)
}

func (l load) ask(ctx context.Context, action string) (start string, s results.Sample, err error) {
	answer, _, err := l.Ask(ctx, action, l.noop)
	if err == nil {
		s, err = sample(l.noop, answer)
	}
	return answer.Start, s, err
}

func (b *Bench) throughput(ctx context.Context) { b.withLoad(ctx, Throughput, smallPoolMiB, b.growSet) }

func (b *Bench) growSet(ctx context.Context, l load) error {
	var set []string
	for _, size := range b.Plan.ActionSets {
		b.say("throughput, actions: %d", size)
		for len(set) < size {
			name, err := l.create(ctx, fmt.Sprint(len(set)), nil)
			if err != nil {
				return err
			}
			set = append(set, name)
		}
		if err := b.saturate(ctx, l, set, true); err != nil {
			return err
		}
	}
	if l.EndVMs == nil {
		return nil
	}
	b.say("throughput with no reuse")
	name, err := l.create(ctx, "fresh", map[string]any{"fireworks-reuse": false})
	if err != nil {
		return err
	}
	return b.saturate(ctx, l, []string{name}, false)
}

// saturate calls each action once untimed, and then keeps the clients busy.
func (b *Bench) saturate(ctx context.Context, l load, set []string, reuse bool) error {
	if err := l.Ready(ctx, set...); err != nil {
		return err
	}
	if err := together(len(set), clients, func(n int) error { _, _, err := l.ask(ctx, set[n]); return err }); err != nil {
		return err
	}
	syscall.Sync()
	measured := results.Throughput{System: l.Name, Actions: len(set), Reuse: reuse, Clients: clients, Starts: map[string]int{}}
	var mu sync.Mutex
	count, began := 0, time.Now()
	if err := together(clients, clients, func(client int) error {
		for choices := rand.New(rand.NewPCG(1, uint64(client))); time.Since(began) < b.Plan.LoadTime; {
			start, _, err := l.ask(ctx, set[choices.IntN(len(set))])
			if err != nil {
				return err
			}
			mu.Lock()
			measured.Starts[start]++
			count++
			mu.Unlock()
		}
		return nil
	}); err != nil {
		return err
	}
	measured.PerSecond = float64(count) / time.Since(began).Seconds()
	b.Run.Throughput = append(b.Run.Throughput, measured)
	return nil
}

func (b *Bench) bursts(ctx context.Context) { b.withLoad(ctx, Bursts, 0, b.burstOverBackground) }

func (b *Bench) burstOverBackground(ctx context.Context, l load) error {
	steady, err := l.create(ctx, "steady", nil)
	if err == nil {
		err = l.Ready(ctx, steady)
	}
	if err == nil {
		_, _, err = l.ask(ctx, steady)
	}
	note := func(series, action string) error {
		start, s, err := l.ask(ctx, action)
		if err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			results.Add(&b.Run.Bursts, series, l.Name, start, s)
		}
		return err
	}
	// behind keeps calling the steady action until work returns.
	behind := func(series string, work func() error) error {
		var over atomic.Bool
		ended := make(chan error)
		go func() { err := work(); over.Store(true); ended <- err }()
		var err error
		for err == nil && !over.Load() {
			err = note(series, steady)
			time.Sleep(backgroundPause)
		}
		return errors.Join(err, <-ended)
	}
	for n := 0; n < b.Plan.Bursts && err == nil; n++ {
		b.say("burst %d of %d", n+1, b.Plan.Bursts)
		if err = behind("background alone", func() error { return systems.Wait(b.Plan.LoadTime / 2)(ctx) }); err != nil {
			break
		}
		var name string
		if name, err = l.create(ctx, fmt.Sprint("burst-", n), nil); err != nil {
			break
		}
		if err = behind("background in a burst", func() error {
			return together(b.Plan.BurstSize, b.Plan.BurstSize, func(int) error { return note(fmt.Sprint("burst of ", b.Plan.BurstSize), name) })
		}); err == nil {
			err = l.Ready(ctx, name)
		}
	}
	return err
}
