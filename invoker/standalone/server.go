// Package standalone is the front end for one machine: OpenWhisk's REST API for actions and activations, on an
// embedded database.
package standalone

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strconv"
	"sync"
	"unicode/utf8"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// namespace is the only one, and has the name that OpenWhisk's own set-ups give their first.
const namespace = "guest"

// An Invoker is what runs the actions.
type Invoker interface {
	Invoke(context.Context, invoker.Request) *whisk.Activation
	Prepare(context.Context, invoker.Request) error
	Forget(fullName string, successor *whisk.Action) error
}

// Config is what a Server works with.
type Config struct {
	Invoker  Invoker
	Aliases  kinds.Aliases
	Database string
	Log      *slog.Logger
}

// A Server answers the REST API.
type Server struct {
	// Key is the namespace's API key.
	Key string

	config Config
	store  *store
	routes *http.ServeMux

	// ctx outlives the requests, since activations and snapshots do.
	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup

	// catalog orders changes to actions, and guards deployed, which has those that were used since the start.
	catalog  sync.Mutex
	deployed map[string]*deployment

	mu sync.Mutex
	// unstored has the records that a caller may already know of, while they are on their way to the disk.
	unstored map[string]*whisk.Activation
	inFlight int
}

// Open opens the database, or makes it with a new key.
func Open(config Config) (*Server, error) {
	store, err := openStore(config.Database)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, store: store, deployed: map[string]*deployment{}, unstored: map[string]*whisk.Activation{}}
	if s.Key, err = store.apiKey(namespace); err != nil {
		return nil, errors.Join(err, store.db.Close())
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.route()
	return s, nil
}

// Close ends the activations under way, stores their records, and closes the database.
func (s *Server) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.working.Wait()
	return s.store.db.Close()
}

// background runs work that Close waits for, and reports false once Close has begun.
func (s *Server) background(work func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.working.Go(work)
	}
	return s.ctx.Err() == nil
}

// A reply is a status with a body that is sent as JSON.
type reply struct {
	status int
	body   any
}

func ok(body any) (reply, error) { return reply{http.StatusOK, body}, nil }

// A refusal is an error that the caller is told, mostly in OpenWhisk's words.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func malformed(cause error) error {
	return refuse(http.StatusBadRequest, "The request content was malformed:\n%v", cause)
}

type handler func(http.ResponseWriter, *http.Request) (reply, error)

func (s *Server) route() {
	const base = "/api/v1/namespaces/{namespace}"
	s.routes = http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /api/v1/namespaces":                   func(http.ResponseWriter, *http.Request) (reply, error) { return ok([]string{namespace}) },
		"GET " + base + "/actions":                 s.listActions,
		"GET " + base + "/actions/{$}":             s.listActions,
		"GET " + base + "/actions/{name}":          s.getAction,
		"PUT " + base + "/actions/{name}":          s.putAction,
		"DELETE " + base + "/actions/{name}":       s.deleteAction,
		"POST " + base + "/actions/{name}":         s.invokeAction,
		"GET " + base + "/activations":             s.listActivations,
		"GET " + base + "/activations/{$}":         s.listActivations,
		"GET " + base + "/activations/{id}":        s.getActivation,
		"GET " + base + "/activations/{id}/{part}": s.getActivation,
	} {
		s.routes.Handle(pattern, s.serve(s.authorized(h)))
	}
	s.routes.Handle("GET /api/v1", s.serve(func(http.ResponseWriter, *http.Request) (reply, error) {
		return ok(map[string]string{"api_version": "1.0.0", "api_version_path": "v1", "description": "OpenWhisk API", "build": "fireworks", "buildno": "standalone"})
	}))
	s.routes.Handle("/", s.serve(func(http.ResponseWriter, *http.Request) (reply, error) {
		return reply{}, refuse(http.StatusNotImplemented,
			"fireworks standalone serves actions and activations only: it has no packages, triggers, rules or web routes.")
	}))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

func (s *Server) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		transaction := whisk.NewID()
		w.Header().Set("X-Request-ID", transaction)
		answer, err := h(w, r)
		if errors.Is(err, errNotFound) {
			err = refuse(http.StatusNotFound, "The requested resource does not exist.")
		}
		if err != nil {
			refused, expected := errors.AsType[*refusal](err)
			if !expected {
				s.config.Log.Error("a request failed", "method", r.Method, "path", r.URL.Path, "code", transaction, "error", err)
				refused = &refusal{http.StatusInternalServerError, "There was an internal server error."}
			}
			answer = reply{refused.status, map[string]string{"code": transaction, "error": refused.text}}
		}
		body, err := whisk.Marshal(answer.body)
		if err != nil {
			panic(err) // Bodies are made of text, numbers and valid JSON.
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.status)
		_, _ = w.Write(body) // A caller that has left needs no answer.
	}
}

func (s *Server) authorized(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) (reply, error) {
		user, password, given := r.BasicAuth()
		switch asked := r.PathValue("namespace"); {
		case !given:
			return reply{}, refuse(http.StatusUnauthorized, "The resource requires authentication, which was not supplied with the request")
		case subtle.ConstantTimeCompare([]byte(user+":"+password), []byte(s.Key)) != 1:
			return reply{}, refuse(http.StatusUnauthorized, "The supplied authentication is invalid")
		case asked != "" && asked != "_" && asked != namespace:
			return reply{}, refuse(http.StatusForbidden, "The supplied authentication is not authorized to access '%s'.", asked)
		}
		return h(w, r)
	}
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	var body []byte
	var err error
	if r.ContentLength <= limit {
		body, err = io.ReadAll(io.LimitReader(r.Body, limit+1))
	}
	switch size := max(r.ContentLength, int64(len(body))); {
	case size > limit:
		return nil, tooLarge("Request", size, limit)
	case err != nil:
		return nil, malformed(err)
	case !utf8.Valid(body):
		return nil, malformed(errors.New("it is not UTF-8 text"))
	}
	return body, nil
}

func tooLarge(what string, size, limit int64) error {
	return refuse(http.StatusRequestEntityTooLarge, "%s larger than allowed: %d > %d bytes.", what, size, limit)
}

// number reads a query parameter that may be missing.
func number(r *http.Request, name string, missing int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return missing, nil
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 0 {
		return 0, refuse(http.StatusBadRequest, "The query parameter '%s' was malformed:\nThe value '%s' is not an integer of 0 or more.", name, text)
	}
	return value, nil
}

// page reads the part of a list that is asked for. A limit of zero means the most.
func page(r *http.Request) (skip, limit int64, err error) {
	const most = 200
	skip, skipErr := number(r, "skip", 0)
	limit, err = number(r, "limit", 30)
	if limit > most {
		err = refuse(http.StatusBadRequest, "The query parameter 'limit' was malformed:\nThe value '%d' is not in the range of 0 to %d for %s.",
			limit, most, path.Base(r.URL.Path))
	}
	return skip, cmp.Or(limit, most), cmp.Or(skipErr, err)
}
