package qemu

import (
	"sync"
	"time"
)

func readTSC() uint64

// TSCkHz measures the host's time-stamp counter, which an emulated guest reads as its own.
var TSCkHz = sync.OnceValue(func() int64 {
	startTime, startTicks := sampleTSC()
	time.Sleep(50 * time.Millisecond)
	endTime, endTicks := sampleTSC()
	return int64(endTicks-startTicks) * 1e6 / endTime.Sub(startTime).Nanoseconds()
})

// sampleTSC reads both clocks at one moment. Of several tries it takes the one that was least interrupted.
func sampleTSC() (at time.Time, ticks uint64) {
	narrowest := ^uint64(0)
	for range 16 {
		before, now, after := readTSC(), time.Now(), readTSC()
		if width := after - before; width < narrowest {
			narrowest, at, ticks = width, now, before+width/2
		}
	}
	return at, ticks
}
