package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"fireworks/rig"
)

// queueAddress hands each test's name to the first emulated host that is free.
const queueAddress = rig.ServiceIP + ":9000"

// RunNested shares the tests out among two emulated hosts like that one, which ask for them with NextTest.
func RunNested(model rig.Host, dir string, tests []string) error {
	queue, err := net.Listen("tcp4", queueAddress)
	if err != nil {
		return err
	}
	defer queue.Close()
	go func() {
		for ; ; tests = tests[min(1, len(tests)):] {
			conn, err := queue.Accept()
			if err != nil {
				return
			}
			if len(tests) > 0 {
				fmt.Fprint(conn, tests[0])
			}
			conn.Close()
		}
	}()
	ended := make(chan error)
	for _, name := range []string{"a", "b"} {
		host := model
		host.Dir, host.Name, host.Command, host.Netdev = filepath.Join(dir, name), name, os.Args, rig.UserNetwork
		go func() { ended <- host.Run(context.Background()) }()
	}
	return errors.Join(<-ended, <-ended)
}

// NextTest returns the name of a test that no other emulated host has, or nothing when there is none left.
func NextTest() (string, error) {
	conn, err := net.DialTimeout("tcp4", queueAddress, time.Minute)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	name, err := io.ReadAll(conn)
	return string(name), err
}
