package qemu

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"
)

func stateWith(ticks, nanoseconds uint64) []byte {
	timer := binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, ticks), "unused.."...), nanoseconds)
	return slices.Concat([]byte("before"), timerSection, timer, []byte("after"))
}

func TestASavedStatesClocksRunOnAndNeverBack(t *testing.T) {
	stopped := time.Unix(1_800_000_000, 0)
	for age, want := range map[time.Duration][]byte{
		time.Hour:  stateWith(7+3600*2e9, 5+3600*1e9),
		-time.Hour: stateWith(7, 5),
	} {
		got, err := aged(append(stateWith(7, 5), stampOf(stopped)...), stopped.Add(age), 2_000_000)
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("after %v: got %q and %v, want %q", age, got, err, want)
		}
	}
	for _, damaged := range [][]byte{nil, timerSection, stateWith(7, 5)} {
		if _, err := aged(damaged, stopped, 1); err == nil {
			t.Errorf("%q passed for a state", damaged)
		}
	}
}
