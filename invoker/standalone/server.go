// Package standalone is the front end for one machine: OpenWhisk's REST API, on an embedded database. It does what
// OpenWhisk's controller does, in the controller's words, and leaves running actions to the invoker.
package standalone

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone/keys"
	"fireworks/invoker/standalone/store"
	"fireworks/invoker/tracing"
)

// FirstNamespace always exists, and has the name that OpenWhisk's own set-ups give their first.
const FirstNamespace = "guest"

// An Invoker is what runs the actions.
type Invoker interface {
	Invoke(context.Context, invoker.Request) *whisk.Activation
	Prepare(context.Context, invoker.Request) error
	Epoch() invoker.Epoch
	Forget(fullName string, successor *whisk.Action) error
}

// Config is what a Server works with.
type Config struct {
	Invoker   Invoker
	Kinds     kinds.Table
	DataDir   string
	Retention store.Retention
	Quota     Quota
	// Highest is the most that an action's limits may be set to.
	Highest whisk.Limits
	MaxCPUs int
	// Tracer is nil unless activations are traced.
	Tracer *tracing.Tracer
	// MaxCode and MaxPayload are in bytes. With 0 they are OpenWhisk's usual limits.
	MaxCode, MaxPayload int64
	Log                 *slog.Logger
}

// A Server answers the REST API.
type Server struct {
	// Key is the API key that FirstNamespace had at the start.
	Key string

	config   Config
	store    *store.Store
	keys     *keys.Ring
	routes   *http.ServeMux
	throttle throttle
	memory   memory
	// reminders wake the loop that fires alarms, and ringing waits for that to end.
	reminders *reminders
	ringing   sync.WaitGroup
	// deployments maps an action's full name to its *deployment.
	deployments sync.Map
	// lastUpdate is the newest entity's time. Only the database's one writer touches it.
	lastUpdate int64

	// ctx outlives the requests, since activations and snapshots do. mu orders its end with the start of new work.
	ctx     context.Context
	stop    context.CancelFunc
	mu      sync.Mutex
	working sync.WaitGroup
}

// Open opens the data folder, and on the first start makes the database and a key.
func Open(config Config) (_ *Server, err error) {
	config.MaxCode, config.MaxPayload = cmp.Or(config.MaxCode, whisk.MaxCode), cmp.Or(config.MaxPayload, whisk.MaxPayload)
	s := &Server{
		config: config, keys: keys.In(config.DataDir), memory: newMemory(config.DataDir, config.MaxPayload),
		throttle: throttle{quota: config.Quota, usage: map[string]*usage{}}, reminders: newReminders(),
	}
	if s.store, err = store.Open(config.DataDir, config.Retention, config.Log); err != nil {
		return nil, err
	}
	if s.Key, err = s.keys.Key(FirstNamespace); errors.Is(err, keys.ErrUnknown) {
		s.Key, err = s.keys.Create(FirstNamespace)
	}
	if err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.route()
	if err := s.startAlarms(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close ends the activations under way, stores their records, and closes the database.
func (s *Server) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.ringing.Wait() // It starts work without entering.
	s.working.Wait()
	return s.store.Close()
}

// enter counts work that Close waits for, and that calls s.working.Done. It reports false once Close has begun.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.working.Add(1)
	return true
}
