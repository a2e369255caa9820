package openwhisk

import (
	"context"
	"errors"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/invoker/openwhisk/fpc"
)

// underFPC is the protocol of the FPC scheduler. It is also the fpc.Host.
type underFPC struct {
	*Node
	member *fpc.Member
	work   *work
	// undelivered bounds the outcomes that wait for Kafka or CouchDB.
	undelivered chan struct{}
}

func (n *Node) joinFPC(ctx context.Context, w *work) (f *underFPC, err error) {
	n.health.set(partEtcd, errors.New("not joined yet"))
	f = &underFPC{Node: n, work: w, undelivered: make(chan struct{}, MaxHeld)}
	f.member, err = fpc.Join(ctx, fpc.Config{
		Settings: *n.config.FPC, ID: n.config.ID, Instance: n.instance, MemoryMB: int(n.config.UserMemoryBytes >> 20), Log: n.config.Log,
	}, f)
	return f, err
}

func (f *underFPC) services(ctx context.Context) []string { return f.member.Services(ctx) }

func (f *underFPC) close() {
	if err := f.member.Close(); err != nil {
		f.config.Log.Warn("could not close the connections to etcd and the schedulers", "error", err)
	}
}

func (f *underFPC) announce(ctx context.Context) {
	for told := fpc.Unhealthy; ctx.Err() == nil; pause(ctx, 250*time.Millisecond) {
		status, problem := fpc.Up, f.health.unfit()
		if problem != nil {
			status = fpc.Unhealthy
		}
		if status != told {
			told = status
			f.member.SetStatus(status)
			f.config.Log.Info("told the schedulers", "invoker", f.instance.ID, "status", status, "why", problem)
		}
		f.health.set(partEtcd, f.member.Err())
	}
	f.health.set(partMember, errDraining)
	f.member.SetStatus(fpc.Down)
}

func (f *underFPC) take(ctx context.Context, feed *feed) {
	for ctx.Err() == nil {
		for _, record := range feed.take(ctx, MaxHeld) {
			f.member.Obey(record.Value)
		}
	}
	f.work.runs.Go(f.member.Wait)
}

func (f *underFPC) Run(text []byte, handBack func(id string) bool) time.Duration {
	m, activation := f.activate(f.work.running, text, time.Now(), func() {})
	if activation == nil {
		return 0
	}
	if activation.Response.Status == whisk.InternalError {
		// A record without a VM is from before any of the action's code.
		if report, _ := invoker.ReportOf(activation); report.VM == "" && handBack(activation.ID) {
			return 0
		}
	}
	free := func() { <-f.undelivered }
	select {
	case f.undelivered <- struct{}{}:
	case <-f.work.running.Done():
		// The node is about to end, and the record has to reach the spool.
		free = func() {}
	}
	f.work.held.Go(func() {
		defer free()
		f.deliver(f.work.delivering, m, activation)
	})
	return time.Duration(activation.Duration) * time.Millisecond
}

func (f *underFPC) Concurrency(action *whisk.Action) int {
	return invoker.Concurrency(f.config.Kinds, action)
}

func (f *underFPC) Send(ctx context.Context, topic string, value []byte) error {
	return f.bus.send(ctx, f.config.TopicPrefix+topic, value)
}

func (f *underFPC) Deny(ctx context.Context, services []string) error {
	return f.config.Deny(ctx, services)
}
