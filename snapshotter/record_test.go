package snapshotter

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

func verdict(function, reason string) wire.Verdict {
	return wire.Verdict{ProfileEntry: wire.ProfileEntry{Function: function, Signature: "int"}, Reason: reason}
}

func TestCodeIsDroppedOnlyIfItKeepsFailingAndHasAnsweredInNoClone(t *testing.T) {
	p, spec := &profiles{dir: t.TempDir(), scratch: t.TempDir()}, &Spec{Action: "a", JIT: true}
	report := func(verdicts ...wire.Verdict) {
		_, err := p.extend(spec, rpc.Trace{Verdicts: verdicts}, always)
		check(t, err)
	}
	report(verdict("early", ""))
	for range failuresToDrop - 1 {
		report(verdict("early", "overflow"), verdict("late", "overflow"), verdict("never", "overflow"))
	}
	if p.read(spec).isAheadOf(Info{}) {
		t.Error("a snapshot is due before anything is dropped")
	}
	report(verdict("late", ""))
	for range 2 {
		report(verdict("early", "overflow"), verdict("late", "overflow"), verdict("never", "overflow"))
	}
	shown, want := p.read(spec), []wire.Verdict{verdict("never", "overflow")}
	if sent := shown.prepare(spec).Message().Verdicts; !slices.Equal(sent, want) || !shown.isAheadOf(Info{}) {
		t.Fatalf("the next snapshot is told to drop %v", sent)
	}

	d := newDraft(spec, &Snapshot{}, shown)
	check(t, d.answerHypercall(rpc.Hypercall{}, 0))
	if !strings.Contains(string(d.logs), "never(int) is no longer compiled, as it never answered: overflow") || shown.isAheadOf(d.info) {
		t.Errorf("the snapshot has the log %q and has dropped %v", d.logs, d.info.Dropped)
	}
}

func TestAnAnswerCountsAgainAfterItsProfileIsForgotten(t *testing.T) {
	p, spec := &profiles{dir: t.TempDir(), scratch: t.TempDir()}, &Spec{Action: "a", JIT: true}
	var stored []bool
	for n := range 3 {
		if n == 2 {
			check(t, p.forget("a", "other code"))
		}
		grew, err := p.extend(spec, rpc.Trace{Verdicts: []wire.Verdict{verdict("f", "")}}, always)
		check(t, err)
		stored = append(stored, grew)
	}
	if !slices.Equal(stored, []bool{true, false, true}) {
		t.Errorf("the reports that were stored: %v", stored)
	}
}

func TestVerdictsAreBoundedInSizeAndInRemakes(t *testing.T) {
	var r record
	if r.add([]wire.Verdict{verdict(strings.Repeat("f", maxFunctionBytes+1), ""), verdict("f", strings.Repeat("x", maxReasonBytes+1))}) {
		t.Error("an oversized verdict was stored")
	}
	for n := range 20 * failuresToDrop {
		r.add([]wire.Verdict{verdict(fmt.Sprint(n/failuresToDrop), "overflow")})
		r.Dropped.markCompiled()
	}
	if len(r.Dropped.Entries) != maxDropRemakes {
		t.Errorf("%d remakes for dropping", len(r.Dropped.Entries))
	}
	r = record{}
	for n := range 2 * maxEntries {
		r.add([]wire.Verdict{verdict(fmt.Sprint(n), "")})
	}
	if len(r.Tried) != maxEntries {
		t.Errorf("%d verdicts are kept", len(r.Tried))
	}
}
