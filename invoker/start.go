package invoker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"syscall"
	"time"

	"fireworks/internal/patience"
	"fireworks/internal/wire/rpc"
	"fireworks/invoker/pool"
	"fireworks/microvm"
	passer "fireworks/param-passer"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

// fromPool wakes a VM that was started for someone else.
func (i *Invoker) fromPool(ctx context.Context, j *job, l *lease, o *outcome) (none passer.Delivery, err error) {
	via := i.config.Passer
	if o.report.Start = Standby; l.Source == pool.HotVM {
		o.report.Start, via = Hot, passer.Direct{}
	}
	// A standby may still be starting, and an action's snapshot can be made to stall.
	waiting, cancel := ctx, func() {}
	if l.Source == pool.StandbyVM {
		l.Machine.hurry()
		waiting, cancel = patience.Within(ctx, j.timeLeft(), pool.ErrEvicted)
	}
	defer cancel()
	if err = l.Run(waiting); err == nil {
		err = i.checkFiles(l.Machine)
	} else if !errors.Is(err, pool.ErrEvicted) {
		return none, err
	}
	if err != nil {
		return none, errors.Join(errStartAgain, err)
	}
	if o.report.Start == Standby && l.Machine.snapshot.Unstarted {
		return i.load(ctx, j, l.Machine, o, j.spec.StartRequest())
	}
	return j.pass(via, l.Machine)
}

// fromSnapshot restores the action's snapshot. Without one it starts cold, and does not wait for one.
func (i *Invoker) fromSnapshot(ctx context.Context, j *job, l *lease, o *outcome) (passer.Delivery, error) {
	v := l.Machine
	if v.reason = j.whyCold; v.reason != "" {
		return i.fromBase(ctx, j, l, o)
	}
	if i.findSnapshot(j.spec, v); v.snapshot != nil {
		return i.restore(ctx, j, l, o)
	}
	o.lacksSnapshot = true
	return i.fromBase(ctx, j, l, o)
}

// findSnapshot leases the action's snapshot for a VM. Without one it gives a reason, unless the snapshot is only missing. So
// it does for one that could not be taken as late as was wanted.
func (i *Invoker) findSnapshot(spec *snapshotter.Spec, v *vm) {
	found := i.config.Snapshots.Find(spec)
	if found == nil {
		return
	}
	if v.reason = cmp.Or(found.Declined, i.deaths.whySetAside(found.Dir, time.Now())); v.reason != "" {
		found.Release()
		return
	}
	if v.snapshot, v.reason = found, found.WhyUnstarted; spec.Traffic {
		i.preferWarmed(v)
	}
}

// restore has the parameters travel while the snapshot is restored.
func (i *Invoker) restore(ctx context.Context, j *job, l *lease, o *outcome) (delivery passer.Delivery, err error) {
	v := l.Machine
	o.report.Start = Restore
	if err := i.takeSpare(ctx, j, v); err != nil {
		return delivery, err
	}
	// They hold the deadline, which counts from the end of /init.
	if !v.snapshot.Unstarted {
		if delivery, err = j.pass(i.config.Passer, v); err != nil {
			return delivery, err
		}
	}
	if err := i.startGuest(ctx, j, v, j.spec.Bounds()); err != nil {
		return delivery, err
	}
	if o.report.Merged = v.snapshot.WasMerged; v.snapshot.Unstarted {
		return i.loadInNew(ctx, j, l, o, j.spec.StartRequest())
	}
	l.Started(v.origin())
	return delivery, nil
}

// fromBase loads the code into a clone of the base snapshot.
func (i *Invoker) fromBase(ctx context.Context, j *job, l *lease, o *outcome) (none passer.Delivery, err error) {
	v, asked := l.Machine, time.Now()
	if v.snapshot, err = i.config.Snapshots.Base(ctx, j.spec); err != nil {
		return none, err
	}
	j.deadline = j.deadline.Add(time.Since(asked))
	o.report.Start = Cold
	if err := i.takeSpare(ctx, j, v); err != nil {
		return none, err
	}
	// Loading is slow, so of a burst for a new action only the first VM competes with other actions for the processors.
	// The others keep most of their time limit to load in at full speed.
	if v.reason == "" && l.InDemand {
		v.SetYielding(true)
		stop := sync.OnceFunc(func() { v.SetYielding(false) })
		defer stop()
		defer time.AfterFunc(j.spec.Timeout()/4, stop).Stop()
	}
	if err := i.startGuest(ctx, j, v, j.spec.Bounds()); err != nil {
		return none, err
	}
	return i.loadInNew(ctx, j, l, o, j.spec.LoadRequest())
}

func (i *Invoker) fromBoot(ctx context.Context, j *job, l *lease, o *outcome) (none passer.Delivery, err error) {
	v := l.Machine
	o.report.Start, j.deadline = Boot, j.deadline.Add(i.config.Sandboxes.BootTimeout)
	guest, err := i.config.Snapshots.BootGuest(ctx, j.spec)
	if err != nil {
		return none, err
	}
	if v.guestSandbox, err = i.newSandbox(ctx, guest); err != nil {
		return none, err
	}
	if err := v.Start(ctx, guest, j.spec.Bounds()); err != nil {
		return none, err
	}
	return i.loadInNew(ctx, j, l, o, j.spec.LoadRequest())
}

// takeSpare makes a sandbox for a guest with several processors, since spares are made for one.
func (i *Invoker) takeSpare(ctx context.Context, j *job, v *vm) (err error) {
	if j.distrustsSpares || j.spec.CPUs > 1 {
		v.guestSandbox, err = i.newSandbox(ctx, microvm.AnyClone{CPUs: j.spec.CPUs})
	} else {
		v.guestSandbox, err = i.spares.Take(ctx)
	}
	if err != nil {
		return errors.Join(errStartAgain, err)
	}
	return nil
}

// startGuest restores the VM's snapshot. Since any can be made again, it gives up one that is damaged or that fails twice:
// once can be the hypervisor's fault.
func (i *Invoker) startGuest(ctx context.Context, j *job, v *vm, bounds sandbox.Bounds) error {
	guest, err := v.snapshot.Guest(ctx)
	if err == nil {
		// An action's snapshot can be made to stall, and a base cannot.
		starting, cancel := ctx, func() {}
		if v.isClone() {
			starting, cancel = patience.Within(ctx, j.timeLeft(), context.DeadlineExceeded)
		}
		began := time.Now()
		err = v.Start(starting, guest, bounds)
		v.restoreTook = time.Since(began)
		cancel()
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, sandbox.ErrStopped):
		j.distrustsSpares = true
		i.config.Log.Warn("a spare did not start", "action", j.spec.Action, "error", err)
	case errors.Is(err, syscall.ENOSPC):
		j.whyCold = "the disk is too full to restore its snapshot"
		i.config.Log.Error("the disk is too full to restore a snapshot", "action", j.spec.Action, "error", err)
	case errors.Is(err, snapshotter.ErrDamaged) || errors.Is(err, sandbox.ErrNotRestored) && j.failedSnapshot == v.snapshot.Dir:
		i.config.Snapshots.Discard(v.snapshot.Dir, err)
	default:
		j.failedSnapshot = v.snapshot.Dir
		i.config.Log.Warn("a restore failed", "action", j.spec.Action, "error", err)
	}
	return errors.Join(errStartAgain, err)
}

// load starts the action in a guest that does not run it yet.
func (i *Invoker) load(ctx context.Context, j *job, v *vm, o *outcome, request rpc.Load) (passer.Delivery, error) {
	o.report.VM, o.report.Reason, o.began = v.ID(), v.reason, time.Now()
	o.at.loading = o.began
	if request.Server != nil {
		request.Env = j.withActivation(maps.Clone(request.Env))
	}
	reply, err := j.call(ctx, v, request, j.spec.LoadTimeout())
	if !o.loaded(reply, err) {
		return passer.Delivery{}, cmp.Or(i.platformError(j, err), errNotLoaded)
	}
	return j.pass(i.config.Passer, v)
}

func (i *Invoker) loadInNew(ctx context.Context, j *job, l *lease, o *outcome, request rpc.Load) (passer.Delivery, error) {
	delivery, err := i.load(ctx, j, l.Machine, o, request)
	if err == nil {
		l.Started(l.Machine.origin())
	}
	return delivery, err
}

func (j *job) pass(via Passer, v *vm) (passer.Delivery, error) {
	payload, err := j.payload()
	if err != nil {
		return passer.Delivery{}, fmt.Errorf("encode the parameters: %w", err)
	}
	return via.Pass(v.Slot(), v.ID(), payload)
}
