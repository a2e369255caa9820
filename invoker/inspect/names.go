package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"fireworks/invoker"
)

// usualNamespace is the first of a standalone server, and of OpenWhisk's own set-ups.
const usualNamespace = "guest"

// maxSteps is above the length of any sequence that runs, and ends the walk through one that has come to hold itself.
const maxSteps = 200

// ErrNoSuchAction is a Catalog's answer for a name that leads to none.
var ErrNoSuchAction = errors.New("there is no action")

// A Catalog is a front end's actions.
type Catalog interface {
	// LookUp takes a full name without its first slash, and the namespace that would call it.
	LookUp(ctx context.Context, fullName, caller string) (Stored, error)
}

// Stored is an action as a name leads to it.
type Stored struct {
	// Request is a call with the default parameters only. That of a sequence has no code.
	Request invoker.Request
	// Components has the full names of a sequence's steps, and is nil for any other action.
	Components []string
	// NeedsNoVM is set for an action that the front end answers itself.
	NeedsNoVM bool
}

// A Name is an action's as a person has typed it, with the namespace that they have chosen, if any.
type Name struct{ Action, Namespace string }

// meanings returns the full names that it may stand for. What wsk would take it for is first, and then a full name as
// the commands print it, without a slash in front.
func (n Name) meanings() (fullNames []string) {
	namespace := cmp.Or(n.Namespace, usualNamespace)
	text, isFull := strings.CutPrefix(strings.TrimSpace(n.Action), "/")
	parts := strings.Split(text, "/")
	if slices.Contains(parts, "") {
		return nil
	}
	if !isFull && len(parts) <= 2 {
		fullNames = append(fullNames, namespace+"/"+text)
	}
	if parts[0] == "_" {
		parts[0] = namespace
	}
	if len(parts) == 2 || len(parts) == 3 {
		fullNames = append(fullNames, strings.Join(parts, "/"))
	}
	return fullNames
}

func (s server) find(ctx context.Context, n Name) (Stored, error) {
	meanings := n.meanings()
	if len(meanings) == 0 {
		return Stored{}, fmt.Errorf("%w '%s': a name is ACTION, PACKAGE/ACTION, or one of them after /NAMESPACE/", ErrNoSuchAction, n.Action)
	}
	for _, fullName := range meanings {
		owner, _, _ := strings.Cut(fullName, "/")
		if stored, err := s.catalog.LookUp(ctx, fullName, cmp.Or(n.Namespace, owner)); !errors.Is(err, ErrNoSuchAction) {
			return stored, err
		}
	}
	tried := "/" + strings.Join(meanings, " or /")
	if n.Namespace != "" {
		tried += " that " + n.Namespace + " may call"
	}
	return Stored{}, fmt.Errorf("%w %s: wsk action list shows the names", ErrNoSuchAction, tried)
}

// walk visits a sequence's steps in the order in which they run, through the sequences that it holds. A step that
// does not exist has no Request.Action.
func (s server) walk(ctx context.Context, sequence Stored, visit func(fullName string, step Stored) error) error {
	pending := sequence.Components
	for count := 0; len(pending) > 0; count++ {
		if count == maxSteps {
			return fmt.Errorf("the sequence /%s is too long to run, or holds itself", sequence.Request.Action.FullName())
		}
		fullName := strings.TrimPrefix(pending[0], "/")
		step, err := s.catalog.LookUp(ctx, fullName, sequence.Request.Namespace)
		if err != nil && !errors.Is(err, ErrNoSuchAction) {
			return err
		}
		if pending = slices.Concat(step.Components, pending[1:]); step.Components == nil {
			if err := visit(fullName, step); err != nil {
				return err
			}
		}
	}
	return nil
}

// actionsOf returns the names under which a call of that action runs: its own, which a binding hides, or its steps'.
func (s server) actionsOf(ctx context.Context, n Name) ([]string, error) {
	stored, err := s.find(ctx, n)
	if err != nil {
		return nil, err
	}
	actions := []string{stored.Request.Action.FullName()}
	err = s.walk(ctx, stored, func(fullName string, step Stored) error {
		if step.Request.Action != nil {
			fullName = step.Request.Action.FullName()
		}
		actions = append(actions, fullName)
		return nil
	})
	return actions, err
}
