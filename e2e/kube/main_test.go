// Package kube tests the container image and the chart on a real Kubernetes of one node. `make test-kube` runs it.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fireworks/e2e/testbed"
)

const (
	chart = "../../helm/fireworks"
	// dirVariable passes the tests' folder to their isolated run.
	dirVariable = "FIREWORKS_TEST_DIR"
	// imagesVariable names a folder with the archives of images.sh. Setting it saves building them again.
	imagesVariable = "FIREWORKS_TEST_IMAGES"
	commandTimeout = 15 * time.Minute
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	if os.Getenv(dirVariable) == "" {
		return prepareAndRunAgain()
	}
	if err := testbed.Isolate(); err != nil {
		return err
	}
	if code := m.Run(); code != 0 {
		return fmt.Errorf("exit status %d", code)
	}
	return nil
}

// prepareAndRunAgain stays outside the tests' namespaces. The image takes packages from Debian, and the folder can be
// removed only when all that wrote to it has ended.
func prepareAndRunAgain() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("these tests need root: run them with `make test-kube`")
	}
	tools, err := filepath.Abs("../../.tools/kubernetes/bin")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "fireworks-kube-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// Ctrl-C ends the children, and this process after them.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	images := os.Getenv(imagesVariable)
	if images == "" {
		images = dir
		began := time.Now()
		// buildah's mounts end with the namespace.
		if _, err := execute("", "unshare", "--mount", "./images.sh", images); err != nil {
			return err
		}
		fmt.Printf("Built the image in %v\n", time.Since(began).Round(time.Second))
	}
	tests := exec.Command(os.Args[0], os.Args[1:]...)
	tests.Env = append(os.Environ(), dirVariable+"="+dir, imagesVariable+"="+images, "HOME="+dir,
		"KUBECONFIG="+filepath.Join(dir, "kubeconfig"), "PATH="+tools+":"+os.Getenv("PATH"))
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	return tests.Run()
}

func hypervisor() string {
	if os.Getenv("FIREWORKS_HYPERVISOR") == "firecracker" {
		return "firecracker"
	}
	return "qemu"
}

func cacheDir() string { return cmp.Or(os.Getenv("FIREWORKS_CACHE_DIR"), "/var/cache/fireworks") }

// execute returns what a command printed. Its error holds all of both streams.
func execute(input string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &stdout, &stderr, 10*time.Second
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(command, " "), err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	output, err := execute("", command...)
	check(t, err)
	return output
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
