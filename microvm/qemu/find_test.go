package qemu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachVersionIsDrivenItsOwnWayOrRefusedWithThoseThatWork(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	for version, want := range map[string]string{
		"4.2.1 (Debian 1:4.2-3ubuntu6.30)": "refused", "5.2.0 (Debian 1:5.2+dfsg-11+deb11u3)": "refused", "6.1.1": "refused", "unknown": "later",
		"6.2.0 (Debian 1:6.2+dfsg-2ubuntu6.27)": "at launch", "7.0.0": "at launch", "7.1.0": "later", "10.0.3": "later", "11.0.50": "later",
	} {
		if err := os.WriteFile(filepath.Join(dir, Binary), []byte("#!/bin/sh\necho 'QEMU emulator version "+version+"'\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		h, err := Find(t.Context())
		got := fmt.Sprint(err)
		if err == nil {
			got = map[bool]string{true: "at launch", false: "later"}[h.sizedAtLaunch]
		} else if strings.Contains(got, version) && strings.Contains(got, "QEMU 6.2 to 11") {
			got = "refused"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}
