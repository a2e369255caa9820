// Package fault tells what a developer is to read about an image from what is wrong with the host.
package fault

import (
	"fmt"
	"strings"
)

// A Fault is one sentence on why an image cannot be had. It holds no credentials and no body of a response.
type Fault struct {
	Sentence string
	// OfRegistry says that a registry failed to serve the image, so nothing is known against the image itself.
	OfRegistry bool
}

func (f *Fault) Error() string { return f.Sentence }

// New is a fault of the image, or of where it is.
func New(format string, args ...any) error { return &Fault{Sentence: fmt.Sprintf(format, args...)} }

// Registry is a fault of a registry, or of the way to it.
func Registry(format string, args ...any) error {
	return &Fault{Sentence: fmt.Sprintf(format, args...), OfRegistry: true}
}

// TooLarge says that an image is over its share of the disk.
func TooLarge(maxBytes int64) error {
	return New("The image is too large: one image may take %d MiB, which is half of --image-disk.", maxBytes>>20)
}

// Quote makes a tenant's text short and printable.
func Quote(text string) string {
	const most = 120
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return fmt.Sprintf("%q", text)
}
