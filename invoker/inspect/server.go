package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

// An Invoker is what is looked into.
type Invoker interface {
	Activity() invoker.Activity
	Builds() []snapshotter.Status
	Explain(ctx context.Context, request invoker.Request, wait bool) (invoker.Explanation, error)
	Follow(actions []string) *invoker.Follower
}

// retryAfter spaces the looks at an action for which there is no event to wait on.
const retryAfter = 200 * time.Millisecond

type server struct {
	invoker Invoker
	catalog Catalog
}

// Serve answers on a socket in the process's scratch folder, until stop is called.
func Serve(scratch string, inside Invoker, catalog Catalog, log *slog.Logger) (stop func() error, err error) {
	listener, err := through(scratch, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path})
	})
	if err != nil {
		return nil, err
	}
	// The path that it knows leads nowhere by now.
	listener.SetUnlinkOnClose(false)
	path := filepath.Join(scratch, socketName)
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s, routes := server{inside, catalog}, http.NewServeMux()
	routes.HandleFunc("GET /activity", func(w http.ResponseWriter, _ *http.Request) { answer(w, inside.Activity(), nil) })
	routes.HandleFunc("GET /builds", func(w http.ResponseWriter, _ *http.Request) { answer(w, inside.Builds(), nil) })
	routes.HandleFunc("GET /explanation", s.serveExplanation)
	routes.HandleFunc("GET /lines", s.serveLines)
	web := &http.Server{Handler: routes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
	go func() { _ = web.Serve(listener) }()
	return func() error { return errors.Join(os.Remove(path), web.Close()) }, nil
}

func answer(w http.ResponseWriter, value any, err error) {
	switch {
	case errors.Is(err, ErrNoSuchAction):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		_ = json.NewEncoder(w).Encode(value) // The client may have gone.
	}
}

func nameIn(r *http.Request) Name { return Name{r.FormValue("action"), r.FormValue("namespace")} }

func (s server) serveExplanation(w http.ResponseWriter, r *http.Request) {
	ctx, name := r.Context(), nameIn(r)
	// That orders all of a sequence's snapshots before any is waited for.
	e, err := s.explain(ctx, name, false)
	for first := true; r.Form.Has("wait") && err == nil && (first || e.IsPending()); first = false {
		// The invoker cannot wait for a snapshot that depends on a caller's API key.
		if !first && !pause(ctx, retryAfter) {
			return
		}
		e, err = s.explain(ctx, name, true)
	}
	answer(w, e, err)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (s server) serveLines(w http.ResponseWriter, r *http.Request) {
	var actions []string
	if name := nameIn(r); name.Action != "" {
		var err error
		if actions, err = s.actionsOf(r.Context(), name); err != nil {
			answer(w, nil, err)
			return
		}
	}
	follower := s.invoker.Follow(actions)
	defer follower.Close()
	encoder, control := json.NewEncoder(w), http.NewResponseController(w)
	// The first flush tells the client that it misses nothing from now on.
	for control.Flush() == nil && follower.Next(r.Context(), func(line invoker.Line) error { return encoder.Encode(line) }) == nil {
		continue
	}
}
