package report

import (
	"fmt"
	"html"
	"math"
	"regexp"
	"strings"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
)

// A Chart is a picture that needs nothing else.
type Chart struct{ FileName, SVG string }

const (
	width, rowHeight = 860.0, 22.0
	// The plot begins at these.
	left, top = 250.0, 58.0

	ours, theirs, faint, muted = "#0b62a4", "#6b7280", "#e2e5e9", "#52606d"
)

// partColours are those of start-up, execution and other.
var partColours = []string{"#e08a1e", "#2a9d8f", "#c3c8cf"}

type drawing struct {
	strings.Builder
	title string
}

// newCanvas has a background of its own, so that it can be read on a dark page too.
func newCanvas(title string, width, height float64) *drawing {
	d := &drawing{title: title}
	fmt.Fprintf(d, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0[1]f" height="%.0[2]f" viewBox="0 0 %.0[1]f %.0[2]f" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2933">`, width, height)
	fmt.Fprintf(d, "<title>%s</title>\n", html.EscapeString(visible(title)))
	fmt.Fprintf(d, `<rect x="0.5" y="0.5" width="%.0f" height="%.0f" rx="6" fill="#fff" stroke="%s"/>`+"\n", width-1, height-1, faint)
	return d
}

// captionOf says where a chart is from, since it may be seen on its own.
func captionOf(m results.Machine) string {
	if m.Emulated {
		return "Emulated, not KVM speed. " + m.Hypervisor + "; " + m.Hardware
	}
	return m.Hypervisor + "; " + m.Hardware
}

func newDrawing(title, caption string, rows int) *drawing {
	height := top + float64(rows)*rowHeight + 48
	d := newCanvas(title, width, height)
	d.text(10, 20, `font-size="15" font-weight="bold"`, title)
	d.text(10, height-10, `font-size="11" fill="`+theirs+`"`, caption)
	return d
}

func (d *drawing) text(x, y float64, attributes, text string) {
	fmt.Fprintf(d, `<text x="%.0f" y="%.0f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(visible(text)))
}

func (d *drawing) box(x, y, width, height float64, colour string) {
	fmt.Fprintf(d, `<rect x="%.1f" y="%.0f" width="%.1f" height="%.0f" fill="%s"/>`+"\n", x, y, width, height, colour)
}

// row writes a label, and returns the height of the row's middle.
func (d *drawing) row(n int, label string) float64 {
	y := top + (float64(n)+0.5)*rowHeight
	d.text(left-10, y+4, `text-anchor="end"`, label)
	return y
}

var notInFileNames = regexp.MustCompile(`[^a-z0-9]+`)

func (d *drawing) chart() *Chart {
	return &Chart{notInFileNames.ReplaceAllString(strings.ToLower(d.title), "-") + ".svg", d.String() + "</svg>\n"}
}

// latencyChart has a logarithmic axis, as a boot takes ten thousand times as long as a hot call. Parts cannot be stacked
// on such an axis, so their shares stand beside it.
func latencyChart(title, caption string, all []results.Series, label func(results.Series) string) *Chart {
	const plot, sharesLeft, sharesWidth, leastMs = 370.0, 690.0, 160.0, 0.001
	low, high := math.Inf(1), math.Inf(-1)
	for _, s := range all {
		low = min(low, math.Floor(math.Log10(max(s.Percentile(0).Total, leastMs))))
		high = max(high, math.Ceil(math.Log10(max(s.Percentile(99).Total, leastMs))), low+1)
	}
	x := func(ms float64) float64 { return left + plot*(math.Log10(max(ms, leastMs))-low)/(high-low) }
	d, height := newDrawing(title, caption, len(all)), float64(len(all))*rowHeight
	d.text(left, top-12, "", "ms, logarithmic: the median, and from the fastest to p99")
	for power := low; power <= high; power++ {
		ms := math.Pow(10, power)
		d.box(x(ms), top, 1, height, faint)
		d.text(x(ms), top+height+15, `text-anchor="middle"`, fmt.Sprintf("%.6g", ms))
	}
	for i, name := range []string{"start-up", "execution", "other"} {
		d.box(sharesLeft+float64(i)*54, top-10, 50, 4, partColours[i])
		d.text(sharesLeft+float64(i)*54, top-14, `font-size="10"`, name)
	}
	for n, s := range all {
		y, median, colour := d.row(n, label(s)+", "+s.Start), s.Percentile(50), theirs
		if s.System == systems.Fireworks || s.System == systems.API || s.System == systems.Traffic {
			colour = ours
		}
		from, to := x(s.Percentile(0).Total), x(s.Percentile(99).Total)
		d.box(from, y-1, to-from, 2, colour)
		fmt.Fprintf(d, `<circle cx="%.1f" cy="%.0f" r="4" fill="%s"/>`+"\n", x(median.Total), y, colour)
		d.text(sharesLeft-12, y+4, `text-anchor="end"`, number(median.Total))
		at := sharesLeft
		for i, part := range []float64{median.Startup, median.Execution, median.Other} {
			share := sharesWidth * part / max(median.Total, leastMs)
			d.box(at, y-6, share, 12, partColours[i])
			at += share
		}
	}
	return d.chart()
}

type bar struct {
	label string
	value float64
}

func barChart(title, unit, caption string, bars []bar) *Chart {
	const plot = 540.0
	longest := math.SmallestNonzeroFloat64
	for _, b := range bars {
		longest = max(longest, b.value)
	}
	d := newDrawing(title, caption, len(bars))
	d.text(left, top-12, "", unit)
	for n, b := range bars {
		y, length := d.row(n, b.label), plot*b.value/longest
		d.box(left, y-7, length, 14, ours)
		shown := number(b.value)
		if b.value == math.Trunc(b.value) {
			shown = fmt.Sprint(b.value)
		}
		d.text(left+length+6, y+4, "", shown)
	}
	return d.chart()
}

// Charts returns all. But for the opening one, their names start with the number of their run.
func Charts(r *results.Results) (charts []Chart) {
	if opening := firstAnswerChart(r); opening != nil {
		charts = append(charts, *opening)
	}
	for n, run := range r.Runs {
		for _, s := range sections(run) {
			if s.Chart != nil {
				charts = append(charts, Chart{fmt.Sprint(n+1, "-", s.Chart.FileName), s.Chart.SVG})
			}
		}
	}
	return charts
}
