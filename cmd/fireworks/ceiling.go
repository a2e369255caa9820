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
	codeMiB   int
	payload   payloadLimit
}

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func (c *ceiling) addFlags(flags *pflag.FlagSet) {
	flags.IntVar(&c.memoryMiB, "max-action-memory", whisk.HighestLimits.MemoryMB, "highest memory limit that an action may have, in `MiB`")
	flags.DurationVar(&c.time, "max-action-time", milliseconds(whisk.HighestLimits.TimeoutMs), "highest time limit that an action may have")
	flags.IntVar(&c.codeMiB, "max-code-size", whisk.MaxCode>>20, "largest code that an action may have, in `MiB`")
	c.payload.addFlag(flags)
}

func (c *ceiling) codeBytes() int64 { return int64(c.codeMiB) << 20 }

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
	if c.codeMiB < 1 || c.codeMiB > whisk.HighestMaxCode>>20 {
		return limits, fmt.Errorf("--max-code-size must be from 1 to %d", whisk.HighestMaxCode>>20)
	}
	return limits, c.payload.check()
}

// A payloadLimit is --max-payload, in MiB.
type payloadLimit int

func (p *payloadLimit) addFlag(flags *pflag.FlagSet) {
	flags.IntVar((*int)(p), "max-payload", whisk.MaxPayload>>20, "largest parameters or result that a call may have, in `MiB`")
}

func (p *payloadLimit) bytes() int { return int(*p) << 20 }

func (p *payloadLimit) check() error {
	if *p < 1 || *p > whisk.HighestMaxPayload>>20 {
		return fmt.Errorf("--max-payload must be from 1 to %d", whisk.HighestMaxPayload>>20)
	}
	return nil
}
