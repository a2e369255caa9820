package platform

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"fireworks/runtimes"
)

// mendImages builds damaged images again until stop is called. A server may not otherwise look at one for a day, since its
// snapshots need only the root.
func mendImages(cache *runtimes.Cache, log *slog.Logger) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() {
		for ticks := time.Tick(time.Minute); ctx.Err() == nil; {
			for _, kind := range cache.Built() {
				if _, err := cache.Get(ctx, kind); err != nil && ctx.Err() == nil {
					log.Error("a guest image is damaged", "kind", kind.Name, "error", err)
				}
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() error { cancel(); working.Wait(); return nil }
}
