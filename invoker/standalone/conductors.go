package standalone

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"fireworks/internal/whisk"
)

const (
	// maxTurns bounds how often conductors run in a composition and in those that it calls directly. As in OpenWhisk, their other
	// components may be as many as a sequence's.
	maxTurns = 2*maxSequence + 1
	// OpenWhisk counts anew within a sequence, so a conductor that calls itself through one would never end. These bound all that
	// is within the outermost composition.
	maxNestedTurns, maxNesting = maxSequence * maxTurns, maxTurns
)

const compositionTooLong = "Too many actions in the composition."

// isConductor reports whether the action says, each time that it runs, which one is to run next.
func (doc *actionDoc) isConductor() bool {
	return !doc.isSequence() && doc.Annotations.Truthy("conductor", false)
}

// A tally is shared by a composition and those that it calls directly.
type tally struct{ turns, components int }

// A nest is shared by all compositions within the outermost, through sequences too.
type nest struct{ turns, depth int }

// A composition is one call of a conductor action: turns of the conductor, with a component between each two.
type composition struct {
	*Server
	*step
	record *whisk.Activation
	limits whisk.Limits
	tally  *tally
	nest   *nest
	// value is on its way from one activation to the next.
	value json.RawMessage
	// leave gives back the room of the last activation.
	leave func()
}

// runComposition gives a record like a sequence's. Each turn runs the conductor as it was at the start, since another version
// might misread its state.
func (s *Server) runComposition(st *step, c *course) *whisk.Activation {
	p := &composition{
		Server: s, step: st, record: st.newActionRecord(), limits: st.target.Limits,
		tally: c.tally, nest: c.nest, value: st.input, leave: st.target.leave,
	}
	if p.tally == nil {
		p.tally = &tally{}
	}
	if p.nest == nil {
		p.nest = &nest{}
	}
	// OpenWhisk gives a conductor nothing of an array, which only a sequence can bring.
	if st.input = nil; isArray(p.value) {
		p.value = raw(object{})
	}
	p.nest.depth++
	for ended := false; !ended; {
		var err error
		if ended, err = p.turn(); err != nil {
			p.record.Response, ended = s.explain(err, st.transaction).response(), true
		}
	}
	p.nest.depth--
	p.leave()
	p.limits.Concurrency = whisk.DefaultLimits.Concurrency
	p.record.End = time.Now().UnixMilli()
	p.record.Annotations = p.record.Annotations.With("topmost", st.cause == "").With("limits", p.limits)
	return p.record
}

// turn runs the conductor, and then the component that it asks for, if it asks for one.
func (p *composition) turn() (ended bool, err error) {
	if p.tally.turns >= maxTurns || p.nest.turns >= maxNestedTurns || p.nest.depth > maxNesting {
		return true, badRequest(compositionTooLong)
	}
	p.tally.turns++
	p.nest.turns++
	conductor, err := p.advance(p.readmit)
	if err != nil {
		return true, err
	}
	response := p.run(conductor, conducting, &course{})
	next, err := whisk.ParseObject(response.Result)
	switch {
	case response.Status != whisk.Success:
		p.record.Response = response
		return true, nil
	case err != nil:
		p.record.Response = whisk.Failure(whisk.DeveloperError, "A conductor action must return an object, and this one returned an array.")
		return true, nil
	case next.Get("action") == nil && next.Get("params") == nil:
		p.record.Response = whisk.Response{Result: response.Result}
		return true, nil
	case next.Get("action") == nil:
		p.record.Response = whisk.Response{Result: boxed(next.Get("params"), "value")}
		return true, nil
	}

	// The component may take long, and be a composition with a state of its own.
	state := p.memory.buffers.New()
	defer state.Close()
	if _, err := state.Write(boxed(next.Get("state"), "state")); err != nil {
		return true, err
	}
	p.value = boxed(next.Get("params"), "value")
	if err := p.call(slices.Clone(next.Get("action"))); err != nil {
		return true, err
	}
	kept, err := state.Bytes()
	if err != nil {
		return true, err
	}
	return false, p.addState(kept)
}

// boxed makes an object of any value, or of none.
func boxed(value json.RawMessage, key string) json.RawMessage {
	if value == nil {
		return raw(object{})
	} else if isObject(value) {
		return value
	}
	return whisk.KeyValues{{Key: key, Value: value}}.Object()
}

func (p *composition) addState(state json.RawMessage) error {
	result, _ := whisk.ParseObject(p.value) // Both are objects that have been parsed before.
	kept, _ := whisk.ParseObject(state)
	params := whisk.Merge(result, kept)
	p.value = params.Object()
	return checkSize("A component's result with the conductor's state is", params, p.config.MaxPayload)
}

// call runs a component. If it cannot, the conductor hears why in place of a result, unless that is the server's fault.
func (p *composition) call(action json.RawMessage) error {
	tell := func(format string, args ...any) error {
		p.value = raw(object{"error": fmt.Sprintf(format, args...)})
		return nil
	}
	n, valid := p.componentName(action)
	if !valid {
		return tell("Failed to parse action name from json value %s during composition.", action)
	} else if p.tally.components >= maxSequence {
		return tell(compositionTooLong)
	}
	t, err := p.advance(func(size int64) (*target, error) { return p.load(p.namespace, n, size) })
	switch {
	case isForbidden(err):
		return tell("Failed entitlement check for action with name '%s' during composition.", n)
	case missing(err):
		return tell("Failed to resolve action with name '%s' during composition.", n)
	case err != nil:
		return err
	}
	within := &course{nest: p.nest}
	if t.isConductor() {
		within.tally = p.tally
	} else {
		p.tally.components++
	}
	if p.value = p.run(t, conducted, within).Result; !isObject(p.value) {
		return tell("The action '%s' returned an array, and a conductor action takes only objects.", n)
	}
	return nil
}

// componentName takes a name as wsk does: without a slash in front, it is in the caller's namespace unless it has three parts.
func (u user) componentName(action json.RawMessage) (name, bool) {
	text, _ := asString(action)
	if !strings.HasPrefix(text, "/") && strings.Count(text, "/") < 2 {
		text = u.namespace + "/" + text
	}
	n, err := parseName(text)
	return u.qualify(n), err == nil
}

// advance trades the room of the last activation for that of the next.
func (p *composition) advance(load func(size int64) (*target, error)) (*target, error) {
	t, err := p.loadNext(&p.value, p.leave, load)
	if err == nil {
		p.leave = t.leave
	}
	return t, err
}

// readmit waits for room for another turn of the conductor.
func (p *composition) readmit(size int64) (_ *target, err error) {
	t := *p.target
	t.leave, err = p.memory.calls.passCall(p.ctx, p.namespace, size, func() (whisk.KeyValues, error) { return t.Parameters, nil }, func() {})
	return &t, err
}

func (p *composition) run(t *target, r role, c *course) whisk.Response {
	st := p.newPart(t, p.value, time.Now())
	st.role, p.value = r, nil
	part := p.execute(st, c)
	addPart(p.record, &p.limits, part)
	return part.Response
}
