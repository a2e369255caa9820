package invoker

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/microvm"
	"fireworks/snapshotter"
)

// A CodeError is a fault in the action, in the words of a developer error.
type CodeError struct {
	Reason string
	Logs   []string
}

func (e *CodeError) Error() string { return e.Reason }

func codeError(j *job, reply *wire.Message) error {
	return &CodeError{loadFailure(reply, j.spec), splitLogs(reply.Body[:reply.LogBytes])}
}

// Prepare makes the snapshot that such a request would restore, and waits for it. An action that cannot be loaded
// gives a *CodeError. One that loads and cannot be snapshotted gives no error, since it can still be run.
func (i *Invoker) Prepare(ctx context.Context, request Request) error {
	return i.prepare(ctx, request, i.config.Snapshots.Await)
}

// Anticipate is Prepare for an action that may never be called here, so it takes only spare processor time and disk.
func (i *Invoker) Anticipate(ctx context.Context, request Request) error {
	return i.prepare(ctx, request, i.config.Snapshots.Anticipate)
}

func (i *Invoker) prepare(ctx context.Context, request Request, makeSnapshot func(context.Context, *snapshotter.Spec) error) error {
	j, err := i.newJob(request)
	if err != nil {
		return &CodeError{Reason: err.Error()}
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

// Forget drops the VMs and snapshots of an action that has been replaced by successor, or deleted if that is nil.
func (i *Invoker) Forget(fullName string, successor *whisk.Action) error {
	i.pool.retire(func(v *vm) bool {
		if v.action == fullName {
			v.forgotten.Store(true)
		}
		return v.action == fullName
	})
	keptCode := ""
	if successor != nil {
		keptCode = successor.Code.Digest
	}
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
	base, err := i.config.Snapshots.Base(ctx, j.spec)
	if err != nil {
		return "", nil, err
	}
	defer base.Release()
	sb, err := i.config.Sandboxes.New(ctx, microvm.Guest{})
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, sb.Close()) }()
	bounds := j.spec.Bounds()
	bounds.ReplyBytes += whisk.MaxCode
	if err := i.startGuest(ctx, j, &vm{sandbox: sb, snapshot: base}, bounds); err != nil {
		return "", nil, err
	}
	annotate := j.spec.LoadMessage()
	annotate.Type, annotate.JIT = wire.Annotate, json.RawMessage(strconv.FormatBool(j.spec.JIT))
	annotate.TimeoutMs = wire.CompileTime.Milliseconds()
	reply, err := sb.Call(ctx, annotate, j.spec.LoadTimeout()+wire.CompileTime)
	if err != nil {
		return "", nil, err
	}
	if reply.Type != wire.Annotated {
		return "", nil, codeError(j, reply)
	}
	return strings.ToValidUTF8(string(reply.Body[reply.LogBytes:]), "\uFFFD"), reply.Functions, nil
}
