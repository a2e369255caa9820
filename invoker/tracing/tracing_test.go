package tracing_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"fireworks/internal/whisk"
	"fireworks/invoker/tracing"
	"fireworks/invoker/tracing/tracingtest"
)

const (
	traceID  = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerID = "00f067aa0ba902b7"
)

var header = http.Header{"Traceparent": {"00-" + traceID + "-" + callerID + "-01"}}

// activate does what a front end and the invoker do together.
func activate(tracer *tracing.Tracer, header http.Header, a *whisk.Activation) {
	span := tracer.Begin(tracer.ParentInHeader(header), tracing.Call{Name: "guest/a", Transaction: "t", Received: time.Now()})
	tracing.From(tracing.With(context.Background(), span)).Phase("run", time.Now())
	span.End(a)
}

func TestSpansReachTheCollectorByEachProtocol(t *testing.T) {
	for _, c := range []struct {
		protocol, path string
		secure         bool
	}{{"", "", false}, {"", "/", false}, {"", "/v1/traces ", false}, {"", "", true}, {"grpc", "", false}, {"grpc", "", true}} {
		t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", c.protocol)
		collector, config := tracingtest.Unstarted(t), tracing.Config{Log: slog.Default()}
		if c.secure {
			collector.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
			collector.StartTLS()
			config.TLS = &tls.Config{RootCAs: collector.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
		} else {
			collector.Start()
		}
		config.Endpoint = collector.URL + c.path
		tracer, err := tracing.Open(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		activate(tracer, header, &whisk.Activation{})
		if tracer.Close(); collector.Tree(callerID) != "guest/a(run)" {
			t.Errorf("%+v gave %q", c, collector.Tree(callerID))
		}
	}
}

func TestASpanSaysWhatRanAndQuotesNothingOfIt(t *testing.T) {
	t.Setenv("OTEL_SERVICE_NAME", "mine")
	collector := tracingtest.Start(t)
	tracer := collector.Tracer(t)
	activate(tracer, http.Header{"Traceparent": header["Traceparent"], "Baggage": {"key=secret"}}, &whisk.Activation{
		ID: "id", Namespace: "guest", Subject: "secret", Version: "0.0.2", Response: whisk.Failure(whisk.DeveloperError, "secret"), Logs: []string{"secret"},
		Annotations: whisk.KeyValues{}.With("kind", "nodejs:20").With("fireworks", map[string]string{"start": "cold", "vm": "v", "reason": "secret"}),
	})
	tracer.Close()
	span := collector.Under(callerID)[0]
	maps.DeleteFunc(span.Attributes, func(key, _ string) bool { return strings.HasPrefix(key, "telemetry.") || key == "host.name" })
	if want := map[string]string{
		"service.name": "mine", "service.version": "", "faas.invocation_id": "id", "fireworks.start": "cold", "fireworks.vm": "v",
		"openwhisk.namespace": "guest", "openwhisk.version": "0.0.2", "openwhisk.kind": "nodejs:20",
		"openwhisk.status": "action developer error", "openwhisk.transaction_id": "t",
	}; !maps.Equal(span.Attributes, want) || !span.Failed || span.Trace != traceID || collector.Saw("secret") {
		t.Errorf("the span is %+v", span)
	}
}

func TestTheCallerDecidesOnSamplingUnlessTheOperatorDoes(t *testing.T) {
	for sampler, want := range map[string]string{"parentbased_always_on": "", "always_on": "guest/a(run)"} {
		t.Setenv("OTEL_TRACES_SAMPLER", sampler)
		collector := tracingtest.Start(t)
		tracer := collector.Tracer(t)
		activate(tracer, http.Header{"Traceparent": {"00-" + traceID + "-" + callerID + "-00"}}, &whisk.Activation{})
		if tracer.Close(); collector.Tree(callerID) != want {
			t.Errorf("%s gave %q", sampler, collector.Tree(callerID))
		}
	}
}

func TestAWrongEndpointIsRefusedWithoutQuotingIt(t *testing.T) {
	for endpoint, want := range map[string]string{
		"localhost:4318": "begins with http://", "127.0.0.1:4317": "begins with http://", "grpc://localhost:4317": "begins with http://", "http://": "begins with http://",
		"http://me:secret@localhost:4318": "OTEL_EXPORTER_OTLP_HEADERS", "http://localhost:4318?key=secret": "OTEL_EXPORTER_OTLP_HEADERS",
	} {
		if _, err := tracing.Open(t.Context(), tracing.Config{Endpoint: endpoint}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", endpoint, err)
		}
	}
}

// An exporter is a collector's behaviour without the network, which simulated time cannot wait for.
type exporter func(context.Context) error

func (e exporter) ExportSpans(ctx context.Context, _ []sdk.ReadOnlySpan) error { return e(ctx) }
func (e exporter) Shutdown(context.Context) error                              { return nil }

func newTracer(t *testing.T, export exporter) (*tracing.Tracer, *bytes.Buffer) {
	log := new(bytes.Buffer)
	tracer, err := tracing.New(t.Context(), export, tracing.Config{Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	return tracer, log
}

func TestACollectorThatNeverAnswersHoldsUpNoActivationAndTheExitOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := make(chan error)
		defer close(answer)
		tracer, log := newTracer(t, func(context.Context) error { return <-answer })
		began := time.Now()
		// These are more than the queue holds.
		for range 6000 {
			activate(tracer, header, &whisk.Activation{})
		}
		running := time.Since(began)
		if tracer.Close(); running != 0 || time.Since(began) != 5*time.Second || !strings.Contains(log.String(), "did not take the last spans") {
			t.Errorf("the activations waited for %v and the exit for %v, with the log %s", running, time.Since(began), log)
		}
	})
}

func TestAnOutageIsLoggedOnceAndSoIsItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers, refused := make(chan error), errors.New("connection refused")
		tracer, log := newTracer(t, func(context.Context) error { return <-answers })
		for _, answer := range []error{nil, refused, refused, refused, nil, nil} {
			activate(tracer, header, &whisk.Activation{})
			answers <- answer
			synctest.Wait()
		}
		tracer.Close()
		if lines := strings.Split(log.String(), "\n"); len(lines) != 3 || !strings.Contains(lines[0], "connection refused") || !strings.Contains(lines[1], "again") {
			t.Errorf("the log is %s", log)
		}
	})
}

func TestWithoutAnEndpointNothingIsAllocated(t *testing.T) {
	tracer, err := tracing.Open(t.Context(), tracing.Config{})
	a := &whisk.Activation{}
	if allocations := testing.AllocsPerRun(10, func() { activate(tracer, header, a) }); allocations > 0 || err != nil {
		t.Errorf("%v allocations, and the error %v", allocations, err)
	}
}

func TestNoProgramInAGuestCarriesOpenTelemetry(t *testing.T) {
	imported, err := exec.Command("go", "list", "-deps", "fireworks/runtimes/agent", "fireworks/runtimes/bridge").Output()
	if err != nil || bytes.Contains(imported, []byte("opentelemetry")) {
		t.Errorf("%v:\n%s", err, imported)
	}
}
