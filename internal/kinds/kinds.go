// Package kinds owns the table of runtimes that actions can ask for: our own, those that run on OCI images, and their aliases.
package kinds

import (
	"fmt"
	"slices"
	"strings"
)

// Language is the part of a kind before the colon.
type Language string

// The languages that are treated in a way of their own.
const (
	Node   Language = "nodejs"
	Python Language = "python"
	Java   Language = "java"
)

// Kind is what runs an action: an interpreter of our own, or the server in an OCI image.
type Kind struct {
	Name     string
	Language Language
	// Version is set for an interpreter of our own. Except for PyPy, Language is then the name of its conda-forge package.
	Version string
	// Image is the reference to an OCI image, for any other kind.
	Image        string
	RequiresMain bool
	// UsersOwn is set for an image that the action names. Its tag may move, and its server need not mark the end of its logs.
	UsersOwn bool
}

// All is our own kinds.
var All = []Kind{
	{Name: "nodejs:18", Language: Node, Version: "18.20.5"},
	{Name: "nodejs:20", Language: Node, Version: "20.20.2"},
	{Name: "nodejs:22", Language: Node, Version: "22.22.3"},
	{Name: "nodejs:24", Language: Node, Version: "24.16.0"},
	{Name: "python:3.10", Language: Python, Version: "3.10.22"},
	{Name: "python:3.11", Language: Python, Version: "3.11.17"},
	{Name: "python:3.12", Language: Python, Version: "3.12.15"},
	{Name: "python:3.13", Language: Python, Version: "3.13.16"},
}

// PyPy runs an action of any of our Python kinds that asks for it with an annotation. No name leads to it, since a
// controller would not know that name. Its version is Debian 13's.
var PyPy = Kind{Name: "pypy:3.11", Language: Python, Version: "7.3.19"}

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

// UnsupportedError is the answer to a name that leads to no kind. Its text starts as OpenWhisk's does.
type UnsupportedError struct {
	Name  string
	Valid []string
}

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("The specified runtime '%s' is not supported by this platform. Valid values are: '%s'.", e.Name, strings.Join(e.Valid, "', '"))
}

func ownNames() (names []string) {
	for _, kind := range All {
		names = append(names, kind.Name)
	}
	return names
}

// Own returns the kind of All that has that name.
func Own(name string) (Kind, error) {
	if at := slices.IndexFunc(All, func(kind Kind) bool { return kind.Name == name }); at >= 0 {
		return All[at], nil
	}
	return Kind{}, &UnsupportedError{name, ownNames()}
}
