package firecracker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/microvm"
)

type object = map[string]any

// An api is one connection to Firecracker's socket, kept for the life of the VM.
type api struct {
	conn    net.Conn
	replies *bufio.Reader
}

// startAndConnect calls start, and connects as soon as the socket appears in the jail.
func startAndConnect(ctx context.Context, jail string, process *microvm.Process, start func() error) (*api, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch the jail: %w", err)
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	// Closing an inotify descriptor waits for the kernel, some milliseconds that a start should not.
	defer func() { go changes.Close() }()
	if _, err := unix.InotifyAddWatch(fd, jail, unix.IN_CREATE); err != nil {
		return nil, fmt.Errorf("watch the jail: %w", err)
	}
	// A socket's path is at most 107 bytes long, and a jail's is longer.
	dir, err := os.Open(jail)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := start(); err != nil {
		return nil, err
	}
	for events := make([]byte, 4096); ; {
		conn, err := net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
		if err == nil {
			go func() { <-process.Exited(); conn.Close() }()
			return &api{conn, bufio.NewReader(conn)}, nil
		}
		// Nothing announces the step from bind to listen.
		patience := 100 * time.Millisecond
		if errors.Is(err, unix.ECONNREFUSED) {
			patience = time.Millisecond
		}
		_ = changes.SetReadDeadline(time.Now().Add(patience))
		_, _ = changes.Read(events)
		select {
		case <-process.Exited():
			return nil, errors.New("the jailer ended")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		default:
		}
	}
}

func (a *api) call(ctx context.Context, method, path string, body object) error {
	defer context.AfterFunc(ctx, func() { _ = a.conn.SetDeadline(time.Unix(1, 0)) })()
	err := a.exchange(method, path, body)
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("call Firecracker's %s %s: %w", method, path, err)
}

func (a *api) exchange(method, path string, body object) error {
	content, err := json.Marshal(body)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(a.conn, "%s %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", method, path, len(content), content); err != nil {
		return err
	}
	response, err := http.ReadResponse(a.replies, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		complaint, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
		return errors.New(string(bytes.TrimSpace(complaint)))
	}
	return nil
}
