package invoker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/invoker/pool"
	"fireworks/snapshotter"
)

const maxMain = 4096

// An Epoch tells a request that was read before a change to its action from one that was read after it.
type Epoch = snapshotter.Epoch

// A Request is one call of an action. Prepare uses the same form without the IDs.
type Request struct {
	Action *whisk.Action
	// Namespace, Subject and APIKey are the caller's.
	Namespace, Subject, APIKey string
	// Params is an object with the defaults merged in, or an array. The members named in InitArgs go to the environment.
	Params   json.RawMessage
	InitArgs []string
	// Defaults are the action's and its package's parameters, each key once and none of them the caller's. They are for the
	// warm-up, so a front end may leave them out unless WarmsUp.
	Defaults whisk.KeyValues

	ActivationID, TransactionID string
	// Cause is the ID of the sequence's activation, if this is a step of one. Annotations are added to the record.
	Cause       string
	Annotations whisk.KeyValues
	// Later is set by a front end that knows the steps after this one. It gives them in order, without IDs or a caller's
	// parameters, and is asked in the background.
	Later func(context.Context) iter.Seq[Request]
	// Placed is called, if it is set, when the activation is not held up by a lack of memory: when it has a VM, or while
	// its image is being pulled. It may be called more than once, and from any goroutine.
	Placed func()
	// Received is when the front end got the request.
	Received time.Time
	// Epoch is what Invoker.Epoch said before Action was read. One who never calls Forget can leave it out.
	Epoch Epoch
}

// A job is a request that has been understood.
type job struct {
	Request
	spec *snapshotter.Spec
	key  string
	// value is Params without the init arguments.
	value            json.RawMessage
	reuse, snapshots bool
	// deadline ends all waiting for guests. Waiting for the platform puts it off, and so does the time that suspended gives.
	deadline  time.Time
	suspended func() time.Duration
	// ongoing is what others can see of an activation.
	ongoing *ongoing

	// The rest is what earlier tries have shown.
	wantsNewVM, distrustsSpares, imageConfirmed, lookedAhead bool
	// failedSnapshot is the folder of one that has failed to restore once.
	failedSnapshot string
	// whyCold is set if the action's snapshot is not to be used.
	whyCold string
	// earlierLogs are those of a clone that ended before it could run the activation.
	earlierLogs []byte
}

// newJob's errors are the developer's, and are written for them.
func (i *Invoker) newJob(request Request) (*job, error) {
	action := request.Action
	kind, err := i.config.Kinds.ResolveAction(action.Kind, action.Image)
	if err != nil {
		return nil, err
	}
	j := &job{Request: request, value: request.Params, spec: &snapshotter.Spec{
		Namespace: request.Namespace, Action: action.FullName(), Kind: kind, Flags: kinds.Flags(action.Kind),
		Code: action.Code, Main: action.Main, Limits: action.Limits, Env: map[string]string{}, Epoch: request.Epoch,
		ResultLimit: cmp.Or(i.config.MaxPayload, whisk.MaxPayload),
	}}
	j.suspended = func() time.Duration { return 0 }
	if j.Placed == nil {
		j.Placed = func() {}
	}
	if j.spec.Main == "" {
		j.spec.Main = "main"
	} else if len(j.spec.Main) > maxMain {
		return nil, fmt.Errorf("the name of the entry point is longer than the limit of %d bytes", maxMain)
	}
	j.spec.Limits.Concurrency = concurrencyOf(kind, action.Limits)
	if err := errors.Join(j.readAnnotations(i.config.MaxCPUs), j.takeInitArgs()); err != nil {
		return nil, err
	}
	if kind.Image != "" {
		j.spec.JIT, j.spec.Flags = false, nil
	}
	if !j.snapshots {
		j.whyCold = "fireworks-snapshot is false"
	}
	j.completeWarmup()
	maps.Copy(j.spec.Env, j.identity())
	maps.Copy(j.spec.Env, j.spec.Egress.Variables())
	if i.config.APIHost != "" {
		j.spec.Env["__OW_API_HOST"] = i.config.APIHost
	}
	j.key, j.deadline = j.spec.Key(), time.Now().Add(j.controllersPatience()-20*time.Second+j.spec.LargeCodeTime())
	return j, nil
}

func concurrencyOf(kind kinds.Kind, limits whisk.Limits) int {
	if kind.Language != kinds.Node || kind.Image != "" {
		return 1
	}
	return max(1, limits.Concurrency)
}

// Concurrency is how many activations of an action can share one VM, and so its memory limit.
func Concurrency(table kinds.Table, action *whisk.Action) int {
	kind, err := table.ResolveAction(action.Kind, action.Image)
	if err != nil || word(action.Annotations.Get("fireworks-reuse")) == "false" {
		return 1
	}
	return concurrencyOf(kind, action.Limits)
}

// controllersPatience is when a controller gives up on an activation. It takes an invoker for dead if that happens often.
func (j *job) controllersPatience() time.Duration {
	return 2*max(j.spec.Timeout(), time.Minute) + time.Minute
}

// timeLeft is for all waits for guests together.
func (j *job) timeLeft() time.Duration { return time.Until(j.deadline) + j.suspended() }

func (j *job) claim() pool.Claim {
	return pool.Claim{
		Namespace: j.Namespace, Action: j.spec.Action, Key: j.key, Bytes: j.spec.Bounds().EntitledBytes,
		Concurrency: j.spec.Limits.Concurrency, Reuse: j.reuse, OnlyNew: j.wantsNewVM,
	}
}

// takeInitArgs moves the init arguments to the environment: null as nothing, and other values that are no string as JSON.
func (j *job) takeInitArgs() error {
	if len(j.value) == 0 {
		j.value = json.RawMessage("{}")
	}
	if len(j.InitArgs) == 0 {
		return nil
	}
	members, err := whisk.ParseObject(j.value)
	if errors.Is(err, whisk.ErrNotObject) {
		return nil
	} else if err != nil {
		return err
	}
	j.value = slices.DeleteFunc(members, func(member whisk.KeyValue) bool {
		if !slices.Contains(j.InitArgs, member.Key) {
			return false
		}
		var text string
		if json.Unmarshal(member.Value, &text) != nil {
			compact, _ := whisk.Marshal(member.Value) // It has just been parsed.
			text = string(compact)
		}
		j.spec.Env[member.Key] = text
		return true
	}).Object()
	return nil
}

// wantsKey follows OpenWhisk: an action from before the annotation existed gets the key.
func (j *job) wantsKey() bool { return j.Action.Annotations.Truthy("provide-api-key", true) }

// identity is the variables that are the same for all of a snapshot's activations.
func (j *job) identity() map[string]string {
	env := map[string]string{
		"__OW_NAMESPACE": j.Namespace, "__OW_ACTION_NAME": "/" + j.Action.FullName(), "__OW_ACTION_VERSION": j.Action.Version,
	}
	if j.wantsKey() && j.APIKey != "" {
		env["__OW_API_KEY"] = j.APIKey
	}
	return env
}

// payload is what the launcher gets for this activation.
func (j *job) payload() ([]byte, error) {
	return whisk.Marshal(wire.Payload{Env: j.withActivation(j.identity()), Value: j.value})
}

// withActivation adds the variables that are this activation's alone. The deadline counts from now.
func (j *job) withActivation(env map[string]string) map[string]string {
	env["__OW_ACTIVATION_ID"], env["__OW_TRANSACTION_ID"] = j.ActivationID, j.TransactionID
	env["__OW_DEADLINE"] = strconv.FormatInt(time.Now().Add(j.spec.Timeout()).UnixMilli(), 10)
	return env
}
