package measure

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const self = "/proc/self"

// numbers reads a file of /proc whose lines are like "Pss: 12 kB".
func numbers(path string) (map[string]float64, error) {
	content, err := os.ReadFile(path)
	found := map[string]float64{}
	for line := range strings.Lines(string(content)) {
		var name string
		var value float64
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			found[strings.TrimSuffix(name, ":")] = value
		}
	}
	return found, err
}

func availableMiB() (float64, error) {
	kib, err := numbers("/proc/meminfo")
	return kib["MemAvailable"] / 1024, err
}

// children returns the folders in /proc of the processes that this one has started.
func children() ([]string, error) {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(dirs, func(dir string) bool {
		status, _ := numbers(filepath.Join(dir, "status")) // It may have ended.
		return int(status["PPid"]) != os.Getpid()
	}), err
}

type usage struct{ pssMiB, privateMiB float64 }

// usageOfNew sums up the children that are not among others, of which there must be that many.
func usageOfNew(others []string, want int) (sum usage, err error) {
	dirs, err := children()
	if err != nil {
		return sum, err
	}
	if dirs = slices.DeleteFunc(dirs, func(dir string) bool { return slices.Contains(others, dir) }); len(dirs) != want {
		return sum, fmt.Errorf("%d hypervisors are running in place of %d", len(dirs), want)
	}
	for _, dir := range dirs {
		kib, err := numbers(filepath.Join(dir, "smaps_rollup"))
		if err != nil {
			return sum, err
		}
		sum.pssMiB += kib["Pss"] / 1024
		sum.privateMiB += (kib["Private_Clean"] + kib["Private_Dirty"]) / 1024
	}
	return sum, nil
}

// runTime is the processor time that the live threads of those processes have had.
func runTime(dirs ...string) (sum time.Duration) {
	for _, dir := range dirs {
		paths, _ := filepath.Glob(filepath.Join(dir, "task", "*", "schedstat"))
		for _, path := range paths {
			var ran time.Duration
			content, _ := os.ReadFile(path) // It may have ended.
			_, _ = fmt.Sscan(string(content), &ran)
			sum += ran
		}
	}
	return sum
}

// ownRunTime costs far less than reading this process's threads, and that cost would be counted.
func ownRunTime() time.Duration {
	var ran unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &ran) // It cannot fail.
	return time.Duration(ran.Nano())
}
