package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

// An Explanation is the invoker's of one action, or one of a sequence.
type Explanation struct {
	invoker.Explanation
	// Steps are the actions that a sequence runs. Its state is that of the one which needs attention most.
	Steps []invoker.Explanation `json:"steps,omitempty"`
}

// byConcern puts the states that need attention most first.
var byConcern = []snapshotter.State{
	snapshotter.Failed, snapshotter.Building, snapshotter.Queued, snapshotter.Declined, invoker.NoSnapshot, snapshotter.Ready,
}

// IsPending reports whether waiting would change the state.
func (e Explanation) IsPending() bool {
	return e.State == snapshotter.Queued || e.State == snapshotter.Building
}

// explain reads the action again if it changes meanwhile.
func (s server) explain(ctx context.Context, n Name, wait bool) (e Explanation, err error) {
	for range 20 {
		var stored Stored
		if stored, err = s.find(ctx, n); err == nil && stored.Components != nil {
			e, err = s.explainSequence(ctx, stored, wait)
		} else if err == nil {
			e.Explanation, err = s.explainAction(ctx, stored, wait)
		}
		if !errors.Is(err, invoker.ErrChanged) || !pause(ctx, retryAfter) {
			break
		}
	}
	return e, err
}

func (s server) explainAction(ctx context.Context, stored Stored, wait bool) (invoker.Explanation, error) {
	if !stored.NeedsNoVM {
		return s.invoker.Explain(ctx, stored.Request, wait)
	}
	e := blank(stored.Request.Action.FullName(), stored.Request.Namespace)
	e.Kind, e.Version = "built in", stored.Request.Action.Version
	e.State, e.Reason, e.Next = invoker.NoSnapshot, "the server answers it without a VM", "Nothing."
	return e, nil
}

func (s server) explainSequence(ctx context.Context, sequence Stored, wait bool) (Explanation, error) {
	action, caller := sequence.Request.Action, sequence.Request.Namespace
	e := Explanation{Explanation: blank(action.FullName(), caller)}
	e.Kind, e.Version, e.Warnings = action.Kind, action.Version, append(e.Warnings, invoker.UnknownAnnotations(action.Annotations)...)
	for _, annotation := range action.Annotations {
		if invoker.IsOurs(annotation.Key) {
			e.Warnings = append(e.Warnings, fmt.Sprintf("The annotation %s has no effect on a sequence. Put it on its actions.", annotation.Key))
		}
	}
	if err := s.walk(ctx, sequence, func(fullName string, stored Stored) (err error) {
		step := blank(fullName, caller)
		if stored.Request.Action != nil {
			step, err = s.explainAction(ctx, stored, wait)
		} else {
			step.Fail(snapshotter.Diagnosis{Stage: snapshotter.OfSettings, Error: "the action does not exist"})
			step.Next = "Create it, or update the sequence without it."
		}
		e.Steps = append(e.Steps, step)
		return err
	}); err != nil {
		return e, err
	}
	e.State, e.Next = snapshotter.Ready, "Nothing. A sequence has no snapshot of its own, and each of its actions has one."
	for _, step := range e.Steps {
		if slices.Index(byConcern, step.State) < slices.Index(byConcern, e.State) {
			e.State, e.Reason, e.Next = step.State, "as for its step /"+step.Action, "For /"+step.Action+": "+step.Next
		}
	}
	return e, nil
}

func blank(fullName, caller string) invoker.Explanation {
	return invoker.Explanation{Status: snapshotter.Status{Action: fullName, Namespace: caller}, Warnings: []string{}, Calls: []invoker.PastCall{}}
}
