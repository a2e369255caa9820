// Package rig owns what the tests and the benchmark set up around the product: namespaces with no route out, a real
// Kafka, a real CouchDB, a real S3 server, a real etcd, and an emulated KVM host for Firecracker. No other command uses it.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// ServiceIP is where Kafka and CouchDB listen. It is no loopback address, so that an emulated host reaches them too.
const ServiceIP = "10.97.0.1"

// AddServiceIP gives this network namespace that address. It can be repeated.
func AddServiceIP() error {
	if output, err := exec.Command("ip", "address", "replace", ServiceIP+"/32", "dev", "lo").CombinedOutput(); err != nil {
		return fmt.Errorf("add the address %s: %w: %s", ServiceIP, err, output)
	}
	return nil
}

// A Service is a real server that can be stopped and started again. It ends with its PID namespace.
type Service struct {
	name, log string
	command   func() *exec.Cmd
	answers   func(context.Context) error
	running   *exec.Cmd
}

// Start returns once the server answers.
func (s *Service) Start() error {
	// In an emulated host the address would hide the servers outside.
	if !Nested() {
		if err := AddServiceIP(); err != nil {
			return err
		}
	}
	log, err := os.Create(s.log)
	if err != nil {
		return err
	}
	defer log.Close()
	s.running = s.command()
	s.running.Stdout, s.running.Stderr = log, log
	if err := s.running.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	for err = s.answers(ctx); err != nil && ctx.Err() == nil; err = s.answers(ctx) {
		time.Sleep(200 * time.Millisecond)
	}
	if err != nil {
		printed, _ := os.ReadFile(s.log)
		return fmt.Errorf("wait for %s: %w\n%s", s.name, err, printed[max(0, len(printed)-3000):])
	}
	return nil
}

// Stop ends the server as its operator would.
func (s *Service) Stop() error {
	if err := s.running.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	defer time.AfterFunc(time.Minute, func() { _ = s.running.Process.Kill() }).Stop()
	_ = s.running.Wait() // Its status is that of the signal.
	return nil
}
