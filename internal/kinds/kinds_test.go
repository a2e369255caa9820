package kinds

import (
	"strings"
	"testing"
)

func TestNamesLeadToKinds(t *testing.T) {
	aliases, err := NewTable(map[string]string{"nodejs:14": "nodejs:22", "nodejs:18": "nodejs:20"}, nil, Stock)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"python:3.12": "python:3.12", "nodejs:default": "nodejs:20", "python:default": "python:3.11",
		"nodejs:10": "nodejs:18", "nodejs:12": "nodejs:18", "nodejs:16": "nodejs:18",
		"python:3": "python:3.10", "python:3.7": "python:3.10", "python:3.9": "python:3.10",
		"nodejs:14": "nodejs:22", "nodejs:18": "nodejs:20",
	} {
		if kind, err := aliases.Resolve(name); err != nil || kind.Name != want {
			t.Errorf("%s leads to %v, %v", name, kind, err)
		}
	}
}

func TestAnAliasMustNameAKind(t *testing.T) {
	if _, err := NewTable(map[string]string{"a": "java:7"}, nil, Stock); err == nil || !strings.Contains(err.Error(), "'nodejs:18', 'nodejs:20'") {
		t.Fatalf("got %v", err)
	}
}
