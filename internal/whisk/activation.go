package whisk

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
)

// Status is how an activation ended.
type Status int

// OpenWhisk's four.
const (
	Success Status = iota
	ApplicationError
	DeveloperError
	InternalError
)

func (s Status) String() string {
	return [...]string{"success", "application error", "action developer error", "whisk internal error"}[s]
}

// A Response is an activation's outcome.
type Response struct {
	Status Status          `json:"statusCode"`
	Result json.RawMessage `json:"result"`
	Size   int             `json:"size,omitempty"`
}

// Failure returns a response whose result is {"error": reason}.
func Failure(status Status, reason any) Response {
	result, err := Marshal(map[string]any{"error": reason})
	if err != nil {
		panic(err) // Callers pass text or valid JSON.
	}
	return Response{Status: status, Result: result, Size: len(result)}
}

// An Activation is the record of one call.
type Activation struct {
	ID          string    `json:"activationId"`
	Namespace   string    `json:"namespace"`
	Subject     string    `json:"subject"`
	Name        string    `json:"name"`
	Version     string    `json:"version"`
	Publish     bool      `json:"publish"`
	Cause       string    `json:"cause,omitempty"`
	Start       int64     `json:"start"`
	End         int64     `json:"end"`
	Duration    int64     `json:"duration"`
	Response    Response  `json:"response"`
	Logs        []string  `json:"logs"`
	Annotations KeyValues `json:"annotations"`
}

// NewID returns 32 random hex digits, the form of activation and transaction IDs.
func NewID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It cannot fail.
	return fmt.Sprintf("%x", id)
}

// Marshal encodes JSON without the escapes for HTML, which would make a user's text longer than its limit allows for.
func Marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Oversized is the response to a result past the limit, which quotes its start.
func Oversized(size, limit int64, start []byte) Response {
	return Failure(ApplicationError, fmt.Sprintf(
		"The action produced a response that exceeded the allowed length: %d > %d bytes. The truncated response was: %s", size, limit, start))
}
