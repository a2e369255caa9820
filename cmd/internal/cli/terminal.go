package cli

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable spells out the control characters in text that a guest chose, which a terminal would obey.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			fmt.Fprintf(&b, `\x%02x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Cell is Printable for text that must not start another line or column.
func Cell(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(Printable(text))
}
