// Package whisk owns OpenWhisk's entities, as both front ends and the invoker use them.
package whisk

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A KeyValue is one parameter or annotation. Values stay JSON text, so that no number loses digits.
type KeyValue struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	// Init marks a parameter that becomes an environment variable when the code loads.
	Init bool `json:"init,omitempty"`
}

// KeyValues is a list of parameters or annotations.
type KeyValues []KeyValue

// Get returns a key's value, or nil.
func (kv KeyValues) Get(key string) json.RawMessage {
	for _, entry := range slices.Backward(kv) {
		if entry.Key == key {
			return entry.Value
		}
	}
	return nil
}

// With returns a copy in which the key has that value, which must be one that JSON can hold.
func (kv KeyValues) With(key string, value any) KeyValues {
	text, err := Marshal(value)
	if err != nil {
		panic(err)
	}
	others := slices.DeleteFunc(slices.Clone(kv), func(entry KeyValue) bool { return entry.Key == key })
	return append(others, KeyValue{Key: key, Value: text})
}

// Truthy judges a value as OpenWhisk does. A missing one gives the default.
func (kv KeyValues) Truthy(key string, missing bool) bool {
	value := kv.Get(key)
	if value == nil {
		return missing
	}
	return !slices.Contains([]string{"false", "null", "0", `""`}, string(value))
}

// Limits are an action's, in OpenWhisk's units.
type Limits struct {
	Concurrency int `json:"concurrency"`
	LogsMB      int `json:"logs"`
	MemoryMB    int `json:"memory"`
	TimeoutMs   int `json:"timeout"`
}

// A stock OpenWhisk's defaults, and the ends of its ranges.
var (
	DefaultLimits = Limits{Concurrency: 1, LogsMB: 10, MemoryMB: 256, TimeoutMs: 60_000}
	LowestLimits  = Limits{Concurrency: 1, LogsMB: 0, MemoryMB: 128, TimeoutMs: 100}
	HighestLimits = Limits{Concurrency: 500, LogsMB: 10, MemoryMB: 512, TimeoutMs: 300_000}
)

// OpenWhisk's limits on sizes, in bytes.
const (
	MaxCode    = 48 << 20
	MaxPayload = 1 << 20
)

// How far an operator can raise them.
const (
	HighestMaxCode    = 1 << 30
	HighestMaxPayload = 64 << 20
)

// Check refuses limits below LowestLimits or above highest, in OpenWhisk's words.
func (l Limits) Check(highest Limits) error {
	for _, limit := range []struct {
		name, unit       string
		value, low, high int
	}{
		{"memory size", " MB", l.MemoryMB, LowestLimits.MemoryMB, highest.MemoryMB},
		{"duration", " milliseconds", l.TimeoutMs, LowestLimits.TimeoutMs, highest.TimeoutMs},
		{"log size", " MB", l.LogsMB, LowestLimits.LogsMB, highest.LogsMB},
		{"concurrency", "", l.Concurrency, LowestLimits.Concurrency, highest.Concurrency},
	} {
		if limit.value > limit.high {
			return fmt.Errorf("%s %d%s exceeds allowed threshold of %d%[3]s", limit.name, limit.value, limit.unit, limit.high)
		} else if limit.value < limit.low {
			return fmt.Errorf("%s %d%s below allowed threshold of %d%[3]s", limit.name, limit.value, limit.unit, limit.low)
		}
	}
	return nil
}

// An Action is one revision of an action. It is not changed once an invoker has seen it.
type Action struct {
	// Path is the owner's namespace, then the package if there is one.
	Path, Name, Version string
	Kind, Main          string
	// Image is the one that a blackbox action names. Such an action may have no code.
	Image       string
	Code        Code
	Limits      Limits
	Annotations KeyValues
}

// FullName is the action's name with its path.
func (a *Action) FullName() string { return a.Path + "/" + a.Name }
