package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"fireworks/cmd/internal/platform"
	"fireworks/internal/files"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	netsetup "fireworks/netns-setup"
)

const trialKind = "nodejs:default"

// trialSource reports what a server said, or why it could not hear it.
const trialSource = `
const net = require('net');
function main({ host, port }) {
  const began = performance.now();
  return new Promise((resolve) => {
    const socket = net.connect({ host, port, timeout: 10000 });
    socket.on('data', (text) => resolve({ heard: String(text), ms: performance.now() - began }));
    socket.on('timeout', () => resolve({ trouble: 'no answer in 10 s' }));
    socket.on('error', (error) => resolve({ trouble: error.code }));
  });
}`

// tryAction takes an action all the way: a boot, a snapshot, a restore and a connection through the host. It has a data
// folder of its own inside the real one, so that it meets the same file system and touches no server's snapshots.
func tryAction(ctx context.Context, s platform.Settings, e *examination) (err error) {
	if err := errors.Join(s.MakeAbsolute(), os.MkdirAll(s.DataDir(), 0o755)); err != nil {
		return err
	}
	scratch, err := files.NewScratch(ctx, filepath.Join(s.DataDir(), "run"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	s.SetApart(scratch.Path, netsetup.OutpostRange.String())
	// The findings say what the progress and the warnings would.
	s.SetProgress(io.Discard)
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	p, err := s.Open(ctx, platform.FrontEnd{OneShot: true, Log: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Teardown()) }()
	obstacles, _ := p.Network().Obstacles() // A kernel may have no nftables. The connection below has the last word.
	for _, obstacle := range obstacles {
		printFinding("warn", "nftables", fmt.Sprintf("the chain %s drops what the host forwards. To let guests out: %s", obstacle.Chain, obstacle.Fix))
	}
	outpost, err := p.Network().NewOutpost(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, outpost.Remove()) }()
	return runTrial(ctx, p, outpost, e)
}

func runTrial(ctx context.Context, p *platform.Platform, server net.Listener, e *examination) error {
	token, address := whisk.NewID(), server.Addr().(*net.TCPAddr)
	go func() {
		if conn, err := server.Accept(); err == nil {
			_, _ = io.WriteString(conn, token) // The action reports what it heard.
			// An orderly close would keep the namespace alive, waiting for a guest that is gone.
			_ = conn.(*net.TCPConn).SetLinger(0)
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	request := invoker.Request{
		Namespace: "fireworks", Params: whisk.KeyValues{}.With("host", address.IP).With("port", address.Port).Object(),
		Action: &whisk.Action{
			Path: "fireworks", Name: "doctor", Kind: trialKind, Limits: whisk.DefaultLimits, Code: whisk.NewCode([]byte(trialSource), false),
			Annotations: whisk.KeyValues{}.With("provide-api-key", false),
		},
	}
	began := time.Now()
	if err := p.Prepare(ctx, request); err != nil {
		return err
	}
	emulated := ""
	if p.Hypervisor().WhyEmulated != "" {
		emulated = " (emulated)"
	}
	e.check("snapshot", fmt.Sprintf("booted a guest and snapshotted an action in %.1f s%s", time.Since(began).Seconds(), emulated), nil)

	activation, took, err := timed(ctx, p.Invoke, request)
	if err != nil {
		return err
	}
	var result struct {
		Heard, Trouble string
		Ms             float64
	}
	report, err := invoker.ReportOf(activation)
	if err != nil || activation.Response.Status != whisk.Success || json.Unmarshal(activation.Response.Result, &result) != nil {
		return fmt.Errorf("it gave %s", activation.Response.Result)
	} else if report.Start != invoker.Restore {
		return fmt.Errorf("it answered, but its start was %s and not a restore. %s", report.Start, report.Reason)
	}
	e.check("action", fmt.Sprintf("answered from a restore in %d ms, %.0f ms of it before main%s", took.Milliseconds(), report.StartMs, emulated), nil)
	if result.Heard != token {
		err = fmt.Errorf("the action did not reach a server beyond the host (%s). A firewall here drops forwarded packets: "+
			"let the links fwks* through, in both directions", result.Trouble)
	}
	e.check("outbound", fmt.Sprintf("the action reached a server through the host's NAT in %.0f ms%s", result.Ms, emulated), err)
	return nil
}
