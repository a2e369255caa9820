// Command agent is a guest's PID 1. It makes the guest look like an ordinary Linux, runs the launcher in a cgroup, and
// serves the host's messages (internal/wire) on one TCP connection at a time.
//
// A clone pays for each piece of code that it runs for the first time: in page faults on KVM, and in translation when
// it is emulated. So the agent is one loop around poll, with no goroutines, timers or package net, and it allocates
// nothing between a restore and a plain answer.
package main

import "fireworks/runtimes/guest"

func main() {
	guest.Main(func() (guest.Server, error) {
		a, err := newAgent()
		if err != nil {
			return nil, err
		}
		return a.serve, nil
	})
}
