package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// loggedErrors has few labels, since every message is a constant and what varies is in its attributes.
var loggedErrors = prometheus.NewCounterVec(prometheus.CounterOpts{
	Name: "fireworks_errors_total", Help: "Errors of the platform, by their message in the log.",
}, []string{"message"})

type countingHandler struct{ slog.Handler }

func (h countingHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelError {
		loggedErrors.WithLabelValues(record.Message).Inc()
	}
	return h.Handler.Handle(ctx, record)
}

func (h countingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return countingHandler{h.Handler.WithAttrs(attrs)}
}

// newLog writes for a person at a terminal.
func newLog(timestamps bool) *slog.Logger {
	return slog.New(countingHandler{slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey && !timestamps || a.Value.Kind() == slog.KindString && a.Value.String() == "" {
			return slog.Attr{}
		}
		return a
	}})})
}

// newJSONLog writes for a log collector.
func newJSONLog() *slog.Logger { return slog.New(countingHandler{slog.NewJSONHandler(os.Stderr, nil)}) }

func metricsHandler(invoker prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(invoker, loggedErrors, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// unless answers a probe with the problem, if there is one, and otherwise leaves it to the handler.
func unless(problem func() error, handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := problem(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			handler.ServeHTTP(w, r)
		}
	}
}
