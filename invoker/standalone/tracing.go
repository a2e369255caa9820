package standalone

import "fireworks/invoker/tracing"

// beginSpan starts the span of an action's or a trigger's activation, and makes it the parent of all that the origin
// starts from now on.
func (s *Server) beginSpan(o *origin, n name) *tracing.Span {
	if s.config.Tracer == nil {
		return nil
	}
	span := s.config.Tracer.Begin(o.parent, tracing.Call{Name: n.String(), Transaction: o.transaction, Received: o.received})
	o.parent = span.AsParent()
	return span
}
