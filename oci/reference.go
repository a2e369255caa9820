package oci

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"fireworks/oci/internal/fault"
)

// Docker's grammar. The library's is looser, and would let ".." into a URL's path.
var referencePattern = func() *regexp.Regexp {
	const (
		label = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
		host  = `(` + label + `(\.` + label + `)*|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?`
		part  = `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*`
	)
	return regexp.MustCompile(`^(` + host + `/)?` + part + `(/` + part + `)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$`)
}()

func parseReference(text string) (name.Reference, error) {
	if len(text) <= 512 && referencePattern.MatchString(text) {
		if reference, err := name.ParseReference(text); err == nil {
			return reference, nil
		}
	}
	return nil, errors.New("write [HOST[:PORT]/]NAME[:TAG][@sha256:DIGEST], with NAME in lower case")
}

func isPinned(reference name.Reference) bool { return strings.Contains(reference.Identifier(), ":") }

// outlivesRegistry says whether a name is served as it was, after that failure. The stock invoker has the same rule.
func outlivesRegistry(reference name.Reference, err error) bool {
	cause, ok := errors.AsType[*fault.Fault](err)
	return ok && cause.OfRegistry && reference.Identifier() != name.DefaultTag
}

// A PullError is a failure that an action's developer is to read.
type PullError struct {
	Reference string
	Cause     string // one sentence
	// Pending says that nothing has failed: the caller's time ran out, and the work goes on.
	Pending bool
}

func (e *PullError) Error() string {
	return fmt.Sprintf("Failed to pull container image '%s'. %s", e.Reference, e.Cause)
}

// public turns a fault into a PullError. Any other error is the host's.
func public(request Request, err error) error {
	if cause, ok := errors.AsType[*fault.Fault](err); ok {
		return &PullError{Reference: request.Reference, Cause: cause.Sentence}
	}
	if err != nil {
		return fmt.Errorf("image %s: %w", request.Reference, err)
	}
	return nil
}
