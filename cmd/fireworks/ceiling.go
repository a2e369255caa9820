package main

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"fireworks/internal/whisk"
)

const (
	mostActionMiB  = 16 << 10
	mostActionTime = 24 * time.Hour
)

// A ceiling is the flags that say how high an action's limits may be set. In a cluster, the controller says that.
type ceiling struct {
	memoryMiB int
	time      time.Duration
}

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func (c *ceiling) addFlags(flags *pflag.FlagSet) {
	flags.IntVar(&c.memoryMiB, "max-action-memory", whisk.HighestLimits.MemoryMB, "highest memory limit that an action may have, in `MiB`")
	flags.DurationVar(&c.time, "max-action-time", milliseconds(whisk.HighestLimits.TimeoutMs), "highest time limit that an action may have")
}

// highest refuses a ceiling below the defaults, under which no action could be created without naming its limits.
func (c *ceiling) highest() (whisk.Limits, error) {
	limits, usual := whisk.HighestLimits, whisk.DefaultLimits
	if c.memoryMiB < usual.MemoryMB || c.memoryMiB > mostActionMiB {
		return limits, fmt.Errorf("--max-action-memory must be from %d to %d", usual.MemoryMB, mostActionMiB)
	}
	if least := milliseconds(usual.TimeoutMs); c.time < least || c.time > mostActionTime {
		return limits, fmt.Errorf("--max-action-time must be from %.0fm to %.0fh", least.Minutes(), mostActionTime.Hours())
	}
	limits.MemoryMB, limits.TimeoutMs = c.memoryMiB, int(c.time.Milliseconds())
	return limits, nil
}
