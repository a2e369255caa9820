// Package api is the benchmark's client of OpenWhisk's REST API, ours or any other.
package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"fireworks/internal/whisk"
)

// patience is above an action's longest time limit.
const patience = 6 * time.Minute

// The statuses 404 and 429.
var (
	ErrNotFound  = errors.New("not found")
	ErrThrottled = errors.New("the namespace is over its limit of invocations")
)

// Exchange makes one request with JSON both ways. Body and reply may be nil. Errors hold no password of the URL's.
func Exchange(ctx context.Context, client *http.Client, method, address string, body, reply any) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var content []byte
	if body != nil {
		if content, err = whisk.Marshal(body); err != nil {
			return 0, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(content))
	if err != nil {
		return 0, errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch status = response.StatusCode; {
	case err != nil:
	case status == http.StatusNotFound:
		err = ErrNotFound
	case status == http.StatusTooManyRequests:
		err = ErrThrottled
	case status >= 300:
		// The record of a failed activation has its reason far down.
		var failed Record
		if json.Unmarshal(answer, &failed) == nil && failed.Response.Result != nil {
			answer = failed.Response.Result
		}
		err = fmt.Errorf("%s: %.400s", response.Status, bytes.Join(bytes.Fields(answer), []byte(" ")))
	case reply != nil:
		err = json.Unmarshal(answer, reply)
	}
	if err != nil {
		return status, fmt.Errorf("%s %s: %w", method, request.URL.Path, err)
	}
	return status, nil
}

// A Client works in one key's namespace. It replaces nothing that is there, and remembers what it has made.
type Client struct {
	// Host is the API's address, with no key in it.
	Host string
	// Kinds replace those of the same language in the actions that it makes.
	Kinds []string

	base string
	http *http.Client
	made []string
}

// New takes a host as wsk does: without a scheme, it means HTTPS.
func New(host, key string, insecure bool) (*Client, error) {
	if host = strings.TrimSpace(host); !strings.Contains(host, "://") {
		host = "https://" + host
	}
	address, err := url.Parse(host)
	if err != nil || address.Host == "" {
		return nil, errors.New("an API host looks like https://openwhisk.example.com")
	}
	user, password, found := strings.Cut(strings.TrimSpace(key), ":")
	if !found {
		return nil, errors.New("a key has the form UUID:SECRET, as in .wskprops")
	}
	address.User = url.UserPassword(user, password)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost = &tls.Config{InsecureSkipVerify: insecure}, 64
	return &Client{Host: address.Host, base: address.JoinPath("api/v1/namespaces/_").String() + "/", http: &http.Client{Transport: transport}}, nil
}

func (c *Client) do(ctx context.Context, method, path string, body, reply any) (int, error) {
	return Exchange(ctx, c.http, method, c.base+path, body, reply)
}

type object = map[string]any

// An Action is code, or with Components a sequence.
type Action struct {
	Name, Kind, Main    string
	Code                whisk.Code
	Components          []string
	Params, Annotations object
	// MemoryMB is OpenWhisk's default unless set.
	MemoryMB int
}

// A Rule comes with a trigger of its own.
type Rule struct{ Name, Trigger, Action string }

func keyValues(values object) whisk.KeyValues {
	list := whisk.KeyValues{}
	for key, value := range values {
		list = list.With(key, value)
	}
	return list
}

func (c *Client) create(ctx context.Context, path string, body object) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// An interrupt must not leave something made and not remembered.
	status, err := c.do(context.WithoutCancel(ctx), "PUT", path, body, nil)
	if status == http.StatusConflict {
		return fmt.Errorf("%s exists already, and the benchmark replaces nothing: delete it, or use another namespace", path)
	} else if err == nil {
		c.made = append(c.made, path)
	}
	return err
}

// Create makes an action. Like CreateRule and Clear, it is for one goroutine at a time.
func (c *Client) Create(ctx context.Context, a Action) error {
	language, _, _ := strings.Cut(a.Kind, ":")
	for _, kind := range c.Kinds {
		if strings.HasPrefix(kind, language+":") {
			a.Kind = kind
		}
	}
	exec := object{"kind": a.Kind, "code": string(a.Code.Bytes), "main": cmp.Or(a.Main, "main")}
	if a.Code.Archive {
		exec["code"] = base64.StdEncoding.EncodeToString(a.Code.Bytes)
	}
	if a.Components != nil {
		var components []string
		for _, name := range a.Components {
			components = append(components, "/_/"+name)
		}
		return c.create(ctx, "actions/"+a.Name, object{"exec": object{"kind": "sequence", "components": components}})
	}
	return c.create(ctx, "actions/"+a.Name, object{
		"exec": exec, "parameters": keyValues(a.Params), "annotations": keyValues(a.Annotations),
		"limits": object{"timeout": 300_000, "memory": cmp.Or(a.MemoryMB, whisk.DefaultLimits.MemoryMB)},
	})
}

// CreateRule makes a trigger and its rule.
func (c *Client) CreateRule(ctx context.Context, r Rule) error {
	if err := c.create(ctx, "triggers/"+r.Trigger, object{}); err != nil {
		return err
	}
	return c.create(ctx, "rules/"+r.Name, object{"trigger": "/_/" + r.Trigger, "action": "/_/" + r.Action})
}

// Fork returns a client for the same namespace that has made nothing yet.
func (c *Client) Fork() *Client {
	return &Client{Host: c.Host, Kinds: c.Kinds, base: c.base, http: c.http}
}

// Clear deletes all that this client has made, even after an interrupt.
func (c *Client) Clear() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, path := range slices.Backward(c.made) {
		_, deleteErr := c.do(ctx, "DELETE", path, nil, nil)
		err = errors.Join(err, deleteErr)
	}
	c.made = nil
	return err
}

// Fire fires a trigger.
func (c *Client) Fire(ctx context.Context, trigger string, payload any) error {
	_, err := c.do(ctx, "POST", "triggers/"+trigger, payload, nil)
	return err
}

// Invoke returns the record of an activation that has succeeded.
func (c *Client) Invoke(ctx context.Context, action string, params any) (r Record, err error) {
	status, err := c.do(ctx, "POST", "actions/"+action+"?blocking=true", params, &r)
	if err == nil && status == http.StatusAccepted {
		// The API has given up waiting, as it does after a minute.
		err = Poll(ctx, "the record of "+action, func() (bool, error) {
			_, err := c.do(ctx, "GET", "activations/"+r.ActivationID, nil, &r)
			if errors.Is(err, ErrNotFound) {
				return false, nil
			}
			return true, err
		})
	}
	if err == nil && !r.Response.Success {
		err = fmt.Errorf("%s failed: %.400s", action, r.Response.Result)
	}
	return r, err
}

// Newest returns the last records, without their results.
func (c *Client) Newest(ctx context.Context) (records []Record, err error) {
	_, err = c.do(ctx, "GET", "activations?limit=50", nil, &records)
	return records, err
}

// Poll waits for what the API has no event for.
func Poll(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up waiting for %s", what))
	defer cancel()
	for {
		if done, err := done(); done || err != nil {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
