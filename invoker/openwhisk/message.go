package openwhisk

import (
	"encoding/json"
	"fmt"
	"time"

	"fireworks/internal/whisk"
)

// A message is a controller's request for one activation.
type message struct {
	// Transid goes back unchanged, or the controller does not count a health test.
	Transid json.RawMessage `json:"transid"`
	Action  struct {
		Path, Name, Version, Binding string
	}
	Revision string
	User     struct {
		Subject   string
		Namespace struct{ Name, UUID string }
		Authkey   struct {
			APIKey string `json:"api_key"`
		}
		Limits userLimits
	}
	ActivationID        string
	RootControllerIndex struct{ AsString string }
	Blocking            bool
	Cause               string
	Content             json.RawMessage
	InitArgs            []string
	LockedArgs          map[string]string
	// TraceContext is there if the controller reports to Zipkin. One of an unknown form must not fail the activation.
	TraceContext json.RawMessage

	// blocked is set once its namespace has been found on the blocklist.
	blocked bool
}

func (m *message) actionID() string { return m.Action.Path + "/" + m.Action.Name }

// transaction returns the ID of the caller's request, and when it reached the controller.
func (m *message) transaction() (id string, began time.Time) {
	var ms int64
	// The array may be longer. One of another form gives an empty ID.
	_ = json.Unmarshal(m.Transid, &[2]any{&id, &ms})
	return id, time.UnixMilli(ms)
}

// wantsExtraLogging reports whether the caller has sent X-OW-EXTRA-LOGGING: on.
func (m *message) wantsExtraLogging() bool {
	var parts [3]any
	_ = json.Unmarshal(m.Transid, &parts) // One of another form has no such part.
	return parts[2] == true
}

// annotations are those that only the message knows.
func (m *message) annotations() (annotations whisk.KeyValues) {
	if m.Cause != "" {
		annotations = annotations.With("causedBy", "sequence")
	}
	if m.Action.Binding != "" {
		annotations = annotations.With("binding", m.Action.Binding)
	}
	return annotations
}

// userLimits are the calling namespace's own. The controller has checked the system's when the action was stored.
type userLimits struct {
	StoreActivations                           *bool
	MinActionTimeout, MaxActionTimeout         *int
	MinActionMemory, MaxActionMemory           *int
	MinActionConcurrency, MaxActionConcurrency *int
	MinActionLogs, MaxActionLogs               *int
	MaxPayloadSize, TruncationSize             string
}

func (u userLimits) stores() bool { return u.StoreActivations == nil || *u.StoreActivations }

// check uses OpenWhisk's words.
func (u userLimits) check(l whisk.Limits) error {
	for _, limit := range []struct {
		name, unit string
		value      int
		low, high  *int
	}{
		{"duration", " milliseconds", l.TimeoutMs, u.MinActionTimeout, u.MaxActionTimeout},
		{"memory size", " MB", l.MemoryMB, u.MinActionMemory, u.MaxActionMemory},
		{"concurrency", "", l.Concurrency, u.MinActionConcurrency, u.MaxActionConcurrency},
		{"log size", " MB", l.LogsMB, u.MinActionLogs, u.MaxActionLogs},
	} {
		relation, bound := "exceeds", limit.high
		if bound == nil || limit.value <= *bound {
			if relation, bound = "below", limit.low; bound == nil || limit.value >= *bound {
				continue
			}
		}
		return fmt.Errorf("requirement failed: %s %d%s %s allowed threshold of %d%[3]s", limit.name, limit.value, limit.unit, relation, *bound)
	}
	return nil
}
