// Package annotator carries the annotators' sources to the guest images. They run only in guests.
package annotator

import "embed"

// Sources holds node/ and python/.
//
//go:embed node/*.js python/fireworks_annotator/*.py python/fireworks_annotator/*/*.py
var Sources embed.FS
