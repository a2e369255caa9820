package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"fireworks/cmd/internal/cli"
	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/invoker/inspect"
	"fireworks/snapshotter"
)

// maxListed is how many functions or modules are shown of each sort.
const maxListed = 12

// A sheet is text with labels down its left side.
type sheet struct{ strings.Builder }

// add writes nothing without lines.
func (s *sheet) add(label string, lines ...string) {
	for _, line := range lines {
		s.WriteString(strings.TrimRight(fmt.Sprintf("%-15s%s", label, cli.Cell(strings.ReplaceAll(line, "\t", "    "))), " ") + "\n")
		label = ""
	}
}

func (s *sheet) addTable(label, heading string, rows [][]string) {
	var table strings.Builder
	_ = printTable(&table, heading, rows) // A Builder takes all.
	s.add(label, strings.Split(strings.TrimSuffix(table.String(), "\n"), "\n")...)
}

func printExplanation(w io.Writer, e inspect.Explanation) error {
	var s sheet
	action := fmt.Sprintf("/%s (%s, version %s)", e.Action, e.Kind, e.Version)
	if !strings.HasPrefix(e.Action, e.Namespace+"/") {
		action += ", as " + e.Namespace + " calls it"
	}
	s.add("Action:", action)
	s.add("Warning:", e.Warnings...)
	if e.Steps == nil {
		s.addStatus("Snapshot:", e.Status)
		s.addContents(e.Explanation)
		s.addCalls(e.Calls)
	} else {
		s.addSteps(e.Steps)
	}
	s.add("Next:", e.Next)
	_, err := io.WriteString(w, s.String())
	return err
}

func (s *sheet) addStatus(label string, status snapshotter.Status) {
	state := string(status.State)
	switch {
	case status.Since.IsZero():
	case status.State == snapshotter.Queued || status.State == snapshotter.Building:
		state += " for " + age(status.Since)
	default:
		state += " (" + age(status.Since) + " ago)"
	}
	s.add(label, state)
	d := status.Diagnosis
	if d == nil {
		if status.Reason != "" {
			s.add("Why:", status.Reason)
		}
		return
	}
	s.add("Error:", d.Error)
	if d.File != "" {
		s.add("At:", place(d.File, d.Line))
	}
	s.add("Detail:", d.Detail...)
}

func place(file string, line int) string {
	return strings.TrimPrefix(fmt.Sprintf("%s, line %d", file, line), ", ")
}

func (s *sheet) addContents(e invoker.Explanation) {
	if c := e.Snapshot; c != nil {
		s.add("Disk:", mib(c.DiskBytes))
		if c.WarmedBy > 0 {
			s.add("Warmed:", fmt.Sprintf("by %d calls", c.WarmedBy))
		} else if c.NotWarmed != "" {
			s.add("Not warmed:", c.NotWarmed)
		}
		s.add("Compiled:", cmp.Or(strings.Join(abridged(c.Compiled), ", "), "nothing"))
		s.add("Not compiled:", omissions(c.NotCompiled)...)
		s.add("Preloaded:", cmp.Or(strings.Join(abridged(c.Preloaded), ", "), "nothing but what the action imports as it loads"))
		s.add("Not preloaded:", omissions(c.NotPreloaded)...)
	}
	if e.Remake != nil {
		s.addStatus("New snapshot:", *e.Remake)
	}
}

func omissions(all []wire.Omission) (lines []string) {
	for _, one := range all {
		line := one.Name + ": " + one.Reason
		if one.Line > 0 {
			line += " (" + place(one.File, one.Line) + ")"
		}
		lines = append(lines, line)
	}
	return abridged(lines)
}

func abridged(items []string) []string {
	if len(items) <= maxListed {
		return items
	}
	return append(slices.Clone(items[:maxListed]), fmt.Sprintf("and %d more, which --json lists", len(items)-maxListed))
}

func (s *sheet) addCalls(calls []invoker.PastCall) {
	if len(calls) == 0 {
		s.add("Calls:", "none since the server started or the action changed")
		return
	}
	var rows [][]string
	for _, call := range calls {
		row := []string{call.ID, age(call.Received), cmp.Or(string(call.Start), "-")}
		for _, ms := range []float64{call.QueuedMs, call.VMMs, call.LoadMs, call.RunMs} {
			row = append(row, fmt.Sprintf("%.0f ms", ms))
		}
		rows = append(rows, append(row, call.Status))
	}
	s.addTable("Calls:", "ACTIVATION\tAGO\tSTART\tQUEUE\tVM\tLOAD\tRUN\tSTATUS", rows)
}

func (s *sheet) addSteps(steps []invoker.Explanation) {
	var rows [][]string
	var warnings []string
	for _, step := range steps {
		why := cmp.Or(step.Reason, "-")
		if d := step.Diagnosis; d != nil && d.File != "" {
			why += " (" + place(d.File, d.Line) + ")"
		}
		rows = append(rows, []string{"/" + step.Action, string(step.State), why})
		for _, warning := range step.Warnings {
			warnings = append(warnings, "/"+step.Action+": "+warning)
		}
	}
	s.addTable("Steps:", "ACTION\tSNAPSHOT\tWHY", rows)
	s.add("Warning:", warnings...)
}
