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
	"fireworks/rig"
	"fireworks/runtimes"
)

var (
	world *testbed.World
	kafka *rig.Service
	// dataDir is shared, so that each kind boots once.
	dataDir string
	program string
)

var (
	alone       = flag.Bool("alone", false, "set up no world, for a test that needs none")
	addressBits = flag.Int("address-bits", 0, "run Firecracker in emulated hosts whose processors have that many physical address bits")
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func onFirecracker() bool { return os.Getenv("FIREWORKS_HYPERVISOR") == "firecracker" }

func runTests(m *testing.M) error {
	if flag.Parse(); flag.Lookup("test.list").Value.String() != "" || *alone {
		return run(m)
	}
	top, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	var tests []string
	if !rig.Nested() {
		listed, err := exec.Command(os.Args[0], "-test.list", cmp.Or(top, ".")).Output()
		if err != nil {
			return err
		}
		tests = strings.Fields(string(listed))
	}
	whyNoKVM := firecracker.CheckKVM()
	if *addressBits != 0 {
		whyNoKVM = fmt.Errorf("the processor is to have %d address bits", *addressBits)
	}
	nest := onFirecracker() && whyNoKVM != nil && !rig.Nested()
	next, isolate := testbed.NextShared, func() error { return testbed.Share(tests) }
	if nest || rig.Nested() {
		next, isolate = testbed.NextTest, testbed.Isolate
	}
	if err := isolate(); err != nil {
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
	if !rig.Nested() {
		if kafka, err = rig.StartKafka("../.tools/kafka", dir); err != nil {
			return err
		}
	}
	if nest {
		fmt.Printf("Starting emulated KVM hosts, because %v\n", whyNoKVM)
		image, err := (&runtimes.Cache{Dir: cacheDir(), Progress: os.Stderr}).Get(context.Background(), kinds.All[1])
		if err != nil {
			return err
		}
		return testbed.RunNested(rig.Host{Image: image, AddressBits: *addressBits}, dir, tests)
	}
	if world, err = testbed.NewWorld(dir); err != nil {
		return err
	}
	return runQueued(m, next)
}

func run(m *testing.M) error {
	if code := m.Run(); code != 0 {
		return fmt.Errorf("exit status %d", code)
	}
	return nil
}

// runQueued runs tests one by one until this process and its peer have taken them all.
func runQueued(m *testing.M, next func() (string, error)) (failures error) {
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	for {
		name, err := next()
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
