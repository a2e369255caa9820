package invoker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/oci"
	"fireworks/snapshotter"
)

// A CodeError is a fault in the action, in the words of a developer error.
type CodeError struct {
	Reason string
	Logs   []string
}

func (e *CodeError) Error() string { return e.Reason }

func codeError(j *job, reply rpc.Failed) error {
	reason := loadFailure(reply, j.spec)
	failure := &CodeError{fmt.Sprintf("%s", reason), splitLogs(reply.Logs)}
	if value, ok := reason.(json.RawMessage); ok {
		_ = json.Unmarshal(value, &failure.Reason) // What is no string stays JSON.
	}
	return failure
}

// A Pulling error says that an action's image has not come yet.
type Pulling struct {
	// Await returns when the pull has ended.
	Await func(context.Context) error
}

func (*Pulling) Error() string { return "its image is still being pulled" }

// Prepare makes the snapshot that such a request would restore, and waits for it. An action that cannot be loaded
// gives a *CodeError. One that loads and cannot be snapshotted gives no error, since it can still be run.
func (i *Invoker) Prepare(ctx context.Context, request Request) error {
	return i.prepare(ctx, request, time.Hour, i.config.Snapshots.Await)
}

// Anticipate is Prepare for an action that may never be called here, so it takes only spare processor time and disk. It
// gives a *Pulling instead of waiting long for a registry.
func (i *Invoker) Anticipate(ctx context.Context, request Request) error {
	return i.prepare(ctx, request, time.Second, i.config.Snapshots.Anticipate)
}

func (i *Invoker) prepare(ctx context.Context, request Request, patience time.Duration, makeSnapshot func(context.Context, *snapshotter.Spec) error) error {
	j, err := i.newJob(request)
	if err != nil {
		return &CodeError{Reason: err.Error()}
	}
	if j.spec.Kind.UsersOwn {
		_, err = i.config.Pulled.Check(ctx, j.imageRequest())
	}
	if err == nil {
		err = i.findImage(ctx, j, patience)
	}
	if failure, ok := errors.AsType[*oci.PullError](err); ok && failure.Pending && ctx.Err() == nil {
		image := j.imageRequest()
		return &Pulling{func(ctx context.Context) error { _, err := i.config.Pulled.Get(ctx, image); return err }}
	} else if ok && ctx.Err() == nil {
		return &CodeError{Reason: failure.Error()}
	} else if err != nil {
		return err
	}
	if !j.snapshots || j.wantsKey() && j.APIKey == "" {
		return i.config.Snapshots.AwaitBase(ctx, j.spec)
	}
	err = makeSnapshot(ctx, j.spec)
	if failure, ok := errors.AsType[*snapshotter.LoadError](err); ok && failure.Reply.Preparing {
		return nil
	} else if ok {
		return codeError(j, failure.Reply)
	}
	return err
}

// Epoch returns the present one, for a Request.
func (i *Invoker) Epoch() Epoch { return i.config.Snapshots.Epoch() }

// Forget drops the VMs and snapshots of an action that has been replaced by successor, or deleted if that is nil. Requests
// from an earlier epoch still run, and leave neither behind.
func (i *Invoker) Forget(fullName string, successor *whisk.Action) error {
	keptCode := ""
	if successor != nil {
		keptCode = successor.Code.Digest
	}
	// In this order, a lease is either in the pool to be retired, or finds that its epoch is over.
	i.config.Snapshots.Outdate(fullName)
	i.pool.RetireAction(fullName)
	i.chains.forget(fullName)
	i.history.forget(fullName)
	return i.config.Snapshots.Forget(fullName, keptCode)
}

// Snapshotted names the actions that have snapshots, each with the time at which its oldest was made.
func (i *Invoker) Snapshotted() map[string]time.Time { return i.config.Snapshots.Actions() }

// Annotate returns the action's entry file as the annotator rewrites it, and the verdict on each function. It uses a
// VM, since the host parses no action's code.
func (i *Invoker) Annotate(ctx context.Context, request Request) (source string, functions []wire.Function, err error) {
	j, err := i.newJob(request)
	if err != nil {
		return "", nil, &CodeError{Reason: err.Error()}
	}
	if j.spec.Kind.Image != "" {
		return "", nil, &CodeError{Reason: "an action on an OCI image is not annotated"}
	}
	v := &vm{log: i.config.Log}
	defer v.TearDown()
	if v.snapshot, err = i.config.Snapshots.Base(ctx, j.spec); err != nil {
		return "", nil, err
	}
	if err := i.takeSpare(ctx, j, v); err != nil {
		return "", nil, err
	}
	bounds := j.spec.Bounds()
	bounds.ReplyBytes += whisk.MaxCode
	if err := i.startGuest(ctx, j, v, bounds); err != nil {
		return "", nil, err
	}
	annotate := rpc.Annotate{Action: j.spec.LoadRequest(), JIT: j.spec.JIT}
	annotate.Action.Timeout = wire.CompileTime
	reply, err := v.Call(ctx, annotate, j.spec.LoadTimeout()+wire.CompileTime)
	if err != nil {
		return "", nil, err
	}
	annotated, ok := reply.(rpc.Annotated)
	if !ok {
		return "", nil, codeError(j, rpc.AsFailed(reply))
	}
	return strings.ToValidUTF8(string(annotated.Source), "\uFFFD"), annotated.Functions, nil
}
