package report

import (
	"cmp"
	"fmt"
	"slices"

	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

var languageNames = map[string]string{"nodejs": "Node.js", "python": "Python", "java": "Java"}

// A group is the bars of one way in the opening chart, one for each language.
type group struct {
	way
	series []results.Series
}

// openingGroups are of one task: the no-op if the run has it, and otherwise its first.
func openingGroups(run *results.Run) (task string, chosen []group) {
	ways := []way{booted, newGVisor, newRunc, bareRestore, cold, restored, standby, hot}
	if len(restored.in(run)) == 0 {
		ways = append(ways, throughAPI...)
	}
	for _, w := range ways {
		for _, s := range w.in(run) {
			if task == "" || taskOf(s) == workloads.Noop {
				task = taskOf(s)
			}
		}
	}
	for _, w := range ways {
		all := slices.DeleteFunc(w.in(run), func(s results.Series) bool { return taskOf(s) != task })
		if slices.SortFunc(all, func(a, b results.Series) int { return cmp.Compare(a.Workload, b.Workload) }); len(all) > 0 {
			chosen = append(chosen, group{w, all})
		}
	}
	return task, chosen
}

// firstAnswerChart has a linear axis, and is narrow enough for a phone. It is nil if no run has timed one of its ways.
func firstAnswerChart(r *results.Results) *Chart {
	for _, run := range r.Runs {
		if task, chosen := openingGroups(run); chosen != nil {
			return drawFirstAnswer(task, chosen, captionOf(run.Machine))
		}
	}
	return nil
}

func drawFirstAnswer(task string, chosen []group, caption string) *Chart {
	const (
		title                             = "How long a caller waits for the answer"
		fullWidth, margin, valueWidth     = 460.0, 16.0, 66.0
		headHeight, labelHeight, barPitch = 54.0, 26.0, 16.0
		captionPitch, letterWidth         = 14.0, 7.0
	)
	name := func(s results.Series) string { return cmp.Or(languageNames[languageOf(s)], languageOf(s)) }
	lines := wrap(caption, 68)
	height, longest, barsLeft := headHeight+float64(len(lines))*captionPitch+24, 0.0, 0.0
	for _, g := range chosen {
		height += labelHeight + float64(len(g.series))*barPitch
		for _, s := range g.series {
			longest, barsLeft = max(longest, s.Percentile(50).Total), max(barsLeft, min(margin+4+letterWidth*float64(len(name(s))), fullWidth/2))
		}
	}
	d, subject := newCanvas(title, fullWidth, height), "the workload "+task
	if task == workloads.Noop {
		subject = "an action that only returns {}"
	}
	d.text(margin, 28, `font-size="17" font-weight="bold"`, title)
	d.text(margin, 47, `font-size="13" fill="`+muted+`"`, fmt.Sprintf("Medians, for %s. Shorter is better.", subject))
	y := headHeight
	for _, g := range chosen {
		colour, style := theirs, `font-size="14"`
		if slices.Contains([]string{systems.Fireworks, systems.RuntimeSnapshot, systems.API}, g.system) {
			colour = ours
		}
		if g.way == restored {
			style += ` font-weight="bold"`
		}
		y += labelHeight
		d.text(margin, y-5, style, g.label)
		for _, s := range g.series {
			ms := s.Percentile(50).Total
			length := max(1, (fullWidth-margin-valueWidth-barsLeft)*ms/longest)
			d.text(margin, y+11, `fill="`+muted+`"`, name(s))
			d.box(barsLeft, y+1, length, 12, colour)
			d.text(barsLeft+length+6, y+11, "", milliseconds(ms))
			y += barPitch
		}
	}
	for n, line := range lines {
		d.text(margin, y+24+float64(n)*captionPitch, `font-size="11" fill="`+muted+`"`, line)
	}
	return &Chart{"first-answer.svg", d.chart().SVG}
}
