package main

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

func pair(t *testing.T, keep int) (ours, theirs *stream) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fds[0]); unix.Close(fds[1]) })
	return newStream(guest.Socket(fds[0]), keep), newStream(guest.Socket(fds[1]), keep)
}

// turn handles what is ready, and reports whether anything was.
func turn(streams ...*stream) bool {
	var polled []unix.PollFd
	for _, s := range streams {
		polled = append(polled, s.watch())
	}
	ready, _ := unix.Poll(polled, 0)
	for i, s := range streams {
		s.handle(polled[i])
	}
	return ready != 0
}

func TestFramesOfAnySizeArriveWholeOrCutAndInOrder(t *testing.T) {
	const keep = 1 << 20
	ours, theirs := pair(t, keep)
	var want, got []string
	for i, size := range []int{0, 1, usualBytes - wire.FramePrefix, usualBytes, 7, keep, keep + 1, 3, 5 * keep, 0} {
		theirs.sendPlain(wire.Result, uint32(i), 0, nil, bytes.Repeat([]byte{byte(i)}, size), nil)
		want = append(want, fmt.Sprint(i, min(size, keep), max(0, size-keep)))
	}
	for turn(ours, theirs) {
		for m := ours.next(); m != nil; m = ours.next() {
			got = append(got, fmt.Sprint(m.ID, bytes.Count(m.Body, []byte{byte(m.ID)}), m.Dropped))
		}
	}
	if !slices.Equal(got, want) || ours.ended != nil {
		t.Errorf("got %q and %v, want %q", got, ours.ended, want)
	}
}

func TestAStreamThatNobodyTakesFromStopsReading(t *testing.T) {
	ours, theirs := pair(t, 100)
	for range 10_000 {
		theirs.sendPlain(wire.Log, 0, 0, nil, make([]byte, 100), nil)
	}
	for turns := 0; turn(ours, theirs); turns++ {
		if turns == 100 {
			t.Fatal("it is still busy")
		}
	}
	if len(ours.arrived) != usualBytes {
		t.Errorf("it holds %d bytes", len(ours.arrived))
	}
}

func TestABrokenFrameEndsTheStream(t *testing.T) {
	ours, theirs := pair(t, 100)
	theirs.sendPlain(wire.Result, 1, 0, []byte("{"), nil, nil)
	theirs.sendPlain(wire.Result, 2, 0, nil, nil, nil)
	turn(ours)
	for range 2 {
		if ours.next() != nil || ours.ended == nil {
			t.Errorf("it goes on, with %v", ours.ended)
		}
	}
}

func TestAPlainExchangeAllocatesNothing(t *testing.T) {
	ours, theirs := pair(t, 100)
	body := []byte("{}")
	if allocations := testing.AllocsPerRun(10, func() {
		theirs.sendPlain(wire.Run, 1, 0, nil, body, nil)
		if ours.handle(unix.PollFd{Events: unix.POLLIN, Revents: unix.POLLIN}); ours.next().Type != wire.Run {
			t.Error("it came with another type")
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
