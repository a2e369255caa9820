package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"fireworks/invoker"
)

func TestThePlatformsOwnStallsAreNotBlamedOnTheAction(t *testing.T) {
	s := serve(t, "--grace", patience.String())
	d := s.deploy(t, "stalled", action{
		kind: python, code: testdata("eval.py") + ballast[python], annotations: object{"fireworks-jit": false}, limits: object{"timeout": 20_000},
	}).snapshotted()
	nothing := object{"code": ""}
	restores := func(after string) record {
		r := d.answers(nothing, object{})
		equal(t, "the start after "+after, r.Start, invoker.Restore)
		return r
	}
	hold := func() (b *barrier, id string) {
		b = newBarrier(t)
		id = d.begin(object{"code": atBarrier, "url": b.url()})
		b.await(t, 1)
		return b, id
	}

	eventually(t, "only the spare is left", func() bool { return len(guests()) == 0 && len(hypervisors()) == 1 })
	s.awaitMetric(t, "fireworks_pool_spares 1")
	signal(hypervisors()[0], syscall.SIGSTOP)
	hot := hypervisorOf(restores("a stopped spare").VM)
	contains(t, "the log", s.stderr.String(), "something on the host has stopped the hypervisor")

	signal(hot, syscall.SIGSTOP)
	eventually(t, "it has stopped", func() bool { return strings.Contains(procFile(hot, "status"), "(stopped)") })
	hot = hypervisorOf(restores("a stopped hot VM").VM)

	b, id := hold()
	signal(hot, syscall.SIGSTOP)
	r := d.await(id)
	contains(t, "an activation whose VM was stopped", r.Response.Status+string(r.Response.Result), "whisk internal error", "stopped its VM")
	b.open()
	restores("that")

	for _, file := range mergedFiles() {
		must(0, os.Chtimes(file, time.Time{}, time.Now()))
	}
	equal(t, "whether a merged file that was written to is merged again", restores("a change to the merged file").Merged, true)

	// The reply is there long before the server wakes up, which is after the time limit and its margin.
	b, id = hold()
	signal(fmt.Sprint(s.Process.Pid), syscall.SIGSTOP)
	b.open()
	time.Sleep(42 * time.Second)
	signal(fmt.Sprint(s.Process.Pid), syscall.SIGCONT)
	result[object](t, d.await(id))
}
