package keys

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAKeyMadeByAnotherProcessWorksAtOnceAndIsNeverReplacedUnasked(t *testing.T) {
	dir := t.TempDir()
	server, command := In(dir), In(dir)
	if _, err := server.Owner("", ""); !errors.Is(err, ErrUnknown) {
		t.Fatalf("an empty key gave %v", err)
	}
	key, err := command.Create("team a@example.org")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := command.Create("team a@example.org"); !errors.Is(err, ErrExists) {
		t.Errorf("making it again gave %v", err)
	}
	id, secret, _ := strings.Cut(key, ":")
	if owner, err := server.Owner(id, secret); owner != "team a@example.org" || len(id) != 36 || len(secret) != 64 {
		t.Errorf("%s belongs to %q, %v", key, owner, err)
	}
	if owner, err := server.Owner(id, secret[1:]); !errors.Is(err, ErrUnknown) {
		t.Errorf("a wrong secret gave %q, %v", owner, err)
	}
	if info, err := os.Stat(filepath.Join(dir, "namespaces", "team a@example.org")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key's file is %v, %v", info, err)
	}
	if names, _ := server.Namespaces(); !slices.Equal(names, []string{"team a@example.org"}) {
		t.Errorf("namespaces are %q", names)
	}
}

func TestABadNameMakesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"", "_", "..", "../x", "a/b", "a ", "a\n", "é", strings.Repeat("a", 129)} {
		_, createErr := In(dir).Create(name)
		if _, renewErr := In(dir).Renew(name); createErr == nil || !errors.Is(renewErr, ErrUnknown) {
			t.Errorf("%q gave %v and %v", name, createErr, renewErr)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("made %v", entries)
	}
}
