package invoker

import (
	"context"
	"errors"
	"testing"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/oci"
)

// A slowRegistry serves every image once it is closed.
type slowRegistry chan struct{}

func (slowRegistry) Check(context.Context, oci.Request) (bool, error) { return true, nil }

func (r slowRegistry) Get(ctx context.Context, request oci.Request) (oci.Image, error) {
	select {
	case <-r:
		return oci.Image{}, nil
	case <-ctx.Done():
		return oci.Image{}, &oci.PullError{Reference: request.Reference, Pending: true}
	}
}

func TestASlowRegistryHoldsUpNeitherOtherDeploymentsNorAController(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		registry, began := make(slowRegistry), time.Now()
		w.config.Pulled, w.config.HasController = registry, true
		w.restart()
		t, i := w.t, w.Invoker
		request := Request{Action: &whisk.Action{Path: "a", Name: "b", Kind: kinds.Blackbox, Image: "c", Limits: whisk.DefaultLimits}}
		pulling, ok := errors.AsType[*Pulling](i.Anticipate(t.Context(), request))
		if !ok || time.Since(began) > time.Second {
			t.Fatalf("got %v after %v", pulling, time.Since(began))
		}
		w.equal("what explain says", w.explain(request, false).Reason, "its image is being pulled")
		began = time.Now()
		if got := i.Invoke(t.Context(), request).Response; got.Status != whisk.DeveloperError || time.Since(began) > 61*time.Second {
			t.Errorf("got %v, %s after %v", got.Status, got.Result, time.Since(began))
		}
		close(registry)
		if err := pulling.Await(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
