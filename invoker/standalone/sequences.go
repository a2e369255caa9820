package standalone

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/store"
)

// maxSequence bounds the actions that one call runs, through all its nested sequences.
const maxSequence = 50

var (
	errTooLong     = badRequest("Too many actions in the sequence.")
	errLoop        = badRequest("Sequence may not refer to itself.")
	errNoComponent = badRequest("Sequence component does not exist.")
)

// A course is how far a walk through a sequence has come. It is checked when the sequence is stored and again when it
// runs, since its components and the bindings that lead to them can change in between.
type course struct {
	actions int
	// within has the sequences that the walk is in, outermost first.
	within []name
	// nest is set within a composition, and tally for a conductor that one has called.
	nest  *nest
	tally *tally
}

// admit refuses a component that would make the walk endless or too long.
func (c *course) admit(t *target) error {
	if slices.Contains(c.within, t.name()) {
		return errLoop
	}
	if c.actions >= maxSequence || len(c.within) > maxSequence {
		return errTooLong
	}
	return nil
}

// enter notes that the walk is in a sequence, until leave is called.
func (c *course) enter(sequence name) (leave func()) {
	c.within = append(c.within, sequence)
	return func() { c.within = c.within[:len(c.within)-1] }
}

// ownComponents checks the names that the user has sent, and spells them out in place.
func (u user) ownComponents(components []string) error {
	if len(components) == 0 {
		return badRequest("No component specified for the sequence.")
	} else if len(components) > maxSequence {
		return errTooLong
	}
	for i, text := range components {
		n, err := parseName(text)
		if err != nil {
			return malformed(err)
		}
		components[i] = "/" + u.qualify(n).String()
	}
	return nil
}

// checkSequence walks one that has been stored in this transaction, so that a way back to it can be followed.
func checkSequence(tx store.Tx, sequence *actionDoc, c *course) error {
	defer c.enter(sequence.name())()
	for _, component := range sequence.Exec.Components {
		t, err := c.next(component, func(n name) (*target, error) { return resolveAction(tx, c.within[0].namespace(), n) })
		if err != nil {
			return err
		}
		if !t.isSequence() {
			c.actions++
		} else if err := checkSequence(tx, &t.actionDoc, c); err != nil {
			return err
		}
	}
	return nil
}

// next finds a component and admits it.
func (c *course) next(component string, find func(name) (*target, error)) (*target, error) {
	n, err := parseName(component)
	if err != nil {
		return nil, err
	}
	t, err := find(n)
	if missing(err) {
		return nil, errNoComponent
	} else if err != nil {
		return nil, err
	}
	return t, c.admit(t)
}

// loadNext calls load for the next step of a sequence or a composition. The room of the step before is left first, or they
// could wait for each other, and a large input waits in a buffer meanwhile.
func (s *Server) loadNext(input *json.RawMessage, leave func(), load func(size int64) (*target, error)) (*target, error) {
	size := int64(len(*input))
	if size <= usualCall {
		leave()
		return load(size)
	}
	held := s.memory.buffers.New()
	defer held.Close()
	if _, err := held.Write(*input); err != nil {
		return nil, err
	}
	*input = nil
	leave()
	t, err := load(size)
	if err != nil {
		return nil, err
	}
	if *input, err = held.Bytes(); err != nil {
		t.leave()
	}
	return t, err
}

// laterSteps gives the actions that those components lead to, so that their VMs can be restored ahead. It stops at one that
// cannot be read, which the sequence will meet itself.
func (s *Server) laterSteps(ctx context.Context, u user, components []string) iter.Seq[invoker.Request] {
	return func(yield func(invoker.Request) bool) {
		for left := maxSequence; left > 0 && len(components) > 0; left-- {
			n, err := parseName(components[0])
			if err != nil {
				return
			}
			t, err := s.loadOnce(ctx, u.namespace, n)
			if err != nil {
				return
			}
			if components = slices.Concat(t.Exec.Components, components[1:]); t.isSequence() || t.isAlarmFeed() {
				continue
			}
			if s.memory.code.keep(t.code); !yield(t.request(u)) {
				return
			}
		}
	}
}

// runSequence gives each component the result of the one before, and stops at the first that fails. The record's logs
// are the IDs of the components, and its duration is the sum of theirs.
func (s *Server) runSequence(st *step, c *course) *whisk.Activation {
	defer c.enter(st.target.name())()
	a := st.newActionRecord()
	limits := st.target.Limits
	limits.MemoryMB = 0
	a.Response.Result, st.input = st.input, nil
	leave := st.target.leave
	defer func() { leave() }()
	for at, component := range st.target.Exec.Components {
		began := time.Now()
		t, err := c.next(component, func(n name) (*target, error) {
			t, err := s.loadNext(&a.Response.Result, leave, func(size int64) (*target, error) { return s.load(st.namespace, n, size) })
			if err == nil {
				leave = t.leave
			}
			return t, err
		})
		if err != nil {
			a.Response = s.explain(err, st.transaction).response()
			break
		}
		next := st.newPart(t, a.Response.Result, began)
		next.later = slices.Concat(st.target.Exec.Components[at+1:], st.later)
		part := s.execute(next, c)
		a.Response = part.Response
		addPart(a, &limits, part)
		// Only a composition can succeed with an error as its result, and OpenWhisk stops at that too.
		if a.Response.Status != whisk.Success || next.isComposite() && member(a.Response.Result, "error") != nil {
			break
		}
	}
	a.End = time.Now().UnixMilli()
	a.Annotations = a.Annotations.With("topmost", st.cause == "")
	if limits.MemoryMB > 0 {
		a.Annotations = a.Annotations.With("limits", limits)
	}
	return a
}

// addPart counts an activation in the record that sums it up, and in that record's limits.
func addPart(whole *whisk.Activation, limits *whisk.Limits, part *whisk.Activation) {
	whole.Logs, whole.Duration = append(whole.Logs, part.ID), whole.Duration+part.Duration
	var used whisk.Limits
	if json.Unmarshal(part.Annotations.Get("limits"), &used) == nil {
		limits.MemoryMB = max(limits.MemoryMB, used.MemoryMB)
	}
}
