package standalone

import (
	"context"
	"errors"
	"fmt"

	"fireworks/invoker/inspect"
	"fireworks/invoker/standalone/keys"
)

// LookUp implements inspect.Catalog.
func (s *Server) LookUp(ctx context.Context, fullName, caller string) (none inspect.Stored, err error) {
	if !s.enter() {
		return none, errors.New("the server is stopping")
	}
	defer s.working.Done()
	n, err := parseName(fullName)
	if err != nil {
		return none, inspect.ErrNoSuchAction
	}
	// Unless such a namespace has been made, it calls nothing.
	if _, err := s.keys.Key(caller); err != nil && caller == systemNamespace {
		caller = FirstNamespace
	}
	t, err := s.loadOnce(ctx, caller, n)
	if missing(err) || isForbidden(err) {
		return none, inspect.ErrNoSuchAction
	} else if err != nil {
		return none, err
	}
	u := user{namespace: caller}
	if u.key, err = s.keys.Key(caller); errors.Is(err, keys.ErrUnknown) {
		return none, fmt.Errorf("there is no namespace %s: fireworks namespace list shows them", caller)
	} else if err != nil {
		return none, err
	}
	if !t.isSequence() {
		return inspect.Stored{Request: t.request(u), NeedsNoVM: t.isAlarmFeed()}, nil
	}
	t.code = &decodedCode{}
	return inspect.Stored{Request: t.request(u), Components: t.Exec.Components}, nil
}
