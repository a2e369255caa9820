// Package invoker turns an activation into a result. It owns admission, the pool of VMs and the action's limits, and
// does not know which front end called.
package invoker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/sandbox"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
	passer "fireworks/param-passer"
	"fireworks/snapshotter"
)

// replyMargin is how long after an action's time limit the host still waits. The agent keeps the limit itself, so this
// only has to cover waking the guest and carrying the parameters and logs.
const replyMargin = time.Minute

// A Passer gets the payload of a VM's first activation on its way, and returns the message that starts it.
type Passer interface {
	Pass(slot *netsetup.Slot, vm string, payload []byte) (*wire.Message, error)
}

// Config is what an Invoker works with.
type Config struct {
	Sandboxes *sandbox.Host
	Snapshots *snapshotter.Snapshotter
	Passer    Passer
	Aliases   kinds.Aliases
	// APIHost is the URL at which guests reach the API, if there is one.
	APIHost string
	Pool    PoolConfig
	// ProfileOnly stores what activations show about hot functions, and leaves remaking the snapshot to a later process.
	ProfileOnly bool
	Log         *slog.Logger
}

// An Invoker runs activations.
type Invoker struct {
	config  Config
	pool    *pool
	metrics metrics
}

// New takes over the snapshotter's Published.
func New(config Config) *Invoker {
	i := &Invoker{config, newPool(config.Pool, config.Log), newMetrics()}
	config.Snapshots.Published = func(key string, info snapshotter.Info) {
		// A VM that loaded the code itself is as good as a clone of a snapshot with nothing to compile.
		if len(info.JIT) > 0 || info.Candidates > 0 {
			i.pool.supersede(key, info.Generation)
		}
	}
	return i
}

// Close ends every VM. No activation may be under way.
func (i *Invoker) Close() { i.pool.close() }

// Invoke runs one activation, at most once, and always returns its record.
func (i *Invoker) Invoke(ctx context.Context, request Request) *whisk.Activation {
	return i.invoke(ctx, request, i.fromSnapshot)
}

// InvokeBooted runs the activation in a VM that is booted for it, for comparison with a restore.
func (i *Invoker) InvokeBooted(ctx context.Context, request Request) *whisk.Activation {
	action := *request.Action
	action.Annotations = action.Annotations.With("fireworks-reuse", false)
	request.Action = &action
	return i.invoke(ctx, request, i.fromBoot)
}

// A starter gives an empty VM its guest, and runs the VM's first activation.
type starter func(context.Context, *job, *vm, *outcome) error

// errStartAgain means that none of the action ran, and that another VM may do better.
var errStartAgain = errors.New("the VM was not fit for use")

func (i *Invoker) invoke(ctx context.Context, request Request, start starter) *whisk.Activation {
	o := i.outcome(ctx, request, start)
	i.metrics.count(o)
	return record(request, o)
}

func (i *Invoker) outcome(ctx context.Context, request Request, start starter) *outcome {
	j, err := i.newJob(request)
	if err != nil {
		return &outcome{response: whisk.Failure(whisk.DeveloperError, err.Error())}
	}
	var o *outcome
	for attempt := range 5 {
		// However many VMs of the pool turn out unfit, the activation gets to start its own.
		j.alone = attempt >= 2
		o = &outcome{job: j}
		if err = i.attempt(ctx, j, o, start); !errors.Is(err, errStartAgain) {
			break
		}
	}
	if err != nil {
		// The cause is for the operator's log, not for the caller.
		o.response = whisk.Failure(whisk.InternalError, "Failed to provision resources to run the action.")
		if ctx.Err() == nil {
			i.config.Log.Error("could not run an activation", "action", j.spec.Action, "activation", j.ActivationID, "error", err)
		}
	}
	return o
}

func (i *Invoker) attempt(ctx context.Context, j *job, o *outcome, start starter) (err error) {
	asked := time.Now()
	v, empty, err := i.pool.acquire(ctx, j)
	o.queued = time.Since(asked)
	if err != nil {
		return err
	}
	defer func() { i.pool.release(v, err == nil && o.healthy()) }()
	if empty {
		// Activations that have joined a VM which then fails to start must learn of it.
		defer func() {
			if !v.serving {
				i.pool.retire(func(other *vm) bool { return other == v })
				close(v.ready)
			}
		}()
		return start(ctx, j, v, o)
	}
	o.report.Start = Hot
	if err := v.awaken(ctx); err != nil {
		return err
	}
	run, err := i.pass(passer.Direct{}, j, v)
	if err != nil {
		return err
	}
	return i.run(ctx, j, v, o, run)
}

// fromSnapshot restores the action's snapshot. Without one it loads the code into a clone of the base snapshot, and
// does not wait for the one that is made meanwhile.
func (i *Invoker) fromSnapshot(ctx context.Context, j *job, v *vm, o *outcome) (err error) {
	snapshots := i.config.Snapshots
	missing := false
	if !j.snapshots {
		v.reason = "fireworks-snapshot is false"
	} else if found := snapshots.Find(j.spec); found == nil {
		missing = true
	} else if v.reason = found.Declined; v.reason != "" {
		found.Release()
	} else {
		v.snapshot = found
		return i.restore(ctx, j, v, o)
	}

	if v.snapshot, err = snapshots.Base(ctx, j.spec); err != nil {
		return err
	}
	o.report.Start = Cold
	if err := i.load(ctx, j, v, o, v.snapshot.Guest()); err != nil {
		return err
	}
	if missing && v.serving && !i.config.ProfileOnly && !v.forgotten.Load() {
		if err := snapshots.Refresh(j.spec); err != nil {
			o.report.Reason = "its snapshot could not be made: " + err.Error()
		}
	}
	return nil
}

func (i *Invoker) restore(ctx context.Context, j *job, v *vm, o *outcome) (err error) {
	o.report.Start = Restore
	if v.sandbox, err = i.config.Sandboxes.New(ctx); err != nil {
		return err
	}
	run, err := i.pass(i.config.Passer, j, v)
	if err != nil {
		return err
	}
	if err := i.startGuest(ctx, v, v.snapshot.Guest()); err != nil {
		return err
	}
	i.pool.started(v)
	if err := i.run(ctx, j, v, o, run); err != nil {
		return err
	}
	o.logs = append(v.snapshot.TakeLogs(), o.logs...)
	return nil
}

func (i *Invoker) fromBoot(ctx context.Context, j *job, v *vm, o *outcome) error {
	o.report.Start = Boot
	guest, err := i.config.Snapshots.BootGuest(ctx, j.spec)
	if err != nil {
		return err
	}
	return i.load(ctx, j, v, o, guest)
}

// startGuest gives up a snapshot that does not restore, since any can be made again.
func (i *Invoker) startGuest(ctx context.Context, v *vm, guest microvm.Guest) error {
	err := v.sandbox.Start(ctx, guest)
	if err == nil || ctx.Err() != nil || v.snapshot == nil {
		return err
	}
	i.config.Log.Warn("discarding a snapshot", "snapshot", v.snapshot.Dir, "error", err)
	return errors.Join(errStartAgain, err, i.config.Snapshots.Discard(v.snapshot))
}

// load starts a guest that has no code yet, loads the action and runs the activation.
func (i *Invoker) load(ctx context.Context, j *job, v *vm, o *outcome, guest microvm.Guest) (err error) {
	if v.sandbox, err = i.config.Sandboxes.New(ctx); err != nil {
		return err
	}
	if err := i.startGuest(ctx, v, guest); err != nil {
		return err
	}
	o.report.VM, o.began = v.sandbox.ID, time.Now()
	reply, err := v.sandbox.Call(ctx, j.spec.LoadMessage(), j.spec.LoadTimeout())
	if !o.loaded(reply, err) {
		return platformError(err)
	}
	run, err := i.pass(i.config.Passer, j, v)
	if err != nil {
		return err
	}
	i.pool.started(v)
	return i.run(ctx, j, v, o, run)
}

func (i *Invoker) pass(via Passer, j *job, v *vm) (*wire.Message, error) {
	payload, err := j.payload()
	if err != nil {
		return nil, fmt.Errorf("encode the parameters: %w", err)
	}
	run, err := via.Pass(v.sandbox.Slot, v.sandbox.ID, payload)
	if err != nil {
		return nil, err
	}
	run.TimeoutMs = int64(j.spec.Limits.TimeoutMs)
	return run, nil
}

func (i *Invoker) run(ctx context.Context, j *job, v *vm, o *outcome, run *wire.Message) error {
	o.report.VM, o.report.Reason = v.sandbox.ID, v.reason
	if v.snapshot != nil {
		o.report.JIT = v.snapshot.JIT
	}
	sent := time.Now()
	reply, err := v.sandbox.Call(ctx, run, j.spec.Timeout()+replyMargin)
	if err == nil && reply.Fault == wire.FaultGone && o.report.Start == Hot {
		return errStartAgain
	}
	o.ran(sent, reply, err)
	if err == nil && len(reply.Profile) > 0 && !v.forgotten.Load() {
		i.config.Snapshots.Observe(j.spec, reply.Profile)
		// Even entries that are known call for this: the process that stored them may have ended before it compiled them.
		if !i.config.ProfileOnly {
			_ = i.config.Snapshots.Refresh(j.spec) // The snapshotter logs failures, and the present snapshot still serves.
		}
	}
	return platformError(err)
}

// platformError leaves out the errors that an action can cause: as root it can stop or end its guest.
func platformError(err error) error {
	if errors.Is(err, sandbox.ErrLost) || errors.Is(err, sandbox.ErrSilent) {
		return nil
	}
	return err
}
