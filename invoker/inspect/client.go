package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"fireworks/invoker"
	"fireworks/snapshotter"
)

// answerTime bounds the wait for a server that is stopped or stuck. It lets a database take its minute.
const answerTime = 90 * time.Second

// ErrNoServer says that no server uses the data folder, and ErrStopped that one has gone without its answer.
var (
	ErrNoServer = errors.New("no fireworks standalone or fireworks invoker is running")
	ErrStopped  = errors.New("the server has stopped")
)

// A Client asks one server.
type Client struct{ dir string }

// Connect returns a client for each server that uses the data folder. It fails if there is none.
func Connect(ctx context.Context, dataDir string) (clients []Client, err error) {
	folders, err := os.ReadDir(filepath.Join(dataDir, scratchParent))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, folder := range folders {
		c := Client{filepath.Join(dataDir, scratchParent, folder.Name())}
		// A command such as run has no socket, and a server that was killed has left one that nobody listens on.
		if conn, err := c.dial(ctx, "", ""); err == nil {
			conn.Close()
			clients = append(clients, c)
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ENOTDIR) {
			return nil, err
		}
	}
	if len(clients) == 0 {
		return nil, fmt.Errorf("%w in %s: start one, or give the --data-dir that yours has", ErrNoServer, dataDir)
	}
	return clients, nil
}

func (c Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return through(c.dir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
}

// A refusal is a server's, in its words.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func (r refusal) Is(target error) bool {
	return target == ErrNoSuchAction && r.status == http.StatusNotFound
}

func (c Client) open(ctx context.Context, route string, query url.Values) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://server/"+route+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: c.dial, DisableKeepAlives: true}
	if !query.Has("wait") {
		transport.ResponseHeaderTimeout = answerTime
	}
	response, err := transport.RoundTrip(request)
	if ctx.Err() == nil && os.IsTimeout(err) {
		return nil, fmt.Errorf("the server has not answered within %v", answerTime)
	} else if err != nil {
		return nil, cutOff(ctx)
	} else if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body) // Any part of it will do.
		return nil, refusal{response.StatusCode, strings.TrimSpace(string(text))}
	}
	return response.Body, nil
}

// cutOff is why a connection has ended early.
func cutOff(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return ErrStopped
}

func get[T any](ctx context.Context, c Client, route string, query url.Values) (value T, err error) {
	body, err := c.open(ctx, route, query)
	if err != nil {
		return value, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return value, cutOff(ctx)
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

func (n Name) query() url.Values {
	return url.Values{"action": {n.Action}, "namespace": {n.Namespace}}
}

// Activity is the invoker's.
func (c Client) Activity(ctx context.Context) (invoker.Activity, error) {
	return get[invoker.Activity](ctx, c, "activity", nil)
}

// Builds is the snapshotter's.
func (c Client) Builds(ctx context.Context) ([]snapshotter.Status, error) {
	return get[[]snapshotter.Status](ctx, c, "builds", nil)
}

// Explain with wait returns once the explanation is not pending.
func (c Client) Explain(ctx context.Context, n Name, wait bool) (Explanation, error) {
	query := n.query()
	if wait {
		query.Set("wait", "")
	}
	return get[Explanation](ctx, c, "explanation", query)
}

// Follow returns once the server keeps the lines of that action, or of all, for next. They end with ctx.
func (c Client) Follow(ctx context.Context, n Name) (next func() (invoker.Line, error), err error) {
	body, err := c.open(ctx, "lines", n.query())
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(body)
	return func() (line invoker.Line, err error) {
		if decoder.Decode(&line) != nil {
			body.Close()
			return line, cutOff(ctx)
		}
		return line, nil
	}, nil
}
