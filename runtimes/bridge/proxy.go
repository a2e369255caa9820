package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// address is not a loopback one, since an invoker reaches a container from outside.
var address = &net.TCPAddr{IP: net.ParseIP(wire.GuestIP), Port: 8080}

var (
	errNoAnswer      = errors.New("the server gave no answer")
	errNeverListened = fmt.Errorf("%w, and never listened", errNoAnswer)
)

// An answer is the server's. One to /init that is not ok is an error.
type answer struct {
	ok   bool
	body []byte
	// dropped counts bytes cut from the end of the body.
	dropped int64
}

func (a *answer) Error() string { return string(a.body) }

// post uses a connection once, so that no snapshot holds one that the server may take for idle.
func post(conn net.Conn, path string, body io.Reader, length int64, keep int) (*answer, error) {
	defer conn.Close()
	const head = "POST %s HTTP/1.1\r\nHost: %s\r\nAccept: application/json\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
	w := bufio.NewWriterSize(conn, int(min(length+256, 256<<10)))
	fmt.Fprintf(w, head, path, address, length)
	// A server may answer, and hang up, before it has read all.
	_, _ = io.Copy(w, body)
	_ = w.Flush()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil || response.StatusCode == http.StatusNoContent {
		return nil, errNoAnswer
	}
	got := &answer{ok: response.StatusCode == http.StatusOK}
	if got.body, err = io.ReadAll(io.LimitReader(response.Body, int64(keep))); err == nil {
		got.dropped, err = io.Copy(io.Discard, response.Body)
	}
	if err != nil {
		return nil, errNoAnswer
	}
	return got, nil
}

func initialize(conn net.Conn, load *wire.Message) error {
	code, err := os.Open(guest.CodePath)
	if err != nil {
		return err
	}
	defer code.Close()
	body, length, err := initBody(load, code)
	if err != nil {
		return err
	}
	defer body.Close()
	got, err := post(conn, "/init", body, length, load.ResultLimit)
	if err == nil && !got.ok {
		return got
	}
	return err
}

// initBody encodes binary code as it is read.
func initBody(load *wire.Message, code *os.File) (_ io.ReadCloser, length int64, err error) {
	info, err := code.Stat()
	if err != nil {
		return nil, 0, err
	}
	value := map[string]any{"name": load.Server.Name, "main": load.Main, "binary": load.Archive, "env": load.Env}
	if !load.Archive && info.Size() > 0 {
		source, err := io.ReadAll(code)
		if err != nil {
			return nil, 0, err
		}
		value["code"] = string(source)
	}
	text := encode(map[string]any{"value": value})
	if !load.Archive {
		return io.NopCloser(bytes.NewReader(text)), int64(len(text)), nil
	}
	start, end := string(bytes.TrimSuffix(text, []byte("}}")))+`,"code":"`, `"}}`
	encoded, w := io.Pipe()
	go func() {
		buffered := bufio.NewWriterSize(w, 256<<10)
		encoder := base64.NewEncoder(base64.StdEncoding, buffered)
		// The writer keeps its first error for Flush.
		_, _ = buffered.WriteString(start)
		_, err := io.Copy(encoder, code)
		_ = encoder.Close()
		_, _ = buffered.WriteString(end)
		w.CloseWithError(errors.Join(err, buffered.Flush()))
	}()
	return encoded, int64(len(start) + base64.StdEncoding.EncodedLen(int(info.Size())) + len(end)), nil
}

// runBody gives each variable of a wire.Payload the name from which the server makes that variable again.
func runBody(payload []byte) (body []byte, deadline time.Time, err error) {
	var activation wire.Payload
	if err := json.Unmarshal(payload, &activation); err != nil {
		return nil, deadline, err
	}
	members := map[string]any{"value": activation.Value}
	for name, value := range activation.Env {
		members[strings.ToLower(strings.TrimPrefix(name, "__OW_"))] = value
	}
	ms, err := strconv.ParseInt(activation.Env["__OW_DEADLINE"], 10, 64)
	return encode(members), time.UnixMilli(ms), err
}

func run(body []byte, keep int) (*answer, error) {
	conn, err := net.DialTCP("tcp4", nil, address)
	if err != nil {
		return nil, errNoAnswer
	}
	return post(conn, "/run", bytes.NewReader(body), int64(len(body)), keep)
}

// encode leaves out the escapes for HTML, since a server may be a script that knows no JSON.
func encode(value any) []byte {
	text, _ := whisk.Marshal(value) // Callers pass text, and what has been JSON before.
	return text
}
