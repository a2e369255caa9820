package tracing

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/credentials"
)

const (
	// flushTime is how long a collector can hold up the end of the process.
	flushTime = 5 * time.Second
	// queueLength is four times the SDK's usual one, since an activation makes about seven spans.
	queueLength = 8192
	// grpcPort is the one that is registered for OTLP over gRPC.
	grpcPort   = "4317"
	tracesPath = "/v1/traces"
)

// Config says where spans go. The SDK reads the rest from its OTEL_* variables.
type Config struct {
	// Endpoint is the collector's URL.
	Endpoint string
	// TLS, if it is set, takes the place of the SDK's settings for an https URL.
	TLS     *tls.Config
	Version string
	Log     *slog.Logger
}

// A Tracer sends spans in the background. While its queue is full, new ones are dropped.
type Tracer struct {
	tracer   trace.Tracer
	provider *sdk.TracerProvider
	log      *slog.Logger
}

// Open makes no connection, so it works while the collector is down. Without an endpoint it returns nil.
func Open(ctx context.Context, config Config) (*Tracer, error) {
	if config.Endpoint == "" {
		return nil, nil
	}
	exporter, err := newExporter(ctx, config)
	if err != nil {
		return nil, err
	}
	return New(ctx, exporter, config)
}

// New is Open with any exporter, in the place of the endpoint.
func New(ctx context.Context, exporter sdk.SpanExporter, config Config) (*Tracer, error) {
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "fireworks"), attribute.String("service.version", config.Version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(queueLength))
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(service), sdk.WithBatcher(&loggingExporter{SpanExporter: exporter, log: config.Log}, batching...))
	return &Tracer{provider.Tracer("fireworks"), provider, config.Log}, nil
}

// Close sends the spans that have ended. A collector that does not take them is no failure of the command's.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.log.Warn("the collector did not take the last spans", "waited", flushTime, "error", err)
	}
}

// parseEndpoint does not quote the URL in its errors, since it may hold a password.
func parseEndpoint(text string) (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimSpace(text))
	if err != nil || endpoint.Hostname() == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("give a URL that begins with http:// or https://, such as http://localhost:4318")
	} else if endpoint.User != nil || endpoint.RawQuery != "" {
		return nil, errors.New("a login or a query in the URL would not be sent: put the collector's key in OTEL_EXPORTER_OTLP_HEADERS")
	}
	return endpoint, nil
}

func newExporter(ctx context.Context, config Config) (sdk.SpanExporter, error) {
	endpoint, err := parseEndpoint(config.Endpoint)
	if err != nil {
		return nil, err
	} else if config.TLS != nil && endpoint.Scheme != "https" {
		return nil, errors.New("a certificate authority is given, but the URL does not begin with https://")
	}
	usual := "http/protobuf"
	if endpoint.Port() == grpcPort {
		usual = "grpc"
	}
	switch protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), usual); protocol {
	case "grpc":
		options := []otlptracegrpc.Option{otlptracegrpc.WithEndpointURL(endpoint.String())}
		if config.TLS != nil {
			options = append(options, otlptracegrpc.WithTLSCredentials(credentials.NewTLS(config.TLS)))
		}
		return otlptracegrpc.New(ctx, options...)
	case "http/protobuf":
		endpoint.Path = strings.TrimSuffix(strings.TrimRight(endpoint.Path, "/"), tracesPath) + tracesPath
		options := []otlptracehttp.Option{otlptracehttp.WithEndpointURL(endpoint.String())}
		if config.TLS != nil {
			options = append(options, otlptracehttp.WithTLSClientConfig(config.TLS))
		}
		return otlptracehttp.New(ctx, options...)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL asks for %q: use http/protobuf or grpc", protocol)
	}
}

// A loggingExporter writes one line when the collector stops taking spans, and one when it takes them again. The SDK would
// print a line for each batch, and not in the log's format.
type loggingExporter struct {
	sdk.SpanExporter
	log     *slog.Logger
	failing atomic.Bool
}

func (e *loggingExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	if failed := e.failing.Swap(err != nil); err != nil && !failed {
		e.log.Warn("the collector does not take spans, so they are dropped: check --otlp-endpoint", "error", err)
	} else if err == nil && failed {
		e.log.Info("the collector takes spans again")
	}
	return nil
}
