package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"fireworks/benchmarks/api"
	"fireworks/benchmarks/measure"
	"fireworks/benchmarks/results"
	"fireworks/benchmarks/systems"
	"fireworks/benchmarks/workloads"
)

// remoteSettings point the benchmark at an OpenWhisk that runs already.
type remoteSettings struct {
	host, key    string
	insecure     bool
	kinds        []string
	settle       time.Duration
	surroundings workloads.Surroundings
}

func (r *remoteSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&r.host, "apihost", "", "measure the OpenWhisk at this `address` through its API, and nothing on this machine")
	flags.StringVar(&r.key, "auth", "", "`key` for --apihost; set FIREWORKS_AUTH to keep it off the command line")
	flags.BoolVar(&r.insecure, "insecure", false, "accept any certificate of --apihost")
	flags.StringSliceVar(&r.kinds, "kinds", nil, "what actions on --apihost run as, such as nodejs:20,python:3.11 (default: its :default kinds)")
	flags.DurationVar(&r.settle, "settle", 10*time.Second, "how long --apihost is left alone after a deployment")
	flags.StringVar(&r.surroundings.CouchDB, "couchdb-url", "", "a CouchDB for the applications on --apihost, as http://USER:PASSWORD@HOST:5984")
	flags.StringVar(&r.surroundings.Host, "callback", "", "this machine's `address` for the actions on --apihost, where the smart home's devices listen")
}

func (s *benchSettings) measureRemote(ctx context.Context) ([]*results.Run, error) {
	r := &s.remote
	client, err := api.New(r.host, r.key, r.insecure)
	if err != nil {
		return nil, err
	}
	client.Kinds = []string{"nodejs:default", "python:default"}
	for _, kind := range r.kinds {
		language, _, versioned := strings.Cut(strings.TrimSpace(kind), ":")
		at := slices.Index([]string{"nodejs", "python"}, language)
		if at < 0 || !versioned {
			return nil, fmt.Errorf("--kinds takes one such as nodejs:20 or python:3.11, not %q", kind)
		}
		client.Kinds[at] = strings.TrimSpace(kind)
	}
	// The parser's own message would quote the password.
	if address, err := url.Parse(r.surroundings.CouchDB); r.surroundings.CouchDB != "" &&
		(err != nil || address.Host == "" || !slices.Contains([]string{"http", "https"}, address.Scheme) || strings.Trim(address.RequestURI()+address.Fragment, "/") != "") {
		return nil, errors.New("--couchdb-url has the form http://USER:PASSWORD@HOST:5984, with any of /?#% in the password percent-encoded")
	}
	if _, err := client.Newest(ctx); err != nil {
		return nil, fmt.Errorf("%w: check --apihost and --auth", err)
	}
	machine, err := results.ThisMachine()
	if err != nil {
		return nil, err
	}
	machine.Hardware += " (the client's; the platform's is not known)"
	machine.Hypervisor, machine.Emulation, machine.Versions = "not known", "not known", client.Kinds
	b := &measure.Bench{Plan: s.plan(), Run: &results.Run{Title: "OpenWhisk at " + client.Host, Machine: machine}, Progress: os.Stderr}
	b.Plan.Systems = []string{systems.API}
	b.OpenAPI = func(systems.Setup) (*systems.OpenWhisk, func() error, error) {
		return &systems.OpenWhisk{Name: systems.API, Client: client.Fork(), Ready: systems.Wait(r.settle)}, func() error { return nil }, nil
	}
	var whyNoApplications error
	if r.surroundings.CouchDB = strings.TrimSuffix(r.surroundings.CouchDB, "/"); r.surroundings.CouchDB == "" || r.surroundings.Host == "" {
		whyNoApplications = errors.New("they need --couchdb-url and --callback")
	}
	return []*results.Run{b.Run}, s.measureSuites(ctx, b, &r.surroundings, whyNoApplications)
}

// measureSuites gives the bench its workloads and applications, and runs it.
func (s *benchSettings) measureSuites(ctx context.Context, b *measure.Bench, around *workloads.Surroundings, whyNoApplications error) error {
	if whyNoApplications == nil && b.Plan.WantsApplications() {
		stop, err := around.ServeDevices()
		if err != nil {
			return err
		}
		defer stop()
	}
	all, applications, err := s.suites(ctx, around)
	if err != nil {
		return err
	}
	b.Workloads, b.Applications = b.Plan.Choose(all), b.Plan.ChooseApplications(applications)
	if whyNoApplications != nil && b.Plan.WantsApplications() && len(b.Applications) > 0 {
		b.Applications, b.Run.Skipped = nil, append(b.Run.Skipped, results.Remark{What: measure.Applications, Why: whyNoApplications.Error()})
	}
	return b.Measure(ctx)
}
