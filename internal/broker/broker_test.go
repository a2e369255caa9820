package broker

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAHangUpOnANewConnectionIsTriedAgainAndThenNamed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var dials atomic.Int64
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			dials.Add(1)
			_, _ = conn.Read(make([]byte, 4096))
			conn.Close()
		}
	}()
	client, err := NewClient(kgo.SeedBrokers(listener.Addr().String()), kgo.RequestRetries(5),
		kgo.RetryBackoffFn(func(int) time.Duration { return time.Millisecond }))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := Ping(ctx, client); err == nil || !strings.Contains(err.Error(), "TLS") || dials.Swap(0) < 4 {
		t.Errorf("the ping gave %v, or gave up early", err)
	}
	if _, err := client.Request(ctx, kmsg.NewPtrMetadataRequest()); err == nil || dials.Load() < 5 {
		t.Errorf("a request gave %v after %d connections", err, dials.Load())
	}
}
