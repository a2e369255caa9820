package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/files"
	"fireworks/internal/httpd"
	"fireworks/invoker/standalone"
	"fireworks/invoker/standalone/store"
)

type standaloneSettings struct {
	platform.Settings
	address, certFile, keyFile string
	quota                      standalone.Quota
	ceiling                    ceiling
	tracing                    tracingSettings
	keepFor                    time.Duration
	keepMiB                    int32
}

func standaloneCommand() *cobra.Command {
	var s standaloneSettings
	cmd := &cobra.Command{
		Use:   "standalone",
		Short: "Serve OpenWhisk's REST API on this machine, for wsk",
		Long: "Serve OpenWhisk's REST API on this machine, for wsk.\n\n" +
			"Once it is ready it writes wskprops into the data folder. Point WSK_CONFIG_FILE at that file.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.serve(cmd.Context()) },
	}
	flags := cmd.Flags()
	s.AddFlags(flags)
	s.ceiling.addFlags(flags)
	s.tracing.addFlags(flags)
	flags.StringVar(&s.address, "listen", "127.0.0.1:3233", "`address` of the API")
	flags.StringVar(&s.certFile, "tls-cert-file", "", "PEM `file` of a certificate and its chain; the API then speaks HTTPS only")
	flags.StringVar(&s.keyFile, "tls-key-file", "", "PEM `file` of that certificate's key")
	flags.IntVar(&s.quota.PerMinute, "invocations-per-minute", 60_000, "invocations, and trigger fires, that a namespace may ask for in a minute")
	flags.IntVar(&s.quota.Concurrent, "concurrent-invocations", 1000, "activations that a namespace may have running or waiting")
	flags.DurationVar(&s.keepFor, "keep-activations", 7*24*time.Hour, "how long an activation's record is kept")
	flags.Int32Var(&s.keepMiB, "activation-disk", 1024, "`MiB` of records in a namespace above which its oldest are removed")
	return cmd
}

func (s *standaloneSettings) serve(ctx context.Context) (err error) {
	if s.quota.PerMinute < 1 || s.quota.Concurrent < 1 || s.keepFor <= 0 || s.keepMiB < 1 {
		return errors.New("--invocations-per-minute, --concurrent-invocations, --keep-activations and --activation-disk must be above 0")
	}
	highest, err := s.ceiling.highest()
	if err != nil {
		return err
	}
	if err := cli.NeedRoot(); err != nil {
		return err
	}
	if err := removeStaleProps(s.DataDir()); err != nil {
		return err
	}
	log := newLog(true)
	tracer, err := s.tracing.open(ctx, log)
	if err != nil {
		return err
	}
	defer tracer.Close()
	public, url, err := s.listen(log)
	if err != nil {
		return err
	}
	defer public.Close()
	// Guests are relayed to a listener of their own: they know no certificate, and are not shown the metrics.
	inside, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer inside.Close()

	p, err := s.Open(ctx, platform.FrontEnd{APIAddress: inside.Addr().String(), ActionMiB: highest.MemoryMB, MaxPayload: s.ceiling.payload.bytes(), Log: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Teardown()) }()
	api, err := standalone.Open(standalone.Config{
		Invoker: p, Kinds: p.Kinds(), MaxCPUs: s.MaxCPUs(), DataDir: s.DataDir(), Quota: s.quota, Highest: highest, Log: log,
		MaxCode: s.ceiling.codeBytes(), MaxPayload: int64(s.ceiling.payload.bytes()), Tracer: tracer,
		Retention: store.Retention{Age: s.keepFor, Bytes: int64(s.keepMiB) << 20},
	})
	if err != nil {
		return err
	}
	failed := make(chan error, 2)
	defer serveHTTP(public, withMonitoring(api, p), log, failed)()
	defer serveHTTP(inside, api, log, failed)()
	// Ending the activations first lets their callers have an answer.
	defer func() { err = errors.Join(err, api.Close()) }()
	defer serveInside(p, api, log)()

	// Scripts wait for this file, so it goes when it is no longer true.
	if err := standalone.WriteProps(s.DataDir(), url, api.Key, sudoUser()); err != nil {
		return err
	}
	props := standalone.PropsPath(s.DataDir())
	defer func() { err = errors.Join(err, removeIfThere(props)) }()
	fmt.Fprintf(os.Stderr, "Listening on %s. For wsk:\n  export WSK_CONFIG_FILE=%s\n", url, props)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return err
}

// listen returns the API's listener, and the URL that it has on this machine.
func (s *standaloneSettings) listen(log *slog.Logger) (net.Listener, string, error) {
	var secure *tls.Config
	if s.certFile+s.keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return nil, "", fmt.Errorf("%w: choose another --listen", err)
	}
	local := *listener.Addr().(*net.TCPAddr)
	if secure == nil && !local.IP.IsLoopback() {
		log.Warn("keys will cross the network unencrypted: give --tls-cert-file and --tls-key-file", "listen", s.address)
	}
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure == nil {
		return listener, "http://" + local.String(), nil
	}
	return tls.NewListener(listener, secure), "https://" + local.String(), nil
}

// withMonitoring adds what the platform knows and the API does not. It is no ServeMux, which would redirect the web actions'
// paths that are not clean.
func withMonitoring(api http.Handler, p *platform.Platform) http.HandlerFunc {
	health, metrics := unless(p.ImageDamage, api), metricsHandler(p.Invoker)
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/metrics":
			metrics.ServeHTTP(w, r)
		case "/healthz":
			health.ServeHTTP(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	}
}

// serveHTTP serves until stop is called, which gives the replies under way a second.
func serveHTTP(listener net.Listener, handler http.Handler, log *slog.Logger, failed chan<- error) (stop func()) {
	server := httpd.New(handler, httpd.DefaultLimits(), log)
	go func() { failed <- server.Serve(listener) }()
	return server.Stop
}

// removeStaleProps clears away the wskprops of a server that was killed, and leaves that of one which runs.
func removeStaleProps(dataDir string) error {
	lock, err := files.TryLock(filepath.Join(dataDir, store.FileName), unix.LOCK_EX)
	if errors.Is(err, files.ErrLocked) {
		return store.InUse(dataDir)
	} else if err == nil {
		defer lock.Close()
	}
	return removeIfThere(standalone.PropsPath(dataDir))
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// sudoUser is the person who ran sudo, and who should be able to use wsk without it.
func sudoUser() int {
	if uid, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil {
		return uid
	}
	return os.Getuid()
}
