package whisk

import (
	"strconv"
	"strings"
)

// Generation is the count at the start of a document's revision. It goes on when a deleted document is made again.
func Generation(revision string) int {
	count, _, _ := strings.Cut(revision, "-")
	n, _ := strconv.Atoi(count)
	return n
}
