package testbed

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"fireworks/rig"
)

const (
	isolatedVariable = "FIREWORKS_TEST_ISOLATED"
	// Each name in the queue is this long, so that a read of a pipe takes exactly one.
	nameWidth = 128
	queueFD   = 3
)

var errNoRoot = errors.New("the VM tests need root: run them with `make test-vms`")

func isolated() *exec.Cmd {
	cmd := rig.Isolated(os.Args...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	return cmd
}

// Isolate runs this program again in namespaces of its own, and exits with its status. In that second run it returns.
func Isolate() error {
	if os.Getenv(isolatedVariable) != "" {
		return nil
	}
	if os.Geteuid() != 0 {
		return errNoRoot
	}
	cmd := isolated()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// Share is Isolate with two runs side by side, which take the tests with NextShared.
func Share(tests []string) error {
	if os.Getenv(isolatedVariable) != "" {
		syscall.CloseOnExec(queueFD)
		return nil
	}
	if os.Geteuid() != 0 {
		return errNoRoot
	}
	queue, names, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		defer names.Close()
		for _, name := range tests {
			fmt.Fprintf(names, "%-*s", nameWidth, name)
		}
	}()
	workers := []string{"a", "b"}[:min(2, len(tests))]
	ended := make(chan error)
	for _, name := range workers {
		go func() { ended <- runWorker(name, queue) }()
	}
	for range workers {
		err = errors.Join(err, <-ended)
	}
	if err == nil {
		os.Exit(0)
	}
	return err
}

func runWorker(name string, queue *os.File) error {
	cmd := isolated()
	cmd.ExtraFiles = []*os.File{queue}
	cmd.Stdout = nil
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	lines := bufio.NewScanner(output)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		fmt.Printf("%s: %s\n", name, lines.Text())
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("the tests failed in run %s: %w", name, err)
	}
	return nil
}

var sharedQueue = sync.OnceValue(func() *os.File { return os.NewFile(queueFD, "queue") })

// NextShared returns the name of a test that the other run does not have, or nothing when there is none left.
func NextShared() (string, error) {
	name := make([]byte, nameWidth)
	size, err := sharedQueue().Read(name)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return strings.TrimSpace(string(name[:size])), err
}
