package workloads

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"fireworks/benchmarks/api"
	"fireworks/internal/whisk"
)

// An Application is actions that call each other, and so needs a whole OpenWhisk.
type Application struct {
	Name    string
	Actions []api.Action
	Rules   []api.Rule
	// Reset gives the databases what they hold before the first step.
	Reset func(context.Context) error
	Steps []Step

	databases []database
}

// DropDatabases deletes those that Reset makes, even after an interrupt.
func (a Application) DropDatabases() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, d := range a.databases {
		err = errors.Join(err, d.drop(ctx))
	}
	return err
}

// A Step is one request of a user's. Run returns when its effect shows, with an error if that is wrong.
type Step struct {
	Name string
	// Activations is how many actions it runs.
	Activations int
	Run         func(context.Context, *api.Client) error
}

var devices = []string{"door", "light", "tv", "air-conditioning", "plug"}

// Surroundings are the servers that applications talk to, at addresses that the actions can reach.
type Surroundings struct {
	// CouchDB is a URL with the user and password in it.
	CouchDB string
	// Host is where the devices are, each on its port.
	Host  string
	ports [5]int
}

// ServeDevices starts the smart home's devices.
func (s *Surroundings) ServeDevices() (stop func(), err error) {
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(s.switchOn)}
	for i := range devices {
		listener, err := net.Listen("tcp", net.JoinHostPort(s.Host, "0"))
		if err != nil {
			return nil, errors.Join(fmt.Errorf("serve the smart home's devices: %w", err), server.Close())
		}
		s.ports[i] = listener.Addr().(*net.TCPAddr).Port
		go func() { _ = server.Serve(listener) }() // It ends with Close.
	}
	return func() { server.Close() }, nil
}

func (s *Surroundings) switchOn(w http.ResponseWriter, r *http.Request) {
	local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	for i, port := range s.ports {
		if port == local.Port && r.Method == http.MethodPost {
			fmt.Fprint(w, devices[i], " is on")
		}
	}
}

// Applications returns ours.
func Applications(s *Surroundings) []Application { return []Application{alexa(s), wages(s)} }

// ourAction packs a file of an application with the two that they all share.
func ourAction(name, path string, params object) api.Action {
	files := Files{"package.json": must(whisk.Marshal(object{"main": path}))}
	for _, path := range []string{path, "call.js", "send.js"} {
		files[path] = must(sources.ReadFile(path))
	}
	return api.Action{Name: "bench-" + name, Kind: Node, Code: files.Code(), Params: params, Annotations: object{"provide-api-key": true}}
}
