package openwhisk

import (
	"fmt"
	"math"

	"fireworks/internal/whisk"
)

// A controller's JSON parser refuses more than this, and the ack or record around the result adds a few levels. An ack
// that it cannot read counts against the invoker as a lost one.
const (
	maxNumber = 100
	maxDepth  = 990
)

// admissible replaces a result that the namespace does not allow, or that a controller could not read.
func admissible(response whisk.Response, limits userLimits) whisk.Response {
	const invalid = "The action did not produce a valid JSON or JSON Array response: "
	if limit, set := sizeOf(limits.MaxPayloadSize); set && response.Status == whisk.Success && int64(len(response.Result)) > limit {
		quoted, set := sizeOf(limits.TruncationSize)
		if !set {
			quoted = limit
		}
		return whisk.Oversized(int64(len(response.Result)), limit, response.Result[:min(quoted, limit)])
	}
	switch depth, number := whisk.Extent(response.Result); {
	case number > maxNumber:
		return whisk.Failure(whisk.DeveloperError, fmt.Sprintf(invalid+"it has a number of more than %d characters. Return that as a string.", maxNumber))
	case depth > maxDepth:
		return whisk.Failure(whisk.DeveloperError, fmt.Sprintf(invalid+"it is nested more than %d levels deep.", maxDepth))
	}
	return response
}

// sizeOf reads a size as controllers write it, such as "512 KB".
func sizeOf(text string) (bytes int64, ok bool) {
	var unit string
	_, err := fmt.Sscan(text, &bytes, &unit)
	shift, known := map[string]int{"B": 0, "KB": 10, "MB": 20, "GB": 30}[unit]
	return bytes << shift, err == nil && known && bytes >= 0 && bytes <= math.MaxInt64>>shift
}
