// Package invoker turns an activation into a result. It owns admission, the pool of VMs and the action's limits, and
// does not know which front end called.
package invoker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	netsetup "fireworks/netns-setup"
	passer "fireworks/param-passer"
	"fireworks/runtimes"
	"fireworks/sandbox"
	"fireworks/snapshotter"
)

// replyMargin is how long after an action's time limit the host still waits. The agent keeps the limit itself, so this
// only has to cover waking the guest and carrying the parameters and logs.
const replyMargin = 20 * time.Second

// A Passer gets the payload of a VM's first activation on its way.
type Passer interface {
	Pass(slot *netsetup.Slot, vm string, payload []byte) (passer.Delivery, error)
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
	spares  *sandbox.Spares
	metrics metrics
	deaths  deaths

	// making counts the standbys under way, which end with ctx.
	making sync.WaitGroup
	ctx    context.Context
	stop   context.CancelFunc
}

// New takes over the snapshotter's Published.
func New(config Config) *Invoker {
	i := &Invoker{
		config: config, pool: newPool(config.Pool, config.Log), metrics: newMetrics(),
		spares: config.Sandboxes.KeepSpares(config.Pool.Spares, config.Log),
	}
	i.pool.overDisk = config.Snapshots.MergedOverBudget
	i.ctx, i.stop = context.WithCancel(context.Background())
	config.Snapshots.Published = func(key string, info snapshotter.Info) {
		// A VM that loaded the code itself is as good as a clone of a snapshot with nothing to compile.
		if len(info.JIT) > 0 || info.Candidates > 0 {
			i.pool.supersede(key, info.Generation)
		}
	}
	return i
}

// Close ends every VM. No activation may be under way, here or in the next two.
func (i *Invoker) Close() error {
	i.stop()
	i.making.Wait()
	i.pool.close()
	return i.spares.Close()
}

// Settle waits for what the invoker does between activations.
func (i *Invoker) Settle() error {
	i.making.Wait()
	return i.spares.Fill(i.ctx)
}

// EndVMs makes the next activations start anew, and waits for the teardown.
func (i *Invoker) EndVMs() error {
	err := i.Settle()
	i.pool.close()
	return err
}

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
type starter func(context.Context, *job, place, *outcome) error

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
		o = &outcome{job: j, logs: j.earlierLogs}
		if err = i.attempt(ctx, j, o, start); !errors.Is(err, errStartAgain) {
			break
		}
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		o.response = whisk.Failure(whisk.InternalError, fmt.Sprintf("The action was not run: %v.", refused))
		i.config.Log.Error("refused an activation", "action", j.spec.Action, "activation", j.ActivationID, "error", err)
	} else if err != nil {
		o.response = whisk.Failure(whisk.InternalError, provisioningFailure(err))
		if ctx.Err() == nil {
			i.config.Log.Error("could not run an activation", "action", j.spec.Action, "activation", j.ActivationID, "error", err)
		}
	}
	return o
}

// provisioningFailure leaves the cause to the operator's log, but for those that the caller can pass on as they are.
func provisioningFailure(err error) string {
	const stock = "Failed to provision resources to run the action."
	if slow, ok := errors.AsType[sandbox.SlowBoot](err); ok {
		return fmt.Sprintf("%s No VM started: %v.", stock, slow)
	} else if errors.Is(err, runtimes.ErrDamaged) {
		return stock + " The guest image is damaged. The invoker's log has more."
	}
	return stock
}

// checkImage retires the VM, and its fellow clones, if the image that they read has been written to.
func (i *Invoker) checkImage(v *vm) error {
	if v.snapshot == nil || !v.snapshot.RootChanged() {
		return nil
	}
	i.retireClonesOf(v.snapshot)
	return fmt.Errorf("%w: the root of the snapshot %s was written to", runtimes.ErrDamaged, v.snapshot.Dir)
}

func (i *Invoker) retireClonesOf(snapshot *snapshotter.Snapshot) {
	i.pool.retire(func(v *vm) bool { return v.isReady() && v.snapshot != nil && v.snapshot.Dir == snapshot.Dir })
}

func (i *Invoker) attempt(ctx context.Context, j *job, o *outcome, start starter) (err error) {
	asked := time.Now()
	p, err := i.pool.acquire(ctx, j)
	o.queued = time.Since(asked)
	j.deadline = j.deadline.Add(o.queued)
	if err != nil {
		return err
	}
	defer func() {
		// The action is not to blame for an image that changed under it.
		if err == nil && o.response.Status == whisk.DeveloperError {
			err = i.checkImage(p.vm)
		}
		i.pool.release(p.vm, err == nil && o.healthy())
		// Only now, so that they take no processor from the activation.
		if i.spares.Refill(); err == nil && (o.report.Start == Restore || o.report.Start == Standby) {
			i.addStandby(j, p)
		}
	}()
	if o.report.Start = p.start; p.start == "" {
		// Activations that have joined a VM which then fails to start must learn of it.
		defer func() {
			if !p.serving {
				i.pool.retire(func(other *vm) bool { return other == p.vm })
				close(p.ready)
			}
		}()
		return start(ctx, j, p, o)
	}
	via := i.config.Passer
	if p.start == Hot {
		via = passer.Direct{}
	}
	if err := p.awaken(ctx); err != nil {
		return err
	}
	if err := i.checkImage(p.vm); err != nil {
		return errors.Join(errStartAgain, err)
	}
	run, err := i.pass(via, j, p.vm)
	if err != nil {
		return err
	}
	return i.run(ctx, j, p.vm, o, run)
}

// fromSnapshot restores the action's snapshot. Without one it loads the code into a clone of the base snapshot, and
// does not wait for the one that is made meanwhile.
func (i *Invoker) fromSnapshot(ctx context.Context, j *job, p place, o *outcome) (err error) {
	v, snapshots := p.vm, i.config.Snapshots
	missing := false
	if j.whyCold != "" {
		v.reason = j.whyCold
	} else if found := snapshots.Find(j.spec); found == nil {
		missing = true
	} else if v.reason = cmp.Or(found.Declined, i.deaths.whySetAside(found.Dir, time.Now())); v.reason != "" {
		found.Release()
	} else {
		v.snapshot = found
		return i.restore(ctx, j, v, o)
	}

	asked := time.Now()
	if v.snapshot, err = snapshots.Base(ctx, j.spec); err != nil {
		return err
	}
	j.deadline = j.deadline.Add(time.Since(asked))
	o.report.Start = Cold
	if v.sandbox, err = i.spares.Take(ctx); err != nil {
		return errors.Join(errStartAgain, err)
	}
	// Loading is slow, so of a burst for a new action only the first VM competes with other actions for the processors.
	// The others keep most of their time limit to load in at full speed.
	loaded := func() {}
	if missing && p.crowded {
		v.sandbox.SetYielding(true)
		loaded = sync.OnceFunc(func() { v.sandbox.SetYielding(false) })
		defer time.AfterFunc(j.spec.Timeout()/4, loaded).Stop()
	}
	if err := i.startGuest(ctx, j, v, j.spec.Bounds()); err != nil {
		return err
	}
	if err := i.load(ctx, j, v, o, loaded); err != nil {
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
	if v.sandbox, err = i.spares.Take(ctx); err != nil {
		return errors.Join(errStartAgain, err)
	}
	run, err := i.pass(i.config.Passer, j, v)
	if err != nil {
		return err
	}
	if err := i.startGuest(ctx, j, v, j.spec.Bounds()); err != nil {
		return err
	}
	o.report.Merged = v.snapshot.WasMerged
	i.pool.started(v)
	return i.run(ctx, j, v, o, run)
}

func (i *Invoker) fromBoot(ctx context.Context, j *job, p place, o *outcome) error {
	o.report.Start, j.deadline = Boot, j.deadline.Add(i.config.Sandboxes.BootTimeout)
	guest, err := i.config.Snapshots.BootGuest(ctx, j.spec)
	if err != nil {
		return err
	}
	if p.sandbox, err = i.config.Sandboxes.New(ctx, guest); err != nil {
		return err
	}
	if err := p.sandbox.Start(ctx, guest, j.spec.Bounds()); err != nil {
		return err
	}
	return i.load(ctx, j, p.vm, o, func() {})
}

// startGuest restores the VM's snapshot. Since any can be made again, it gives up one that is damaged or that fails twice:
// once can be the hypervisor's fault.
func (i *Invoker) startGuest(ctx context.Context, j *job, v *vm, bounds sandbox.Bounds) error {
	guest, err := v.snapshot.Guest(ctx)
	if err == nil {
		// An action's snapshot can be made to stall, and a base cannot.
		starting, cancel := ctx, func() {}
		if v.snapshot.Action != "" {
			starting, cancel = context.WithDeadline(ctx, j.deadline)
		}
		err = v.sandbox.Start(starting, guest, bounds)
		cancel()
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, syscall.ENOSPC):
		j.whyCold = "the disk is too full to restore its snapshot"
		i.config.Log.Error("the disk is too full to restore a snapshot", "action", j.spec.Action, "error", err)
	case errors.Is(err, snapshotter.ErrDamaged) || errors.Is(err, sandbox.ErrNotRestored) && j.suspect == v.snapshot.Dir:
		i.config.Snapshots.Discard(v.snapshot.Dir, err)
	default:
		j.suspect = v.snapshot.Dir
		i.config.Log.Warn("a restore failed", "action", j.spec.Action, "error", err)
	}
	return errors.Join(errStartAgain, err)
}

// load gives the action to a guest that has no code yet, calls loaded, and runs the activation.
func (i *Invoker) load(ctx context.Context, j *job, v *vm, o *outcome, loaded func()) error {
	o.report.VM, o.began = v.sandbox.ID, time.Now()
	reply, err := v.sandbox.Call(ctx, j.spec.LoadMessage(), j.within(j.spec.LoadTimeout()))
	if loaded(); !o.loaded(reply, err) {
		return i.platformError(j, err)
	}
	run, err := i.pass(i.config.Passer, j, v)
	if err != nil {
		return err
	}
	i.pool.started(v)
	return i.run(ctx, j, v, o, run)
}

func (i *Invoker) pass(via Passer, j *job, v *vm) (passer.Delivery, error) {
	payload, err := j.payload()
	if err != nil {
		return passer.Delivery{}, fmt.Errorf("encode the parameters: %w", err)
	}
	return via.Pass(v.sandbox.Slot, v.sandbox.ID, payload)
}

func (i *Invoker) run(ctx context.Context, j *job, v *vm, o *outcome, delivery passer.Delivery) error {
	o.report.VM, o.report.Reason = v.sandbox.ID, v.reason
	if v.snapshot != nil {
		o.report.JIT = v.snapshot.JIT
	}
	sent := time.Now()
	delivery.Run.Ns = j.spec.Timeout().Nanoseconds()
	reply, err := v.sandbox.Call(ctx, delivery.Run, j.within(j.spec.Timeout()+delivery.MayTake+replyMargin))
	if errors.Is(err, sandbox.ErrUnfit) {
		err = cmp.Or(delivery.Failure(ctx), err)
	}
	if err == nil && reply.Fault == wire.FaultGone && o.report.Start == Hot {
		return errStartAgain
	}
	if o.report.Start == Restore || o.report.Start == Standby {
		o.logs = append(o.logs, v.snapshot.TakeLogs()...)
	}
	o.ran(sent, reply, err)
	if err == nil && i.loadsAnewAfter(reply, j, v) {
		j.earlierLogs = o.logs
		return errStartAgain
	}
	if err == nil && o.report.Start != Hot && v.snapshot != nil {
		v.chores.Go(func() { _ = v.snapshot.NoteWorkingSet(v.sandbox.Process()) }) // If this one has ended, the next clone will do.
	}
	if err == nil && !v.forgotten.Load() {
		i.keepCurrent(j, v, reply.Profile)
	}
	return i.platformError(j, err)
}

// loadsAnewAfter counts a clone that has ended before main, and decides whether its activation gets a VM that loads the
// code instead. A hook that throws is the action's own answer until it has become the rule, and one that hangs has used up
// the activation's time.
func (i *Invoker) loadsAnewAfter(reply *wire.Message, j *job, v *vm) bool {
	if v.snapshot == nil || v.snapshot.Action == "" {
		return false
	}
	if !reply.BeforeMain {
		i.deaths.survived(v.snapshot.Dir)
		return false
	}
	run := i.deaths.add(v.snapshot.Dir, failure(reply, "it ran out of time", "its process ended"), time.Now())
	if run.count == maxDeaths {
		i.config.Log.Warn("setting a snapshot aside, because its clones end before main", "action", j.spec.Action)
	}
	if reply.Fault == wire.FaultTimeout || reply.Error != "" && run.count < maxDeaths {
		return false
	}
	j.whyCold = run.reason()
	return true
}

// keepCurrent has the VM's snapshot made again if it lacks what an activation has shown, or is too old.
func (i *Invoker) keepCurrent(j *job, v *vm, profile []wire.ProfileEntry) {
	snapshots := i.config.Snapshots
	if len(profile) > 0 {
		snapshots.Observe(j.spec, profile)
	}
	if i.config.ProfileOnly {
		return
	}
	// Even entries that are known call for this: the process that stored them may have ended before it compiled them.
	if len(profile) > 0 {
		_ = snapshots.Refresh(j.spec) // The snapshotter logs failures, and the present snapshot still serves.
	}
	if v.snapshot != nil && snapshots.Renew(j.spec, v.snapshot) {
		i.retireClonesOf(v.snapshot)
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
