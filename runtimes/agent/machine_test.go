package main

import (
	"strings"
	"testing"
)

func TestAGuestThatCannotReseedDoesNotGoOn(t *testing.T) {
	for want, entropy := range map[string][]byte{"bytes of entropy": nil, "bad file descriptor": make([]byte, minEntropy)} {
		if id, err := (&machine{random: -1}).becomeUnique(entropy); id != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("wanted %q, got %q, %v", want, id, err)
		}
	}
}
