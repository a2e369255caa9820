// Package tracingtest has an OTLP receiver for tests. It listens on the loopback, and decodes with OpenTelemetry's own types.
package tracingtest

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"fireworks/invoker/tracing"
)

// A Span is one that has been received. Its IDs are in hex, and its attributes include its resource's.
type Span struct {
	Name, Trace, ID, Parent string
	Start, End              time.Time
	Attributes              map[string]string
	Failed                  bool
}

// A Collector takes OTLP over HTTP and over gRPC, on one port.
type Collector struct {
	otlp.UnimplementedTraceServiceServer
	*httptest.Server

	mu    sync.Mutex
	spans []Span
	raw   []byte
}

// Unstarted returns a collector whose Server the test has to start. It stops with the test.
func Unstarted(t testing.TB) *Collector {
	c, overGRPC, routes := new(Collector), grpc.NewServer(), http.NewServeMux()
	otlp.RegisterTraceServiceServer(overGRPC, c)
	routes.Handle("POST /"+otlp.TraceService_ServiceDesc.ServiceName+"/", overGRPC)
	routes.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		var request otlp.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err = cmp.Or(err, proto.Unmarshal(body, &request)); err == nil {
			_, err = c.Export(r.Context(), &request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	c.Server = httptest.NewUnstartedServer(routes)
	c.EnableHTTP2, c.Config.Protocols = true, new(http.Protocols)
	c.Config.Protocols.SetHTTP1(true)
	c.Config.Protocols.SetHTTP2(true)
	c.Config.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(c.Close)
	return c
}

// Start returns a collector without TLS.
func Start(t testing.TB) *Collector {
	c := Unstarted(t)
	c.Start()
	return c
}

// Tracer returns one that sends here. Its spans have arrived when its Close returns.
func (c *Collector) Tracer(t testing.TB) *tracing.Tracer {
	tracer, err := tracing.Open(t.Context(), tracing.Config{Endpoint: c.URL, Log: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tracer.Close)
	return tracer
}

// Export implements OTLP's service.
func (c *Collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (_ *otlp.ExportTraceServiceResponse, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range request.ResourceSpans {
		for _, scope := range source.ScopeSpans {
			for _, s := range scope.Spans {
				attributes := map[string]string{}
				for _, pair := range slices.Concat(source.Resource.GetAttributes(), s.Attributes) {
					attributes[pair.Key] = pair.Value.GetStringValue()
				}
				c.spans = append(c.spans, Span{
					s.Name, hex.EncodeToString(s.TraceId), hex.EncodeToString(s.SpanId), hex.EncodeToString(s.ParentSpanId),
					time.Unix(0, int64(s.StartTimeUnixNano)), time.Unix(0, int64(s.EndTimeUnixNano)),
					attributes, s.Status.GetCode() == spans.Status_STATUS_CODE_ERROR,
				})
			}
		}
	}
	c.raw, err = proto.MarshalOptions{}.MarshalAppend(c.raw, request)
	return &otlp.ExportTraceServiceResponse{}, err
}

// Saw reports whether the text is anywhere in what has been received.
func (c *Collector) Saw(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Contains(string(c.raw), text)
}

// Under returns the children of the span with that ID, in the order of their starts. With "" it returns the roots.
func (c *Collector) Under(parent string) []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	children := slices.DeleteFunc(slices.Clone(c.spans), func(s Span) bool { return s.Parent != parent })
	slices.SortStableFunc(children, func(a, b Span) int { return a.Start.Compare(b.Start) })
	return children
}

// Tree writes all that is under a span as "a(b, c), d". A span that has failed has a "!" after its name.
func (c *Collector) Tree(parent string) string {
	var names []string
	for _, s := range c.Under(parent) {
		if s.Failed {
			s.Name += "!"
		}
		if below := c.Tree(s.ID); below != "" {
			s.Name += "(" + below + ")"
		}
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}
