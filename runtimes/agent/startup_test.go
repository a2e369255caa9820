package main

import (
	"slices"
	"testing"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

func TestOnlyVariablesThatAreReadAtTheStartCostANewInterpreter(t *testing.T) {
	for _, c := range []struct {
		entryFile, name, value string
		want                   int
	}{
		{pythonEntryFile, "LD_LIBRARY_PATH", "lib", 1}, {pythonEntryFile, "PYTHONHASHSEED", "0", 1}, {pythonEntryFile, "LANG", "C", 1},
		{pythonEntryFile, "PYPY_GC_NURSERY", "1MB", 1},
		{pythonEntryFile, "LANG", "C.UTF-8", 0}, {pythonEntryFile, "PYTHONPATH", "vendor", 0}, {pythonEntryFile, "PYTHONHOME", "/usr/local", 0},
		{pythonEntryFile, "LDAP_URL", "x", 0}, {pythonEntryFile, "__OW_NAMESPACE", "guest", 0}, {"index.js", "LD_LIBRARY_PATH", "lib", 0},
	} {
		load := &wire.Message{Program: wire.Program{Env: map[string]string{c.name: c.value}}}
		if got := startupFor(load, c.entryFile).variables; len(got) != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}

func TestAnActionsVariablesReplaceTheUsualOnesButNotOurLibrary(t *testing.T) {
	got := startup{variables: map[string]string{"LANG": "C", "LD_PRELOAD": "lib/a.so"}}.environment()
	if len(got) != len(guest.Environment)+1 || !slices.Contains(got, "LANG=C") || !slices.Contains(got, "LD_PRELOAD="+preloadLibrary+" lib/a.so") {
		t.Errorf("got %q", got)
	}
}
