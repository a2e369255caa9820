package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"fireworks/internal/kinds"
	"fireworks/microvm/firecracker"
	"fireworks/rig"
	"fireworks/runtimes"
)

// These addresses are all in the tests' own network namespace. The node is in another, at the far end of the link "node".
const (
	// apiIP is a public address, as in most managed clusters.
	apiIP        = "203.0.113.2"
	apiServiceIP = "10.96.0.1"
	dnsIP        = "10.97.0.53"
)

const joinNode = `
	ip address add 10.0.2.2/24 dev node
	ip link set node up
	ip route add 10.244.0.0/24 via 10.0.2.15`

// startCluster returns when the node is ready. Meanwhile it runs another function.
func startCluster(t *testing.T, dir string, meanwhile func() error) {
	images := os.Getenv(imagesVariable)
	done := make(chan error)
	go func() { done <- meanwhile() }()
	go func() { _, err := execute("", "./control.sh", dir, apiIP, dnsIP); done <- err }()
	_, err := execute("", "./import.sh", dir, filepath.Join(images, "pause.tar"), filepath.Join(images, "fireworks.tar"))
	check(t, errors.Join(err, <-done, <-done))

	node := []string{"./node.sh", os.Getenv("KUBECONFIG"), dnsIP}
	var ended <-chan struct{}
	if why := firecracker.CheckKVM(); hypervisor() == "firecracker" && why != nil {
		t.Logf("The node is an emulated KVM host, because %v", why)
		ended = startEmulatedNode(t, dir, node)
	} else {
		ended = startNode(t, dir, node)
	}
	t.Cleanup(func() {
		if t.Failed() {
			describeCluster(t)
		}
	})
	eventually(t, "the node is ready", func() bool {
		select {
		case <-ended:
			t.Fatal("the node has ended")
		default:
		}
		status, _ := execute("", "kubectl", "get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
		return status == "True"
	})
}

func startNode(t *testing.T, dir string, node []string) <-chan struct{} {
	cmd := exec.Command("../testbed/confine.sh", append([]string{dir}, node...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	linked, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	ended := make(chan struct{})
	go func() { err = cmd.Wait(); close(ended) }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended by itself.
		<-ended
		check(t, err)
	})
	run(t, "sh", "-ec", fmt.Sprint("ip link add node type veth peer name eth0 netns ", cmd.Process.Pid, joinNode))
	check(t, linked.Close())
	return ended
}

func startEmulatedNode(t *testing.T, dir string, node []string) <-chan struct{} {
	kind, err := kinds.Own("nodejs:20")
	check(t, err)
	image, err := (&runtimes.Cache{Dir: cacheDir(), Progress: os.Stderr}).Get(t.Context(), kind)
	check(t, err)
	host := rig.Host{
		Image: image, Dir: filepath.Join(dir, "host"), Name: "node", Command: append(node, rig.DiskDir),
		Netdev: "tap,ifname=node,script=no,downscript=no", Files: filepath.Join(dir, "lib"),
	}
	run(t, "sh", "-ec", "ip tuntap add node mode tap"+joinNode)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := host.Run(ctx); ctx.Err() == nil {
			t.Errorf("the emulated host has ended: %v", err)
		}
	}()
	t.Cleanup(func() { cancel(); <-ended })
	return ended
}

func describeCluster(t *testing.T) {
	for _, command := range [][]string{
		{"get", "pods", "-o", "wide"},
		{"get", "events", "--sort-by", ".lastTimestamp"},
		{"logs", "--selector", "app.kubernetes.io/name=fireworks", "--prefix", "--tail", "40", "--ignore-errors"},
	} {
		output, err := execute("", append([]string{"kubectl", "--request-timeout", "30s"}, command...)...)
		if err != nil {
			output = err.Error()
		}
		t.Log(output)
	}
}
