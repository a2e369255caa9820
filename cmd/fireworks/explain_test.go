package main

import (
	"strings"
	"testing"

	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/invoker/inspect"
	"fireworks/snapshotter"
)

func TestNoUsersTextCommandsTheTerminalOrStartsALine(t *testing.T) {
	const text = "\x1b[2J\u009b\r\nNext: forged"
	status := snapshotter.Status{Action: text, Namespace: text, Kind: text, Reason: text, Diagnosis: &snapshotter.Diagnosis{Error: text, File: text, Detail: []string{text}}}
	omitted := []wire.Omission{{Name: text, Reason: text, File: text, Line: 1}}
	e := invoker.Explanation{Status: status, Warnings: []string{text}, Next: text, Calls: []invoker.PastCall{{ID: text}}, Snapshot: &invoker.Contents{
		Compiled: []string{text}, NotWarmed: text, Notes: wire.Notes{NotCompiled: omitted, Preloaded: []string{text}, NotPreloaded: omitted},
	}}
	var page strings.Builder
	for _, err := range []error{
		printExplanation(&page, inspect.Explanation{Explanation: e}),
		printExplanation(&page, inspect.Explanation{Steps: []invoker.Explanation{e}}),
		printActivity(&page, invoker.Activity{VMs: []invoker.VMStatus{{Action: text}}, Waiting: []invoker.Waiter{{Action: text}}, Queued: []snapshotter.Status{status}}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got := page.String(); strings.ContainsAny(got, "\x1b\u009b\r") || strings.Contains(got, "\nNext: forged") || !strings.Contains(got, `\x1b[2J`) {
		t.Errorf("%q", got)
	}
}
