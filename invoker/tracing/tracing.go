// Package tracing makes OpenTelemetry spans of activations. It owns what a span says, how it is joined to the caller's
// trace, and the way to the collector.
//
// A nil *Tracer means that tracing is off. It gives nil spans, and all their methods do nothing.
package tracing

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"fireworks/internal/whisk"
)

// A Parent is the span that an activation belongs to. With the zero value, the activation begins a trace of its own.
type Parent struct{ span trace.SpanContext }

// formats has Zipkin's, which a stock controller uses, and the W3C's. The later one wins if a caller sends both.
var formats = propagation.NewCompositeTextMapPropagator(b3.New(), propagation.TraceContext{})

// ParentInHeader reads an HTTP request's. A malformed one counts as none, as the W3C asks.
func (t *Tracer) ParentInHeader(header http.Header) Parent {
	if t == nil {
		return Parent{}
	}
	return Parent{trace.SpanContextFromContext(formats.Extract(context.Background(), propagation.HeaderCarrier(header)))}
}

// ParentInMessage reads the traceContext of a controller's message, which is an object of headers.
func (t *Tracer) ParentInMessage(traceContext json.RawMessage) Parent {
	var fields map[string]string
	if t == nil || json.Unmarshal(traceContext, &fields) != nil {
		return Parent{}
	}
	header := http.Header{}
	for name, value := range fields {
		header.Set(name, value)
	}
	return t.ParentInHeader(header)
}

// A Call is what is known of an activation before it runs.
type Call struct {
	// Name is the full name of the action or the trigger.
	Name        string
	Transaction string
	Received    time.Time
}

// A Span is one activation. Only the goroutine that runs the activation may use it.
type Span struct {
	tracer trace.Tracer
	span   trace.Span
	// reached is the end of the last phase.
	reached time.Time
}

// Begin starts the span of an activation.
func (t *Tracer) Begin(parent Parent, call Call) *Span {
	if t == nil {
		return nil
	}
	kind := trace.SpanKindServer
	if parent.span.IsValid() && !parent.span.IsRemote() {
		kind = trace.SpanKindInternal
	}
	_, span := t.tracer.Start(trace.ContextWithSpanContext(context.Background(), parent.span), call.Name,
		trace.WithSpanKind(kind), trace.WithTimestamp(call.Received),
		trace.WithAttributes(attribute.String("openwhisk.transaction_id", call.Transaction)))
	return &Span{t.tracer, span, call.Received}
}

// AsParent is for the activations that this one starts.
func (s *Span) AsParent() Parent {
	if s == nil {
		return Parent{}
	}
	return Parent{s.span.SpanContext()}
}

type spanKey struct{}

// With is how a front end gives the span to the invoker, which adds the phases.
func With(ctx context.Context, s *Span) context.Context {
	if s == nil {
		return ctx
	}
	return context.WithValue(ctx, spanKey{}, s)
}

// From returns the span that With was given, or nil.
func From(ctx context.Context) *Span {
	s, _ := ctx.Value(spanKey{}).(*Span)
	return s
}

// Phase adds a span that lasts from the end of the last phase until that time.
func (s *Span) Phase(name string, until time.Time) {
	if s == nil || !s.span.IsRecording() {
		return
	}
	_, phase := s.tracer.Start(trace.ContextWithSpan(context.Background(), s.span), name, trace.WithTimestamp(s.reached))
	phase.End(trace.WithTimestamp(until))
	s.reached = until
}

// End queues the span for the collector, and does not wait. Of the record it takes only names, IDs and the status: the
// result, the logs and the reason for a cold start can all quote a secret.
func (s *Span) End(a *whisk.Activation) {
	if s == nil || !s.span.IsRecording() {
		return
	}
	var kind string
	var report struct{ Start, VM string }
	// A trigger's record has neither of these, and a sequence's has no report.
	_ = json.Unmarshal(a.Annotations.Get("kind"), &kind)
	_ = json.Unmarshal(a.Annotations.Get("fireworks"), &report)
	status := a.Response.Status.String()
	for _, known := range []attribute.KeyValue{
		attribute.String("faas.invocation_id", a.ID),
		attribute.String("openwhisk.namespace", a.Namespace),
		attribute.String("openwhisk.version", a.Version),
		attribute.String("openwhisk.kind", kind),
		attribute.String("openwhisk.status", status),
		attribute.String("fireworks.start", report.Start),
		attribute.String("fireworks.vm", report.VM),
	} {
		if known.Value.AsString() != "" {
			s.span.SetAttributes(known)
		}
	}
	if a.Response.Status != whisk.Success {
		s.span.SetStatus(codes.Error, status)
	}
	s.span.End()
}
