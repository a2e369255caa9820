package qemu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strings"

	"fireworks/microvm"
)

// Binary is the program that this driver runs.
const Binary = "qemu-system-x86_64"

// Hypervisor is an installed QEMU.
type Hypervisor struct {
	path, version, prlimit string
	// sizedAtLaunch is set before 7.1, whose machines have no property for their memory's size.
	sizedAtLaunch bool
}

// Find looks for QEMU on PATH.
func Find(ctx context.Context) (*Hypervisor, error) {
	path, err := exec.LookPath(Binary)
	if err != nil {
		return nil, fmt.Errorf("%s is missing: run `apt-get install qemu-system-x86`", Binary)
	}
	prlimit, err := exec.LookPath("prlimit")
	if err != nil {
		return nil, errors.New("prlimit is missing: run `apt-get install util-linux`")
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s --version: %w", path, err)
	}
	version, _, _ := strings.Cut(string(output), "\n")
	// A wrapper or a fork that words it otherwise is taken to be recent.
	number := []int{math.MaxInt, 0}
	_, _ = fmt.Sscanf(version, "QEMU emulator version %d.%d", &number[0], &number[1])
	if slices.Compare(number, []int{6, 2}) < 0 {
		return nil, fmt.Errorf("%s is %q, and fireworks works with QEMU 6.2 to 11: install one of those", path, version)
	}
	go TSCkHz() // Every restore needs it, and measuring takes a while.
	return &Hypervisor{path, version, prlimit, slices.Compare(number, []int{7, 1}) < 0}, nil
}

func (h *Hypervisor) String() string { return h.version }

// Identity implements microvm.Hypervisor.
func (h *Hypervisor) Identity() string { return fmt.Sprint(h.version, machine, AvoidCX16) }

// TakesPatches implements microvm.Hypervisor.
func (h *Hypervisor) TakesPatches() bool { return microvm.CanPatch() }
