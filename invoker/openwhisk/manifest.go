package openwhisk

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"fireworks/internal/kinds"
)

const (
	manifestTimeout = 5 * time.Second
	// A manifest changes only when the controllers restart. An API that is down is asked ever less often, up to manifestRetry.
	manifestRefresh, manifestRetry = 5 * time.Minute, 30 * time.Second
)

// ReadManifest asks a controller for its kinds. The answer lacks the blackbox images, and any registry that only the
// stock invokers are told of.
func ReadManifest(ctx context.Context, api *http.Client, url string) (m kinds.Manifest, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the cluster's list of kinds could not be read from --api-host (the operator can mend that, or give --runtimes-manifest): %w", err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, manifestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return m, err
	}
	response, err := api.Do(request)
	if err != nil {
		return m, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return m, fmt.Errorf("it answered %d", response.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return m, err
	}
	return kinds.ParseManifest(text)
}

// FollowManifest calls read from time to time until ctx ends. Its result gives the last good answer, and waits only
// while the very first call is under way.
func FollowManifest(ctx context.Context, read func(context.Context) (kinds.Manifest, error), log *slog.Logger) func() (kinds.Manifest, error) {
	type answer struct {
		manifest kinds.Manifest
		err      error
	}
	var last atomic.Pointer[answer]
	tried := make(chan struct{})
	go func() {
		for retry := time.Duration(0); ; {
			manifest, err := read(ctx)
			if before := last.Load(); before == nil {
				last.Store(&answer{manifest, err})
				close(tried)
			} else if err == nil || before.err != nil {
				last.Store(&answer{manifest, err})
			}
			if err == nil {
				retry = 0
			} else {
				if retry == 0 && ctx.Err() == nil {
					log.Warn("could not read the cluster's kinds, and will go on trying", "error", err)
				}
				retry = min(2*retry+time.Second, manifestRetry)
			}
			if !pause(ctx, cmp.Or(retry, manifestRefresh)) {
				return
			}
		}
	}()
	return func() (kinds.Manifest, error) {
		<-tried
		a := last.Load()
		return a.manifest, a.err
	}
}
