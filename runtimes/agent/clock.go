package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

const (
	// tscAdjust is the register that holds what is added to the time-stamp counter. A write to the counter itself would also
	// move KVM's clock, which the scheduler reads, and only until KVM next puts that right.
	tscAdjust = 0x3b
	// minLag is above what a message's way to the guest varies by.
	minLag = 50 * time.Millisecond
)

// A clock keeps the guest's clocks in step with the host's. The kernel reads all of them from the time-stamp counter, and
// has no call that moves the monotonic one. So it is the counter that has to count the time that a snapshot was stored.
type clock struct {
	// registers has each processor's, or nothing where the hypervisor moves the counter itself.
	registers  []int
	ticksPerNs float64
	// known is set once the wall clock has been the host's.
	known bool
}

func openClock() (*clock, error) {
	c := &clock{}
	if os.Getenv(wire.MoveCounterVariable) == "" {
		return c, nil
	}
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return nil, err
	}
	_, rest, _ := strings.Cut(string(info), "cpu MHz")
	if _, err := fmt.Sscanf(rest, " : %f", &c.ticksPerNs); err != nil {
		return nil, fmt.Errorf("read the processor's speed: %w", err)
	}
	c.ticksPerNs /= 1000
	for cpu := range runtime.NumCPU() {
		registers, err := unix.Open(fmt.Sprintf("/dev/cpu/%d/msr", cpu), unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("open the processor's registers: %w", err)
		}
		c.registers = append(c.registers, registers)
	}
	return c, nil
}

// set takes the host's wall clock.
func (c *clock) set(ns int64) error {
	if c.registers != nil && c.known {
		if lag := time.Duration(ns) - read(unix.CLOCK_REALTIME); lag > minLag {
			if err := c.advance(lag); err != nil {
				return fmt.Errorf("move the guest's clocks on: %w", err)
			}
		}
	}
	c.known = true
	wall := unix.NsecToTimespec(ns)
	return unix.ClockSettime(unix.CLOCK_REALTIME, &wall)
}

func (c *clock) advance(lag time.Duration) error {
	var value [8]byte
	before := now()
	// The counters differ only while the action is frozen.
	for _, registers := range c.registers {
		if _, err := unix.Pread(registers, value[:], tscAdjust); err != nil {
			return err
		}
		binary.NativeEndian.PutUint64(value[:], binary.NativeEndian.Uint64(value[:])+uint64(float64(lag)*c.ticksPerNs))
		if _, err := unix.Pwrite(registers, value[:], tscAdjust); err != nil {
			return err
		}
	}
	if moved := now() - before; moved < lag-lag/100 {
		return fmt.Errorf("they moved by %v, and not by %v", moved, lag)
	}
	return nil
}

// now is CLOCK_MONOTONIC, which the launcher reads too.
func now() time.Duration { return read(unix.CLOCK_MONOTONIC) }

func read(id int32) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(id, &t) // It cannot fail.
	return time.Duration(t.Nano())
}
