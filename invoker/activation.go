package invoker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"fireworks/internal/patience"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/invoker/pool"
	"fireworks/oci"
	passer "fireworks/param-passer"
	"fireworks/runtimes"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

const (
	// replyMargin is how long after an action's time limit the host still waits. The agent keeps the limit itself, so this
	// only has to cover waking the guest and carrying the parameters and logs.
	replyMargin = 20 * time.Second
	// However many VMs of the pool turn out unfit, an activation gets to start its own after triesInThePool.
	tries, triesInThePool = 5, 2
)

type lease = pool.Lease[*vm]

// A starter gets a leased VM ready for the activation, and the parameters on their way to it.
type starter func(context.Context, *job, *lease, *outcome) (passer.Delivery, error)

var (
	// errNotLoaded is the action's own failure to load, which the outcome has.
	errNotLoaded = errors.New("the action did not load")
	errSuspended = errors.New("the invoker was suspended")
)

func (i *Invoker) invoke(ctx context.Context, request Request, startNew starter) *whisk.Activation {
	o := &outcome{}
	if j, err := i.newJob(request); err != nil {
		o.response = whisk.Failure(whisk.DeveloperError, err.Error())
	} else {
		o = i.keepTrying(ctx, j, startNew)
	}
	i.metrics.count(o)
	activation := record(request, o)
	i.remember(o, activation)
	return activation
}

func (i *Invoker) keepTrying(ctx context.Context, j *job, startNew starter) (o *outcome) {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	j.suspended, j.ongoing = patience.Suspended(watching), i.underWay.begin(j)
	defer j.ongoing.end()
	err := errStartAgain
	for try := 0; try < tries && errors.Is(err, errStartAgain); try++ {
		j.wantsNewVM = try >= triesInThePool
		o = &outcome{job: j, logs: j.earlierLogs}
		if err = i.findImage(ctx, j, i.pullPatience(j)); err == nil {
			err = i.attempt(ctx, j, o, startNew)
		}
		o.tracePhases(ctx)
	}
	if failure, ok := errors.AsType[*oci.PullError](err); ok && ctx.Err() == nil {
		o.response = whisk.Failure(whisk.DeveloperError, failure.Error())
	} else if errors.Is(err, sandbox.ErrNotBooted) && errors.Is(err, sandbox.ErrLost) && j.spec.Kind.UsersOwn {
		// A controller takes an invoker out of service for a few errors of the platform, and the image is a tenant's.
		o.response = whisk.Failure(whisk.DeveloperError, fmt.Sprintf("No VM boots on container image '%s'. The invoker's log has more.", j.spec.Kind.Image))
		i.config.Log.Warn("a guest did not boot on an action's image", "action", j.spec.Action, "error", err)
	} else if refused, ok := errors.AsType[pool.Refusal](err); ok {
		status := whisk.InternalError
		// Taking this invoker out would only overload the others.
		if i.config.HasController {
			status = whisk.DeveloperError
		}
		o.response = whisk.Failure(status, fmt.Sprintf("The action was not run: %v.", refused))
		i.config.Log.Error("refused an activation", "action", j.spec.Action, "activation", j.ActivationID, "error", err)
	} else if err != nil {
		o.response, o.timedOut = whisk.Failure(whisk.InternalError, platformFailure(err)), false
		if ctx.Err() == nil {
			i.config.Log.Error("could not run an activation", "action", j.spec.Action, "activation", j.ActivationID, "error", err)
		}
	}
	return o
}

// attempt is the main path: reserve a VM, start or wake it, run the activation, and give the VM back. Its errors are the platform's.
func (i *Invoker) attempt(ctx context.Context, j *job, o *outcome, start starter) error {
	l, err := i.reserve(ctx, j, o)
	if err != nil {
		return err
	}
	if l.Source != pool.HotVM {
		if err := i.confirmImage(ctx, j); err != nil {
			return i.release(j, l, o, err)
		}
	}
	if l.Source != pool.NewVM {
		start = i.fromPool
	}
	i.restoreAhead(j)
	delivery, err := start(ctx, j, l, o)
	if err == nil {
		err = i.run(ctx, j, l.Machine, o, delivery)
	}
	return i.release(j, l, o, err)
}

func (i *Invoker) reserve(ctx context.Context, j *job, o *outcome) (*lease, error) {
	asked, claim := time.Now(), j.claim()
	if i.config.QueuesLikeController {
		claim.Patience = j.controllersPatience()
	}
	j.ongoing.awaits("memory")
	l, err := i.pool.Reserve(ctx, claim)
	if err == nil {
		j.ongoing.got(l.Machine)
		j.Placed()
	}
	o.at.asked, o.queued = asked, time.Since(asked)
	j.deadline = j.deadline.Add(o.queued)
	// A change that came before the lease has not seen its VM.
	if err == nil && !i.config.Snapshots.IsCurrent(j.spec) {
		l.Retire()
	}
	return l, err
}

func (i *Invoker) release(j *job, l *lease, o *outcome, err error) error {
	if errors.Is(err, errNotLoaded) {
		// An image's compiler has more time and memory for a snapshot, so the action may load only from one.
		if err = nil; j.spec.Image != nil {
			i.keepCurrent(j, l.Machine, o)
		}
	}
	// The action is not to blame for files that changed under it.
	if err == nil && o.response.Status == whisk.DeveloperError {
		err = i.checkFiles(l.Machine)
	}
	l.Release(err == nil && o.healthy())
	// Only now, so that they take no processor from the activation.
	if i.refillSpares(); err == nil && o.isFirstInClone() && (l.InDemand || !j.reuse) {
		i.addStandby(j)
	}
	if err == nil && j.spec.Traffic && !i.config.ProfileOnly {
		i.considerTraining(j)
	}
	return err
}

// checkFiles retires the VM, and its fellow clones, if the image or the memory that they read has been written to.
func (i *Invoker) checkFiles(v *vm) error {
	if v.snapshot == nil {
		return nil
	}
	err := v.snapshot.CheckFiles()
	if err != nil {
		i.pool.RetireClones(v.snapshot.Dir)
	}
	return err
}

func (i *Invoker) run(ctx context.Context, j *job, v *vm, o *outcome, delivery passer.Delivery) error {
	v.describe(&o.report)
	defer i.chains.runs(j, v)()
	sent := time.Now()
	o.at.sent = sent
	reply, err := j.call(ctx, v, rpc.Run{Params: delivery.Params, Timeout: j.spec.Timeout()}, j.spec.Timeout()+delivery.MayTake+replyMargin)
	if errors.Is(err, sandbox.ErrUnfit) {
		err = cmp.Or(delivery.Failure(ctx), err)
	}
	if errors.Is(err, errStartAgain) || err == nil && reply.Common().Fault == wire.FaultGone && o.report.Start == Hot {
		return errors.Join(errStartAgain, err)
	}
	if o.isFirstInClone() {
		o.logs = append(o.logs, v.snapshot.TakeLogs()...)
	}
	if o.ran(sent, reply, err); err != nil {
		if err = i.platformError(j, err); err == nil {
			i.judgeWarmed(j, v, o)
		}
		return err
	}
	if i.judgeWarmed(j, v, o) || i.loadsAnewAfter(reply, j, v, o) {
		j.earlierLogs = o.logs
		return errStartAgain
	}
	if o.report.Start != Hot && v.snapshot != nil {
		v.chores.Go(func() { _ = v.snapshot.NoteWorkingSet(v.Touched) }) // If this one has ended, the next clone will do.
	}
	i.keepCurrent(j, v, o)
	if v.course != nil {
		v.course.note(o)
	}
	return nil
}

// call waits for the reply for that long, or for what is left of the job's time. A guest's clock runs on while the host is
// suspended, so a timeout after that is not the action's.
func (j *job) call(ctx context.Context, v *vm, request rpc.Request, timeout time.Duration) (rpc.Reply, error) {
	before := j.suspended()
	reply, err := v.Call(j.ongoing.calls(ctx, v), request, min(timeout, j.timeLeft()))
	if err == nil && reply.Common().LogsTruncated {
		j.ongoing.wrote([]byte(truncation(j.spec.LogLimit()) + "\n"))
	}
	if errors.Is(err, sandbox.ErrNotSent) {
		return nil, errors.Join(errStartAgain, err)
	} else if err == nil && reply.Common().Fault == wire.FaultTimeout && j.suspended() > before {
		return nil, errSuspended
	}
	return reply, err
}

// keepCurrent has a snapshot made if there is none, if it lacks what the activation has shown, or if it is too old.
func (i *Invoker) keepCurrent(j *job, v *vm, o *outcome) {
	snapshots, shown := i.config.Snapshots, o.trace.CallsForChange()
	if shown || len(o.trace.Verdicts) > 0 {
		snapshots.Observe(j.spec, o.trace)
	}
	if i.config.ProfileOnly {
		return
	}
	// Even entries that are known call for this: the process that stored them may have ended before it compiled them.
	if shown || o.lacksSnapshot {
		if err := snapshots.Refresh(j.spec); err != nil && o.lacksSnapshot {
			o.report.Reason = cmp.Or(v.reason, "its snapshot could not be made: "+err.Error())
		}
	}
	if v.snapshot != nil && snapshots.Renew(j.spec, v.snapshot) {
		i.pool.RetireClones(v.snapshot.Dir)
	}
}

// platformError leaves out the errors that an action can cause: as root it can stop or end its guest, or speak for its
// agent. A controller takes an invoker out of service for a few errors of the platform.
func (i *Invoker) platformError(j *job, err error) error {
	if errors.Is(err, sandbox.ErrUnfit) {
		i.config.Log.Warn("a guest blames the platform", "action", j.spec.Action, "activation", j.ActivationID, "error", err)
		return nil
	} else if errors.Is(err, sandbox.ErrLost) || errors.Is(err, sandbox.ErrSilent) {
		return nil
	}
	return err
}

// platformFailure leaves the cause to the operator's log, but for those that the caller can pass on as they are.
func platformFailure(err error) string {
	const stock = "Failed to provision resources to run the action."
	if slow, ok := errors.AsType[sandbox.SlowBoot](err); ok {
		return fmt.Sprintf("%s No VM started: %v.", stock, slow)
	}
	switch {
	case errors.Is(err, runtimes.ErrDamaged):
		return stock + " The guest image is damaged. The invoker's log has more."
	case errors.Is(err, snapshotter.ErrDamaged):
		return stock + " Its snapshot is damaged. The invoker's log has more."
	case errors.Is(err, sandbox.ErrStopped):
		return "The action did not finish, because something on the invoker's machine stopped its VM."
	case errors.Is(err, errSuspended):
		return "The action ran out of time while the invoker was suspended."
	}
	return stock
}
