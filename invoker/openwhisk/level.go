package openwhisk

import (
	"errors"
	"slices"
	"strings"

	"fireworks/internal/whisk"
)

// A StoreLevel is the least bad status whose records are stored. It is a flag's value.
type StoreLevel whisk.Status

// levelNames are OpenWhisk's, by that status.
var levelNames = []string{
	whisk.Success: "STORE_ALWAYS", whisk.ApplicationError: "STORE_FAILURES", whisk.DeveloperError: "STORE_FAILURES_NOT_APPLICATION_ERRORS",
}

func (l *StoreLevel) String() string { return levelNames[*l] }

// Type implements pflag.Value.
func (l *StoreLevel) Type() string { return "level" }

// Set implements pflag.Value.
func (l *StoreLevel) Set(name string) error {
	at := slices.Index(levelNames, strings.ToUpper(strings.TrimSpace(name)))
	if at < 0 {
		return errors.New("use one of " + strings.Join(levelNames, ", "))
	}
	*l = StoreLevel(at)
	return nil
}

// stores reports whether an activation is to have a record. One of a blocked namespace has none, since blocking is what
// protects the database from it.
func (c Config) stores(m *message, status whisk.Status) bool {
	level := c.NonBlockingLevel
	if m.Blocking {
		level = c.BlockingLevel
	}
	return !m.blocked && m.User.Limits.stores() && (status >= whisk.Status(level) || m.wantsExtraLogging())
}
