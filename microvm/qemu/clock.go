package qemu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"
)

// timerSection starts the part of a saved state that holds the machine's clocks: its name, instance and version. The
// time-stamp counter follows, then eight unused bytes, and then the nanoseconds that the devices' timers go by.
var timerSection = []byte("\x05timer\x00\x00\x00\x00\x00\x00\x00\x02")

const (
	counterAt, nanosecondsAt, timerBytes = 0, 16, 24
	// stampBytes end a state file. They hold the time at which the guest was stopped.
	stampBytes = 8
)

// bootChores is how long after a boot the kernel has ended its spare threads. A base is dated back by that, so that the
// work is done once while an action loads, and not in each of the action's clones from then on.
const bootChores = 6 * time.Minute

func stampOf(stopped time.Time) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(stopped.UnixNano()))
}

// aged turns a state file's content into the state of a machine whose clocks have run on until now. QEMU has no command
// for that, and an emulated guest cannot write to its counter.
func aged(file []byte, now time.Time, kHz int64) ([]byte, error) {
	_, timer, found := bytes.Cut(file, timerSection)
	if !found || len(timer) < timerBytes+stampBytes {
		return nil, errors.New("QEMU's saved state has no clocks where they are expected")
	}
	state, stamp := file[:len(file)-stampBytes], file[len(file)-stampBytes:]
	age := max(0, now.UnixNano()-int64(binary.BigEndian.Uint64(stamp)))
	for at, more := range map[int]uint64{counterAt: uint64(float64(age) * float64(kHz) / 1e6), nanosecondsAt: uint64(age)} {
		binary.BigEndian.PutUint64(timer[at:], binary.BigEndian.Uint64(timer[at:])+more)
	}
	return state, nil
}
