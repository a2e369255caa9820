package standalone

import (
	"errors"
	"fmt"
	"net/http"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/store"
)

// A reply is a status with a body, which is sent as JSON unless it is nil or content. A buffer holds JSON already.
type reply struct {
	status int
	body   any
}

// content is a body that is sent as it is.
type content struct {
	mediaType string
	bytes     []byte
}

func ok(body any) (reply, error) { return reply{http.StatusOK, body}, nil }

func plainText(text string) content { return content{"text/plain; charset=UTF-8", []byte(text)} }

// A refusal is an error that the caller is told, in OpenWhisk's words where it has some.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

// response is the refusal as the outcome of a step that could not be started.
func (r *refusal) response() whisk.Response {
	if r.status >= http.StatusInternalServerError {
		return whisk.Failure(whisk.InternalError, r.text)
	}
	return whisk.Failure(whisk.ApplicationError, r.text)
}

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

func malformed(cause error) error { return badRequest("The request content was malformed:\n%v", cause) }

func tooLarge(what string, size, limit int64) error {
	return refuse(http.StatusRequestEntityTooLarge, "%s larger than allowed: %d > %d bytes.", what, size, limit)
}

// lacking is the answer to a part of OpenWhisk that this server does not have.
func lacking(what string) error {
	return refuse(http.StatusNotImplemented, "fireworks standalone has no %s.", what)
}

var (
	errUnavailable = refuse(http.StatusServiceUnavailable, "The server is currently unavailable (because it is overloaded or down for maintenance).")
	errReserved    = badRequest("Request defines parameters that are not allowed (e.g., reserved properties).")
)

const diskFull = "The server's disk is full."

// missing reports whether an entity that another one refers to is not there.
func missing(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrOtherCollection)
}

// explain puts an error into words for the caller. The cause of an unexpected one is for the log only.
func (s *Server) explain(err error, transaction string) *refusal {
	switch {
	case errors.Is(err, store.ErrNotFound):
		return &refusal{http.StatusNotFound, "The requested resource does not exist."}
	case errors.Is(err, store.ErrOtherCollection):
		return &refusal{http.StatusConflict, "Resource by this name exists but is not in this collection."}
	case errors.Is(err, store.ErrClosed):
		err = errUnavailable
	case store.IsFull(err):
		s.config.Log.Error("a request failed", "code", transaction, "error", err)
		return &refusal{http.StatusInternalServerError, diskFull}
	}
	if refused, expected := errors.AsType[*refusal](err); expected {
		return refused
	}
	s.config.Log.Error("a request failed", "code", transaction, "error", err)
	return &refusal{http.StatusInternalServerError, "There was an internal server error."}
}
