package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

const (
	preloadLibrary = "/opt/fireworks/runtimes/clones/preload.so"
	// relaunchTime is not taken from the action's time limit, and is enough under nested emulation.
	relaunchTime = 2 * time.Minute
)

// A startup is what an action needs its interpreter to have been started with. The base snapshot's has none of it.
type startup struct {
	flags     []string
	variables map[string]string
}

// startupFor follows stock OpenWhisk, which starts Python with the action's variables and Node.js without them.
func startupFor(load *wire.Message, entryFile string) startup {
	s := startup{flags: load.Flags, variables: map[string]string{}}
	for name, value := range load.Env {
		if entryFile == pythonEntryFile && isReadAtStart(name) && !slices.Contains(guest.Environment, name+"="+value) {
			s.variables[name] = value
		}
	}
	return s
}

// isReadAtStart knows the variables of Python, PyPy, the dynamic loader, the C library and OpenSSL.
func isReadAtStart(name string) bool {
	switch name {
	// The launcher applies the first itself, after its own imports. The second could only name the stock image's Python.
	case "PYTHONPATH", "PYTHONHOME":
		return false
	case "LANG", "LOCPATH", "GCONV_PATH", "GLIBC_TUNABLES":
		return true
	}
	return slices.ContainsFunc([]string{"PYTHON", "PYPY", "LD_", "LC_", "MALLOC_", "OPENSSL_"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// pypyVariables are none on any other interpreter. PyPy would size its collector by the host's processor cache and the
// guest's RAM, and not by the action's memory limit.
func pypyVariables() []string {
	if _, err := os.Stat("/usr/bin/pypy3"); err != nil {
		return nil
	}
	text, _ := os.ReadFile("/opt/fireworks/runtimes/python/pypy-variables.txt") // The image has it.
	return strings.Fields(string(text))
}

func (s startup) environment() (entries []string) {
	all := map[string]string{}
	for _, entry := range slices.Concat(guest.Environment, pypyVariables()) {
		name, value, _ := strings.Cut(entry, "=")
		all[name] = value
	}
	maps.Copy(all, s.variables)
	all["LD_PRELOAD"] = strings.TrimSpace(preloadLibrary + " " + all["LD_PRELOAD"])
	for _, name := range slices.Sorted(maps.Keys(all)) {
		entries = append(entries, name+"="+all[name])
	}
	return entries
}

// relaunchFor replaces the launcher if the action needs one that was started otherwise, and returns only a failure. The
// action's files and limits must be in place, since a variable can name a library of its own.
func (a *agent) relaunchFor(load *wire.Message) *wire.Message {
	old := a.launcher
	with := startupFor(load, old.entryFile)
	if load.Type != wire.Load || len(with.flags)+len(with.variables) == 0 {
		return nil
	}
	// It has no children yet, so the rest of the cgroup need not be killed.
	if err := unix.PidfdSendSignal(old.process.FD, unix.SIGKILL, nil, 0); err != nil {
		return platformFault(err)
	}
	old.process.Await(time.Minute)
	held := []int{old.process.FD, int(old.control.socket), int(old.calls.socket), int(a.logs.pipes[0]), int(a.logs.pipes[1])}
	started, err := startLauncher(a.group, a.logs, with)
	if err != nil {
		return loadFailure("the interpreter cannot be started with the action's variables: " + err.Error())
	}
	a.launcher = started
	for _, fd := range held {
		_ = unix.Close(fd) // Their other ends are gone.
	}
	if first := a.await(relaunchTime); first.Type != wire.Ready {
		return first
	}
	return nil
}
