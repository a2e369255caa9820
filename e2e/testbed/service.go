package testbed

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

// A Service is a real server that a test can stop and start again. It ends with the tests' PID namespace.
type Service struct {
	name, log string
	command   func() *exec.Cmd
	answers   func(context.Context) error
	running   *exec.Cmd
}

// Start returns once the server answers.
func (s *Service) Start() error {
	if _, err := Shell("ip address replace " + ServiceIP + "/32 dev lo"); err != nil {
		return err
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
