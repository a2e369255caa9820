package snapshotter

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"weak"

	"fireworks/internal/wire/rpc"
)

func TestAFailedBuildGivesItsLogsToThoseWhoWaitAndKeepsNone(t *testing.T) {
	const size = 1 << 20
	table := newBuilds(1)
	defer table.close()
	var logs weak.Pointer[byte]
	failing := order{key: "k", action: "a", prepare: func(context.Context) error { return nil }, make: func(context.Context, urgency) error {
		reply := rpc.Failed{Status: rpc.Status{Logs: make([]byte, size)}, Error: strings.Repeat("e", size), Preparing: true}
		logs = weak.Make(&reply.Logs[0])
		return errors.Join(&LoadError{reply})
	}}
	expect := func(who string, logBytes, errorBytes int) {
		t.Helper()
		failure, ok := errors.AsType[*LoadError](table.submit(failing).wait(t.Context()))
		if !ok {
			t.Fatalf("%s got no LoadError", who)
		}
		if got := failure.Reply; len(got.Logs) != logBytes || len(got.Error) != errorBytes || !got.Preparing {
			t.Errorf("%s got %d bytes of logs and %d of error, with Preparing %v", who, len(got.Logs), len(got.Error), got.Preparing)
		}
	}
	expect("the one who waited", size, size)
	table.working.Wait()
	if runtime.GC(); logs.Value() != nil {
		t.Error("the logs are still on the heap")
	}
	expect("one who came later", 0, maxText)
}
