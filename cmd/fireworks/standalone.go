package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"fireworks/invoker/standalone"
)

func standaloneCommand() *cobra.Command {
	var s settings
	var address string
	cmd := &cobra.Command{
		Use:   "standalone",
		Short: "Serve OpenWhisk's REST API on this machine, for wsk",
		Long: "Serve OpenWhisk's REST API on this machine, for wsk.\n\n" +
			"Once it is ready it writes wskprops into the data folder. Point WSK_CONFIG_FILE at that file.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return serveStandalone(cmd.Context(), &s, address) },
	}
	s.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:3233", "`address` of the API")
	return cmd
}

func serveStandalone(ctx context.Context, s *settings, address string) (err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another --listen", err)
	}
	defer listener.Close()
	local := *listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	log := newLog(true)
	p, err := s.open(ctx, frontEnd{apiAddress: local.String(), log: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	api, err := standalone.Open(standalone.Config{
		Invoker: p, Aliases: p.aliases, Database: filepath.Join(s.dataDir, "standalone.db"), Log: log,
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: api, ReadHeaderTimeout: time.Minute}
	defer func() {
		// Ending the activations first lets their callers have an answer.
		err = errors.Join(err, api.Close())
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(patience) != nil {
			err = errors.Join(err, server.Close())
		}
	}()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	// Scripts wait for this file, so it appears whole, and goes when it is no longer true.
	props := filepath.Join(s.dataDir, "wskprops")
	text := fmt.Sprintf("APIHOST=http://%s\nAUTH=%s\n", &local, api.Key)
	if err := errors.Join(os.WriteFile(props+".new", []byte(text), 0o600), giveToSudoUser(props+".new"), os.Rename(props+".new", props)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(props)) }()
	fmt.Fprintf(os.Stderr, "Listening on http://%s. For wsk:\n  export WSK_CONFIG_FILE=%s\n", &local, props)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return err
}

// giveToSudoUser lets the person who ran sudo use wsk without it.
func giveToSudoUser(path string) error {
	var uid int
	if _, err := fmt.Sscan(os.Getenv("SUDO_UID"), &uid); err != nil {
		return nil
	}
	return os.Chown(path, uid, -1)
}
