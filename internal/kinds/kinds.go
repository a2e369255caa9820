// Package kinds owns the table of runtimes that actions can ask for, and the aliases that lead to them.
package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Language is the part of a kind before the colon.
type Language string

// The languages.
const (
	Node   Language = "nodejs"
	Python Language = "python"
)

// Kind is one interpreter. Its Language is also the name of its conda-forge package.
type Kind struct {
	Name     string
	Language Language
	Version  string
}

// All is the table.
var All = []Kind{
	{"nodejs:18", Node, "18.20.5"},
	{"nodejs:20", Node, "20.20.2"},
	{"nodejs:22", Node, "22.22.3"},
	{"nodejs:24", Node, "24.16.0"},
	{"python:3.10", Python, "3.10.22"},
	{"python:3.11", Python, "3.11.17"},
	{"python:3.12", Python, "3.12.15"},
	{"python:3.13", Python, "3.13.16"},
}

// A retired kind leads to the oldest version that we have, which has removed the least since.
var builtinAliases = map[string]string{
	"nodejs:default": "nodejs:20",
	"nodejs:10":      "nodejs:18",
	"nodejs:12":      "nodejs:18",
	"nodejs:14":      "nodejs:18",
	"nodejs:16":      "nodejs:18",
	"python:default": "python:3.11",
	"python:3":       "python:3.10",
	"python:3.7":     "python:3.10",
	"python:3.9":     "python:3.10",
}

// Flags are those that make a later interpreter behave as the retired kind of that name did. None takes anything away, so
// fetch stays.
func Flags(name string) []string {
	// Node.js 17 dropped old ciphers and hashes such as MD4, and stopped putting IPv4 addresses first.
	before17 := []string{"--openssl-legacy-provider", "--dns-result-order=ipv4first"}
	switch name {
	case "nodejs:10", "nodejs:12", "nodejs:14":
		return append(before17, "--unhandled-rejections=warn")
	case "nodejs:16":
		return before17
	}
	return nil
}

// Aliases maps other names to the names of kinds.
type Aliases map[string]string

// NewAliases returns the built-in aliases with the operator's on top.
func NewAliases(overrides map[string]string) (Aliases, error) {
	aliases := maps.Clone(builtinAliases)
	for from, to := range overrides {
		if _, err := Aliases(nil).Resolve(to); err != nil {
			return nil, fmt.Errorf("alias %s=%s: %w", from, to, err)
		}
		aliases[from] = to
	}
	return aliases, nil
}

// Names lists every name that leads to a kind: those of the table, and then the aliases.
func (a Aliases) Names() []string {
	var names []string
	for _, kind := range All {
		names = append(names, kind.Name)
	}
	for _, alias := range slices.Sorted(maps.Keys(a)) {
		if !slices.Contains(names, alias) {
			names = append(names, alias)
		}
	}
	return names
}

// UnsupportedError is the answer to a name that leads to no kind. Its text starts as OpenWhisk's does.
type UnsupportedError struct{ Name string }

func (e *UnsupportedError) Error() string {
	names := make([]string, len(All))
	for i, kind := range All {
		names[i] = "'" + kind.Name + "'"
	}
	return fmt.Sprintf("The specified runtime '%s' is not supported by this platform. Valid values are: %s.",
		e.Name, strings.Join(names, ", "))
}

// Resolve returns the kind that runs actions which ask for name.
func (a Aliases) Resolve(name string) (Kind, error) {
	target, aliased := a[name]
	if !aliased {
		target = name
	}
	for _, kind := range All {
		if kind.Name == target {
			return kind, nil
		}
	}
	return Kind{}, &UnsupportedError{name}
}
