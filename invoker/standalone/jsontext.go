package standalone

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"fireworks/internal/whisk"
)

// maxDepth bounds the nesting of JSON from callers and actions. Records and replies wrap it in a few more levels, and
// encoding/json could not read those back if it came near that package's own limit.
const maxDepth = 1000

var (
	errTooDeep = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	errNotUTF8 = errors.New("it is not UTF-8 text")
)

// withoutMark drops the byte-order mark that Windows editors and PowerShell put in front of a file.
func withoutMark(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\uFEFF")) }

// jsonText readies a request's body for the JSON parser. It is empty if the body holds nothing.
func jsonText(body []byte) ([]byte, error) {
	if !utf8.Valid(body) {
		return nil, malformed(errNotUTF8)
	}
	if tooDeep(body) {
		return nil, malformed(errTooDeep)
	}
	return bytes.TrimSpace(withoutMark(body)), nil
}

func tooDeep(text []byte) bool {
	depth, _ := whisk.Extent(text)
	return depth > maxDepth
}
