package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"fireworks/cmd/internal/platform"
	"fireworks/internal/httpd"
	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/invoker/openwhisk"
)

// invokerSettings are the flags of `fireworks invoker`.
type invokerSettings struct {
	platform.Settings
	database        databaseSettings
	node            openwhisk.Config
	scheduler       schedulerSettings
	payload         payloadLimit
	tracing         tracingSettings
	firstID         int
	userEvents      bool
	eventsPrefix    string
	listen          string
	allowed, shared []string
}

func invokerCommand() *cobra.Command {
	var s invokerSettings
	s.DefaultParams(wire.Kafka)
	s.DefaultQueueLength(64)
	cmd := &cobra.Command{
		Use:   "invoker",
		Short: "Join an OpenWhisk cluster as one of its invokers",
		Long: "Join an OpenWhisk cluster as one of its invokers.\n\n" +
			"--scheduler must match its controllers. On SIGTERM it leaves, and finishes what it holds.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.serve(cmd.Context(), cmd.Flags().Changed) },
	}
	flags := cmd.Flags()
	s.AddFlags(flags)
	s.database.addFlags(flags)
	s.scheduler.addFlags(flags)
	s.payload.addFlag(flags)
	s.tracing.addFlags(flags)
	host, _ := os.Hostname()
	flags.StringVar(&s.node.Name, "name", host, "name of this invoker, which keeps its ID")
	flags.IntVar(&s.node.ID, "id", -1, "ID of this invoker, or -1 to claim one for its name in CouchDB")
	flags.IntVar(&s.firstID, "first-id", 0, "lowest ID to claim")
	flags.Float64Var(&s.node.ManagedFraction, "managed-fraction", 0.9, "the controllers' share of invokers for actions that are not blackbox")
	flags.Float64Var(&s.node.BlackboxFraction, "blackbox-fraction", 0.1, "their share of invokers for blackbox actions")
	flags.StringVar(&s.node.TopicPrefix, "topic-prefix", "", "the cluster's prefix for Kafka topics")
	flags.BoolVar(&s.userEvents, "user-events", false, "send an event for each activation")
	flags.StringVar(&s.eventsPrefix, "events-topic-prefix", "", "the cluster's prefix for the topic of user events (default: --topic-prefix if there is such a topic, or else none)")
	flags.Var(&s.node.BlockingLevel, "store-blocking-result-level", "which blocking calls get a record: STORE_ALWAYS, STORE_FAILURES or STORE_FAILURES_NOT_APPLICATION_ERRORS")
	flags.Var(&s.node.NonBlockingLevel, "store-non-blocking-result-level", "the same for other calls")
	for name, usual := range map[string]string{"queue-timeout": "as long as a controller does", "max-payload": "the controllers' limit"} {
		flags.Lookup(name).Usage += " (default: " + usual + ")"
		flags.Lookup(name).DefValue = "0"
	}
	flags.Lookup("queue-length").Usage += "; the rest stay in Kafka"
	flags.StringSliceVar(&s.allowed, "allow-service", nil, "`NAMESPACE=HOST:PORT` or NAMESPACE=URL of a service that this namespace's actions may reach when it calls them itself; can be repeated")
	flags.StringSliceVar(&s.shared, "share-service", nil, "the same, as `NAMESPACE=HOST:PORT`, whoever calls them")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "`address` of /healthz, /readyz and /metrics")
	flags.DurationVar(&s.node.DrainTimeout, "drain-timeout", 6*time.Minute, "how long activations may go on after SIGTERM; unless it is given, at least a minute more than the cluster's longest time limit")
	return cmd
}

func (s *invokerSettings) serve(ctx context.Context, given func(flag string) bool) (err error) {
	if s.node.ID < -1 || s.firstID < 0 || min(s.node.ManagedFraction, s.node.BlackboxFraction) < 0 || max(s.node.ManagedFraction, s.node.BlackboxFraction) > 1 {
		return errors.New("--id and --first-id count from 0, and --managed-fraction and --blackbox-fraction are between 0 and 1")
	}
	if err := s.payload.check(); err != nil {
		return err
	}
	config, log := s.node, newJSONLog()
	if config.FPC, err = s.scheduler.fpc(s.Pool()); err != nil {
		return err
	}
	if config.Tracer, err = s.tracing.open(ctx, log); err != nil {
		return err
	}
	defer config.Tracer.Close()
	s.SetProgress(slog.NewLogLogger(log.Handler(), slog.LevelInfo).Writer())
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w: choose another --listen", err)
	}
	defer listener.Close()
	// The node's own test is one more.
	front := platform.FrontEnd{HasController: true, QueuesLikeController: !given("queue-timeout"), MostHeld: openwhisk.MaxHeld + 1, MaxPayload: s.payload.bytes(), Log: log}
	allowed, allowErr := parseGrants("--allow-service", s.allowed, false)
	shared, shareErr := parseGrants("--share-service", s.shared, true)
	if err := errors.Join(allowErr, shareErr); err != nil {
		return err
	}
	front.Grants = slices.Concat(allowed, shared)
	api, err := s.database.api()
	if err != nil {
		return err
	}
	if api != nil {
		proxy, err := api.proxy(log)
		if err != nil {
			return err
		}
		defer proxy.Close()
		front.APIAddress = proxy.Addr().String()
		highest, err := api.highestLimits(ctx)
		if err != nil {
			log.Warn("could not read the cluster's limits on time and memory, and takes them for the usual ones", "error", err)
		}
		if front.ActionMiB = highest.MemoryMB; !given("drain-timeout") {
			config.DrainTimeout = max(config.DrainTimeout, milliseconds(highest.TimeoutMs)+time.Minute)
		}
		if !s.HasManifest() {
			s.DefaultManifest(openwhisk.FollowManifest(ctx, api.manifest, log))
		}
	}
	if config.Database, config.Keys, err = s.database.open(ctx); err != nil {
		return err
	}
	if config.ID < 0 {
		if config.ID, err = config.Database.ClaimID(ctx, config.Name, s.firstID); err != nil {
			return err
		}
	}
	s.DefaultTopic(fmt.Sprint(config.TopicPrefix, "fireworks-params-", config.ID))
	if config.Services, config.Replication, config.Kafka, err = s.Kafka(); err != nil {
		return err
	}
	found, err := openwhisk.Discover(ctx, config.Kafka, config.TopicPrefix)
	if err != nil && !given("max-payload") {
		log.Warn("could not read the controllers' limit on payloads from their topic, so set --max-payload if they have raised it", "error", err)
	} else if !given("max-payload") {
		front.MaxPayload = found.MaxPayload
	}
	if s.userEvents && given("events-topic-prefix") {
		config.EventsTopic = s.eventsPrefix + "events"
	} else if s.userEvents {
		config.EventsTopic = found.EventsTopic
	}
	if host := os.Getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		config.Services = append(config.Services, net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")))
	}
	p, err := s.Open(ctx, front)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Teardown()) }()
	config.Executor, config.Kinds, config.Deny, config.Log = p, p.Kinds(), p.Network().DenyServices, log
	config.UserMemoryBytes, config.SpoolDir = invoker.LimitsThatFit(s.MemoryBytes()), filepath.Join(s.DataDir(), "spool")
	config.MaxPayload, config.CodeDir, config.MaxWaiting = front.MaxPayload, s.DataDir(), s.Pool().QueueLength
	node := openwhisk.New(config)
	defer serveInside(p, node, log)()

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metricsHandler(p.Invoker))
	ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		// That is for a liveness probe. A restart would end running activations, and mend no image.
		if r.URL.Query().Get("only") == "process" {
			ok(w, r)
		} else {
			unless(p.ImageDamage, ok)(w, r)
		}
	})
	routes.Handle("GET /readyz", unless(p.ImageDamage, unless(node.Ready, ok)))
	go serveUntilClosed(listener, routes, log)
	log.Info("joining the cluster", "invoker", config.ID, "name", config.Name, "listen", listener.Addr().String())
	return node.Run(ctx)
}

// proxy relays guests' plain HTTP to the cluster's API under its own name, which its certificate and any ingress need.
func (a *clusterAPI) proxy(log *slog.Logger) (net.Listener, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go serveUntilClosed(listener, &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(a.url) },
		Transport: a.transport,
		ErrorLog:  slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}, log)
	return listener, nil
}

func serveUntilClosed(listener net.Listener, handler http.Handler, log *slog.Logger) {
	_ = httpd.New(handler, httpd.DefaultLimits(), log).Serve(listener)
}
