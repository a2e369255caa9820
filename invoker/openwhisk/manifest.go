package openwhisk

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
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
	text, err := readRoot(ctx, api, url)
	if err != nil {
		return m, err
	}
	return kinds.ParseManifest(text)
}

// ReadHighestLimits asks a controller how high an action's time and memory limits may be. It returns OpenWhisk's usual ones for
// what it is not told, also with an error.
func ReadHighestLimits(ctx context.Context, api *http.Client, url string) (whisk.Limits, error) {
	var root struct {
		Limits struct {
			Duration int `json:"max_action_duration"`
			Memory   int `json:"max_action_memory"`
		}
	}
	text, err := readRoot(ctx, api, url)
	if err == nil {
		err = json.Unmarshal(text, &root)
	}
	limits := whisk.HighestLimits
	limits.TimeoutMs, limits.MemoryMB = cmp.Or(root.Limits.Duration, limits.TimeoutMs), cmp.Or(root.Limits.Memory>>20, limits.MemoryMB)
	return limits, err
}

func readRoot(ctx context.Context, api *http.Client, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, manifestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := api.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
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
