package report

import (
	"bytes"
	_ "embed"
	"html/template"
	"slices"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"heading": heading, "facts": facts, "sections": sections, "meaning": func(name string) string { return systems.Meanings[name] },
	"systems": func(run *results.Run) []string {
		names, _ := groups(slices.SortedStableFunc(slices.Values(run.Latency), compareSystems), func(s results.Series) string { return s.System })
		return names
	},
	"cautions": cautions, "findings": findings, "method": method, "firstAnswer": firstAnswerChart,
	"anyChart": func(r *results.Results) *Chart {
		if all := Charts(r); all != nil {
			return &all[0]
		}
		return nil
	},
	"ordinal": func(index int) int { return index + 1 },
	"warning": func() string { return emulatedWarning },
	// A drawing escapes all the text in it.
	"svg": func(c *Chart) template.HTML { return template.HTML(c.SVG) },
}).Parse(pageSource))

// HTML is one page that loads nothing and runs no script.
func HTML(r *results.Results) ([]byte, error) {
	var out bytes.Buffer
	err := page.Execute(&out, r)
	return out.Bytes(), err
}
