package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"fireworks/benchmarks/results"
)

// visible keeps a server's or an action's words from steering a terminal, and from making a drawing invalid XML.
func visible(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}

var markdown = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`)

// plain also keeps them from ending their cell, and from becoming a tag or a link.
func plain(text string) string { return markdown.Replace(visible(text)) }

// write lines a table up for a terminal, in a form that is Markdown too.
func (s section) write(out *strings.Builder) {
	if len(s.Rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n### %s\n\n", plain(s.Title))
	if s.Note != "" {
		fmt.Fprintf(out, "%s\n\n", s.Note)
	}
	const widest = 48
	rows, widths := append([][]string{s.Header}, s.Rows...), make([]int, len(s.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(widest, utf8.RuneCountInString(plain(cell))))
		}
	}
	for n, row := range rows {
		rule := ""
		for i, cell := range row {
			if i < s.Labels {
				fmt.Fprintf(out, "| %-*s ", widths[i], plain(cell))
				rule += "|" + strings.Repeat("-", widths[i]+2)
			} else {
				fmt.Fprintf(out, "| %*s ", widths[i], plain(cell))
				rule += "|" + strings.Repeat("-", widths[i]+1) + ":"
			}
		}
		if out.WriteString("|\n"); n == 0 {
			out.WriteString(rule + "|\n")
		}
	}
}

func text(r *results.Results, sectionsOf func(*results.Run) []section) string {
	var out strings.Builder
	fmt.Fprintln(&out, plain(heading(r)))
	for _, run := range r.Runs {
		fmt.Fprintf(&out, "\n## %s\n\n", plain(run.Title))
		for _, fact := range facts(run.Machine) {
			fmt.Fprintf(&out, "- %s: %s\n", fact[0], plain(fact[1]))
		}
		if run.Machine.Emulated {
			fmt.Fprintf(&out, "\n%s\n", emulatedWarning)
		}
		for _, s := range sectionsOf(run) {
			s.write(&out)
		}
	}
	return out.String()
}

// Text is every table.
func Text(r *results.Results) string { return text(r, sections) }

// Checked lists what gave right answers, with no times.
func Checked(r *results.Results) string {
	return text(r, func(run *results.Run) []section {
		right := section{Title: "Right answers", Labels: 3, Header: []string{"workload", "system", "start", "answers"}}
		for _, s := range slices.Concat(ordered(run.Latency), run.Applications, run.Sequences, run.Bursts) {
			right.Rows = append(right.Rows, []string{s.Workload, s.System, s.Start, fmt.Sprint(len(s.Samples))})
		}
		return append([]section{right}, remarks(run)...)
	})
}
