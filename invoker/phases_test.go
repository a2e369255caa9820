package invoker

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
	"fireworks/invoker/tracing"
	"fireworks/sandbox"
)

// phasesOf calls an action, and returns each phase with the time that it took. They must follow each other without a gap.
func (w *world) phasesOf(name string, lasts time.Duration) string {
	spans := keptSpans{tracetest.NewInMemoryExporter()}
	tracer, err := tracing.New(w.t.Context(), spans, tracing.Config{Log: w.config.Log})
	w.check(err)
	r := w.read(name)
	time.Sleep(time.Millisecond)
	w.send(tracing.With(w.t.Context(), tracer.Begin(tracing.Parent{}, tracing.Call{Received: r.Received})), r, lasts)
	tracer.Close()
	var phases []string
	reached := r.Received
	for _, span := range spans.GetSpans() {
		w.equal("the gap before "+span.Name, span.StartTime.Sub(reached), "0s")
		phases, reached = append(phases, fmt.Sprint(span.Name, " ", span.EndTime.Sub(span.StartTime))), span.EndTime
	}
	return strings.Join(phases, ", ")
}

// keptSpans does not forget them at the end.
type keptSpans struct{ *tracetest.InMemoryExporter }

func (keptSpans) Shutdown(context.Context) error { return nil }

func TestPhasesLastAsLongAsWhatTheyName(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.deploy("n/a", "a")
		w.deploy("n/cold", "cold", func(a *whisk.Action) { a.Annotations = a.Annotations.With("fireworks-snapshot", false) })
		time.Sleep(time.Minute)
		w.equal("a restore", w.phasesOf("n/a", 3*time.Second), "prepare 1ms, wait 0s, start restore 10ms, enter 0s, run 3s")

		w.locked(func() {
			w.behave = func(_ *model, lasts time.Duration) (time.Duration, rpc.Reply) {
				w.behave = nil
				return lasts, rpc.Faulted(wire.FaultGone)
			}
		})
		w.equal("after a VM that has gone", w.phasesOf("n/a", time.Second),
			"prepare 1ms, wait 0s, start hot 0s, enter 0s, prepare 0s, wait 0s, start restore 10ms, enter 0s, run 1s")

		var other sync.WaitGroup
		other.Go(func() { w.call("n/a", 5*time.Second) })
		w.equal("a cold start behind another call", w.phasesOf("n/cold", time.Second),
			"prepare 1ms, wait 4.999s, start cold 10ms, load 1s, enter 0s, run 1s")
		other.Wait()

		w.put("n/broken", "broken")
		w.locked(func() {
			w.fault = func(step string) error { return map[string]error{"load": sandbox.ErrLost}[step] }
		})
		w.equal("a load that fails", w.phasesOf("n/broken", time.Second), "prepare 1ms, wait 0s, start cold 10ms, load 0s")
	})
}
