package systems

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/standalone"
	"fireworks/invoker/standalone/store"
)

// LocalAPI is where Standalone listens. The benchmark's network namespace is its own, so the port is free.
const LocalAPI = "127.0.0.1:3233"

// deploying is an invoker that remembers what the front end has had it prepare.
type deploying struct {
	*invoker.Invoker
	dataDir  string
	requests sync.Map
}

func (d *deploying) Prepare(ctx context.Context, request invoker.Request) error {
	d.requests.Store(request.Action.Name, request)
	return d.Invoker.Prepare(ctx, request)
}

func (d *deploying) ready(ctx context.Context, actions ...string) error {
	for _, name := range actions {
		if err := api.Poll(ctx, "the deployment of "+name, func() (bool, error) {
			request, known := d.requests.Load(name)
			if !known {
				return false, nil
			}
			return true, d.Invoker.Prepare(ctx, request.(invoker.Request))
		}); err != nil {
			return err
		}
	}
	return nil
}

// warm takes actions that are ready.
func (d *deploying) warm(ctx context.Context, call func() error, actions ...string) error {
	var requests []invoker.Request
	for _, name := range actions {
		request, known := d.requests.Load(name)
		if !known {
			return fmt.Errorf("%s has not been deployed", name)
		}
		requests = append(requests, request.(invoker.Request))
	}
	return warm(ctx, d.Invoker, d.dataDir, requests, call)
}

// Standalone starts our own front end in this process, with a new database under dataDir.
func Standalone(config invoker.Config, dataDir string) (o *OpenWhisk, closeAPI func() error, err error) {
	dir, err := os.MkdirTemp(dataDir, "standalone-")
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", LocalAPI)
	if err != nil {
		return nil, nil, err
	}
	const unlimited = 1 << 30
	backend := &deploying{Invoker: invoker.New(config), dataDir: dataDir}
	front, err := standalone.Open(standalone.Config{
		Invoker: backend, Kinds: config.Kinds, DataDir: dir, Highest: whisk.HighestLimits, Log: config.Log,
		Quota: standalone.Quota{PerMinute: unlimited, Concurrent: unlimited}, Retention: store.Retention{Age: 24 * time.Hour, Bytes: unlimited},
	})
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close(), backend.Close())
	}
	server := &http.Server{Handler: front, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	closeAPI = func() error { return errors.Join(front.Close(), server.Close(), backend.Close()) }
	client, err := api.New("http://"+LocalAPI, front.Key, false)
	if err != nil {
		return nil, nil, errors.Join(err, closeAPI())
	}
	return &OpenWhisk{Name: API, Client: client, Ready: backend.ready, EndVMs: backend.EndVMs, Warm: backend.warm}, closeAPI, nil
}
