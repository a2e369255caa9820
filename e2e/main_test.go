// Package e2e tests bin/fireworks as its users run it, on real VMs. `make test-vms` runs it under QEMU, and
// `make test-firecracker` under Firecracker.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/kinds"
	"fireworks/microvm/firecracker"
	"fireworks/runtimes"
)

var (
	world *testbed.World
	// dataDir is shared, so that each kind boots once.
	dataDir string
	program string
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func onFirecracker() bool { return os.Getenv("FIREWORKS_HYPERVISOR") == "firecracker" }

func runTests(m *testing.M) error {
	if flag.Parse(); flag.Lookup("test.list").Value.String() != "" {
		return run(m)
	}
	if err := testbed.Isolate(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "fireworks-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	dataDir = filepath.Join(dir, "data")
	if program, err = filepath.Abs("../bin/fireworks"); err != nil {
		return err
	}
	if !testbed.Nested() {
		if err := testbed.StartKafka("../.tools/kafka", dir); err != nil {
			return err
		}
		if why := firecracker.CheckKVM(); onFirecracker() && why != nil {
			fmt.Printf("Starting an emulated KVM host, because %v\n", why)
			image, err := (&runtimes.Cache{Dir: cacheDir(), Progress: os.Stderr}).Get(context.Background(), kinds.All[1])
			if err != nil {
				return err
			}
			top, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
			tests, err := exec.Command(os.Args[0], "-test.list", cmp.Or(top, ".")).Output()
			if err != nil {
				return err
			}
			return testbed.RunNested(image, dir, strings.Fields(string(tests)))
		}
	}
	if world, err = testbed.NewWorld(dir); err != nil {
		return err
	}
	if testbed.Nested() {
		return runQueued(m)
	}
	return run(m)
}

func run(m *testing.M) error {
	if code := m.Run(); code != 0 {
		return fmt.Errorf("exit status %d", code)
	}
	return nil
}

// runQueued runs tests one by one until the emulated hosts have taken them all.
func runQueued(m *testing.M) (failures error) {
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	for {
		name, err := testbed.NextTest()
		if name == "" {
			return errors.Join(failures, err)
		}
		failures = errors.Join(failures, flag.Set("test.run", "^"+name+"$/"+subtests), run(m))
	}
}

func cacheDir() string {
	if dir := os.Getenv("FIREWORKS_CACHE_DIR"); dir != "" {
		return dir
	}
	return "/var/cache/fireworks"
}
