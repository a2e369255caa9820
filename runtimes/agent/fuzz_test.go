package main

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

func FuzzAStreamGivesWhatWireReadsHoweverItArrives(f *testing.F) {
	frame := func(header string, size int) []byte {
		return append(wire.AppendPrefix(nil, wire.Log, 1, 2, len(header), size), header+strings.Repeat("b", size)...)
	}
	f.Add(slices.Concat(frame("", 0), frame(`{"stream":"stderr"}`, 9), frame("", 3)), uint16(4), uint16(0))
	f.Add(slices.Concat(frame("", usualBytes), frame("", 1)), uint16(usualBytes), uint16(999))
	f.Add(slices.Concat(frame("", 1), frame("{", 1), frame("", 1)), uint16(1), uint16(40))
	f.Add(wire.AppendPrefix(nil, wire.Log, 0, 0, wire.MaxHeader+1, 0), uint16(0), uint16(7))
	f.Add(frame("", 100)[:50], uint16(2), uint16(7))
	f.Fuzz(func(t *testing.T, sent []byte, keep, step uint16) {
		ours, theirs := pair(t, int(keep))
		reference := bytes.NewReader(sent)
		for piece := range slices.Chunk(sent, int(step)+1) {
			if _, err := theirs.socket.Write(piece); err != nil {
				t.Fatal(err)
			}
			for turns := 0; turn(ours); turns++ {
				if turns > len(piece) {
					t.Fatal("it is still busy")
				}
				for m := ours.next(); m != nil; m = ours.next() {
					// A stream does not wait for the part of a body that it drops.
					want, err := wire.Read(reference, int(keep))
					if cutOff := err != nil && want == nil && ours.skip > 0; !cutOff && (err != nil || !reflect.DeepEqual(m, want)) {
						t.Fatalf("got %+v, want %+v, %v", m, want, err)
					}
				}
			}
			if held := cap(ours.arrived); held > wire.FramePrefix+wire.MaxHeader+int(keep) {
				t.Fatalf("it holds %d bytes", held)
			} else if ours.ended != nil {
				break
			}
		}
		if m, err := wire.Read(reference, int(keep)); err == nil {
			t.Errorf("%+v did not arrive: %v", m, ours.ended)
		}
	})
}

var logLine = regexp.MustCompile(`^[\dTZ:. -]{30} (stdout|stderr): (.*)\n$`)

func FuzzLogsAreWholeLinesWithinTheLimit(f *testing.F) {
	f.Add("one\n\ntwo\r\nunended", "stderr", uint16(1000), uint8(2))
	f.Add("one\n"+strings.Repeat("é", 50), "stdout", uint16(100), uint8(200))
	f.Add("x\n", "stdout", uint16(0), uint8(0))
	f.Add("x\n", "two\nlines", uint16(100), uint8(0))
	f.Add("unended", "other", uint16(100), uint8(0))
	f.Fuzz(func(t *testing.T, text, stream string, limit uint16, step uint8) {
		l := &logs{limit: int(limit), pipes: [2]guest.Socket{-1, -1}, sheets: map[uint32]*sheet{}}
		for piece := range slices.Chunk([]byte(text), int(step)+1) {
			l.add(1, stream, piece)
			l.add(2, stream, []byte("another activation's\n"))
		}
		lines, truncated := l.take(1)
		if len(lines) > int(limit) {
			t.Errorf("kept %d bytes", len(lines))
		}
		var kept strings.Builder
		for line := range bytes.Lines(lines) {
			parts := logLine.FindSubmatch(line)
			if parts == nil || (string(parts[1]) == "stderr") != (stream == "stderr") {
				t.Fatalf("a line is %q", line)
			}
			kept.WriteString(string(parts[2]) + "\n")
		}
		got, want := strings.TrimSuffix(kept.String(), "\n"), strings.TrimSuffix(text, "\n")
		if !strings.HasPrefix(want, got) || !truncated && got != want {
			t.Errorf("kept %q, with truncated %v", got, truncated)
		}
		if fits := len(text)+1+(strings.Count(text, "\n")+1)*len(wire.LogPrefix("stdout")) <= int(limit); fits && truncated {
			t.Error("what fits was truncated")
		}
		if again, _ := l.take(1); len(again) > 0 {
			t.Errorf("%q was left", again)
		}
	})
}
