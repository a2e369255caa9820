package report

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// factor keeps two digits, or all that are before the point.
func factor(value float64) string {
	if value < 9.95 {
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

// milliseconds has a space at which no line breaks.
func milliseconds(value float64) string {
	if value >= 999.5 {
		return message.NewPrinter(language.English).Sprintf("%.0f\u00a0ms", value)
	}
	return number(value) + "\u00a0ms"
}

func mebibytes(value float64) string { return number(value) + "\u00a0MiB" }

// listed writes "a, b and c", and names nothing twice.
func listed(all []string, conjunction string) string {
	all = slices.Compact(slices.Clone(all))
	last := len(all) - 1
	if last == 0 {
		return all[0]
	}
	return strings.Join(all[:last], ", ") + " " + conjunction + " " + all[last]
}

// between writes a range, or one figure if both ends look the same.
func between(low, high float64, format func(float64) string) string {
	if format(low) == format(high) {
		return format(low)
	}
	return format(low) + " to " + format(high)
}

// sentence takes words of ours that begin with a letter in ASCII, or with a digit.
func sentence(words string) string { return strings.ToUpper(words[:1]) + words[1:] + "." }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// wrap breaks text into lines of about that many bytes, since a drawing cannot.
func wrap(text string, width int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
