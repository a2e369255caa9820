package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"fireworks/cmd/internal/cli"
	"fireworks/invoker/tracing"
)

// tracingSettings say where a server sends the traces of its activations.
type tracingSettings struct{ endpoint, caFile string }

func (s *tracingSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.endpoint, "otlp-endpoint", "", "`URL` of an OpenTelemetry collector, which gets a trace of each activation; port 4317 means gRPC, and any other HTTP")
	flags.StringVar(&s.caFile, "otlp-ca-file", "", "PEM `file` of the authority that signed the collector's certificate")
}

// open returns nil if tracing is off.
func (s *tracingSettings) open(ctx context.Context, log *slog.Logger) (tracer *tracing.Tracer, err error) {
	config := tracing.Config{Endpoint: s.endpoint, Version: version, Log: log}
	if s.caFile != "" {
		if config.TLS, err = cli.Trusting("--otlp-ca-file", s.caFile); err != nil {
			return nil, err
		}
	}
	if tracer, err = tracing.Open(ctx, config); err != nil {
		return nil, fmt.Errorf("--otlp-endpoint: %w", err)
	}
	return tracer, nil
}
