package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/runtimes/guest"
)

// A process is one of the action's. innerPID is its ID in the server's namespace.
type process struct {
	name, pid, parent, innerPID string
	isJVM                       bool
}

func processes() (all []process) {
	pids, _ := os.ReadFile(guest.CgroupDir + "/cgroup.procs")
	for _, pid := range strings.Fields(string(pids)) {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil {
			continue // It has ended.
		}
		last := map[string]string{}
		for line := range strings.Lines(string(status)) {
			words := strings.Fields(line)
			last[words[0]] = words[len(words)-1]
		}
		mapped, _ := os.ReadFile("/proc/" + pid + "/maps")
		all = append(all, process{last["Name:"], pid, last["PPid:"], last["NSpid:"], bytes.Contains(mapped, []byte("/libjvm.so"))})
	}
	return all
}

// whyNotRenewable never accepts a JVM without our agent. Unless the owner accepts sharing, any other process passes only if
// it has children and is no JVM's child, as a script or a proxy that has started the JVM.
func whyNotRenewable(running []process, reseeded []*jvm, acceptsSharing bool) string {
	for _, p := range running {
		hasAgent := slices.ContainsFunc(reseeded, func(j *jvm) bool { return j.pid == p.innerPID })
		hasChildren := slices.ContainsFunc(running, func(other process) bool { return other.parent == p.pid })
		isJVMsChild := slices.ContainsFunc(running, func(other process) bool { return other.pid == p.parent && other.isJVM })
		switch {
		case hasAgent:
		case p.isJVM:
			return "a JVM was started without the variable JAVA_TOOL_OPTIONS, or by an activation, and so cannot be reseeded"
		case !acceptsSharing && (!hasChildren || isJVMsChild):
			return fmt.Sprintf("the process %s was still running after loading, and its random state cannot be renewed", p.name)
		}
	}
	return ""
}

// calmCompilers keeps HotSpot's compilers from taking the processor the moment that a call wakes them. Every clone's first
// call would wait for the same compilation. Their share of the processor stays as it was.
func calmCompilers(pid string) {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*/comm")
	for _, path := range threads {
		// Only speed depends on any of this.
		name, _ := os.ReadFile(path)
		id, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if policy, err := unix.SchedGetAttr(id, 0); err == nil && policy.Policy == unix.SCHED_NORMAL && bytes.Contains(name, []byte(" CompilerThre")) {
			_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: policy.Nice}, 0)
		}
	}
}

// awaitIdle lets the server finish what it does in the background, such as compiling, which every clone would otherwise do.
func awaitIdle() {
	const step, steps = 100 * time.Millisecond, 100
	before := processorTime()
	for range steps {
		time.Sleep(step)
		now := processorTime()
		if now-before < step/10 {
			return
		}
		before = now
	}
}

func processorTime() (used time.Duration) {
	text, _ := os.ReadFile(guest.CgroupDir + "/cpu.stat")
	_, _ = fmt.Sscanf(string(text), "usage_usec %d", &used) // Only speed depends on it.
	return used * time.Microsecond
}
