package results

import (
	"cmp"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"fireworks/microvm"
)

// ThisMachine describes the hardware and the kernel.
func ThisMachine() (Machine, error) {
	cpu, err := microvm.CPU()
	if err != nil {
		return Machine{}, err
	}
	var memory unix.Sysinfo_t
	var system unix.Utsname
	if err := cmp.Or(unix.Sysinfo(&memory), unix.Uname(&system)); err != nil {
		return Machine{}, err
	}
	return Machine{
		Hardware: fmt.Sprintf("%d × %s, %.0f GiB", runtime.NumCPU(), cpu["model name"], float64(memory.Totalram)/(1<<30)),
		Versions: []string{"Linux " + unix.ByteSliceToString(system.Release[:])},
	}, nil
}
