// Package fireworks carries the npm manifest to the guest images. The manifest is at the top so that the linters, the
// tests and the guests all get the same versions.
package fireworks

import "embed"

// NPM holds package.json and its lock file.
//
//go:embed package.json package-lock.json
var NPM embed.FS
