package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

// steady leaves out what differs between runs, once it has the right form.
func steady(t *testing.T, calls []testbed.Call) (plain []testbed.Call) {
	for _, call := range calls {
		if transaction := new([]any); json.Unmarshal([]byte(call.TransactionID), transaction) != nil || len(*transaction) != 2 || call.ContainerID == "" {
			t.Errorf("a scheduler could not read %+v", call)
		}
		if call.TransactionID, call.ContainerID = "", ""; call.LastDuration != "" {
			call.LastDuration = "1"
		}
		plain = append(plain, call)
	}
	return plain
}

func TestAnInvokerDoesWhatAStockOneDidUnderTheFPCScheduler(t *testing.T) {
	c := newFPCCluster(t)
	startup, first, resume := loadRecording(t, "startup"), loadRecording(t, "first-call"), loadRecording(t, "resume")
	pulling, paused := first.keys[0], loadRecording(t, "pause").keys[0]
	order, revision := first.orders[0], first.orders[0]["revision"].(string)
	// This memory offers 512 MB, as in the recordings. Without spares, no VM is left when none can be made.
	m := c.await(c.start("a", "--id", "0", "--etcd-endpoints", rig.EtcdAddress, "--memory", "960", "--grace", "4s", "--spares", "0", "--allow-egress", "10.0.0.0/8"))
	equal(t, "its report", c.report(m), startup.reports[1])
	c.send(m, startup.orders[0])
	c.put("whisks", "guest/hello?new_edits=false", object{"_rev": revision, "namespace": "guest", "name": "hello", "version": "0.0.1",
		"exec":        object{"kind": node, "code": strings.Replace(fetcher, "({urls}) =>", "({urls, n}) => n ? {n} :", 1)},
		"annotations": whisk.KeyValues{}.With("provide-api-key", false),
	})
	eventually(t, "its snapshot is made at deploy time", func() bool { return m.snapshots("hello") == 1 })
	c.lead("hello", c.scheduler)
	matches := func(got, want object) {
		t.Helper()
		for _, name := range []string{"creationId", "schedulerHost", "rpcPort", "reason", "rootInvokerIndex"} {
			equal(t, "whether the ack has "+name, got[name] != nil, want[name] != nil)
			want[name] = got[name]
		}
		maps.DeleteFunc(want, func(_ string, value any) bool { return value == nil })
		if want["actionMetaData"] == "<<same>>" {
			want["actionMetaData"] = got["actionMetaData"]
		}
		equal(t, "the ack", got, want)
	}

	t.Log("first-call")
	c.scheduler.Hold(true)
	c.scheduler.Enqueue(first.messages[0])
	matches(c.create(m, order), first.acks[0])
	equal(t, "acks, of which the warm-up has none", len(c.Seen("creationAck0")), 1)
	equal(t, "the result", c.resultOf("12374a6719474183b74a6719474183b0"), object{"n": 1})
	c.record("guest", "12374a6719474183b74a6719474183b0")
	m.seesInside(t, "hello")
	eventually(t, "it fetches again", func() bool { calls, _ := c.scheduler.Calls(); return len(calls) > 1 })
	calls, _ := c.scheduler.Calls()
	equal(t, "its fetches", steady(t, calls[:2]), steady(t, first.fetches[:2]))
	c.awaitContainers(pulling)
	equal(t, "its report", c.report(m), first.reports[0])
	services := []string{"http://" + rig.EtcdAddress, "http://" + rig.SecureEtcdAddress, fmt.Sprintf("http://%s:%d", rig.ServiceIP, c.scheduler.Port)}
	equal(t, "what a guest gets of etcd and the scheduler", c.resultOf(enqueue(c.scheduler, "hello", revision, object{"urls": services})),
		object{"got": slices.Repeat([]string{"ECONNREFUSED"}, 3)})

	t.Log("pause, lease-lost and resume")
	c.scheduler.Hold(false)
	c.awaitContainers(paused)
	equal(t, "its report", c.report(m), startup.reports[1])
	lease := must(c.etcd.Get(t.Context(), "whisk/instance/invoker0/lease")).Kvs[0].Value
	must(c.etcd.Revoke(t.Context(), etcd.LeaseID(must(strconv.ParseInt(string(lease), 10, 64)))))
	c.awaitContainers(paused)
	must(c.etcd.Put(t.Context(), "whisk/invokers/0", `{"status":"down"}`))
	eventually(t, "it has mended what a predecessor wrote", func() bool { return c.report(m)["status"] == "up" })
	before, _ := c.scheduler.Calls()
	c.scheduler.Hold(true)
	c.scheduler.Enqueue(resume.messages[0])
	matches(c.create(m, resume.orders[0]), resume.acks[0])
	c.awaitContainers(pulling)
	eventually(t, "it fetches again", func() bool { calls, _ = c.scheduler.Calls(); return len(calls) > len(before)+1 })
	equal(t, "its fetches", steady(t, calls[len(before):][:2]), steady(t, resume.fetches[:2]))
	equal(t, "the container", calls[len(before)].ContainerID, calls[0].ContainerID)

	t.Log("too-little-memory")
	large := loadRecording(t, "too-little-memory")
	matches(c.create(m, large.orders[1]), large.acks[0])

	t.Log("scheduler-handover")
	c.resultOf(enqueue(c.scheduler, "hello", revision, object{"n": 2}))
	old := c.scheduler
	c.scheduler = c.newScheduler()
	c.lead("hello", c.scheduler)
	id := enqueue(c.scheduler, "hello", revision, object{"n": 3})
	old.Hold(false)
	eventually(t, "the container follows its queue", func() bool { return c.scheduler.Waiting() == 0 })
	equal(t, "the result", c.resultOf(id), object{"n": 3})

	t.Log("update-paused")
	c.awaitContainers(paused)
	deletion := loadRecording(t, "update-paused").orders[0]
	deletion["action"] = order["action"]
	c.send(m, deletion)
	c.awaitContainers()

	t.Log("concurrency and update")
	concurrent := loadRecording(t, "concurrency")
	c.scheduler.Hold(true)
	c.create(m, concurrent.orders[0])
	c.awaitContainers(concurrent.keys[0])
	eventually(t, "three fetches are open", func() bool { _, open := c.scheduler.Calls(); return open == 3 })
	c.scheduler.AnswerWith("ActionMismatch")
	c.awaitContainers()
	eventually(t, "its memory is free", func() bool { return c.report(m)["busyMemory"] == 0.0 })
	c.scheduler.AnswerWith("")

	t.Log("reschedule")
	other := must(c.Store("other", node, echo, object{"annotations": whisk.KeyValues{}.With("fireworks-snapshot", false)}))
	otherOrder := maps.Clone(order)
	otherOrder["action"], otherOrder["revision"] = object{"path": "guest", "name": "other", "version": "0.0.1"}, other
	check(t, syscall.Mount("/dev/null", "/dev/net/tun", "", syscall.MS_BIND, ""))
	mend := sync.OnceFunc(func() { check(t, syscall.Unmount("/dev/net/tun", 0)) })
	defer mend()
	c.create(m, otherOrder)
	id = enqueue(c.scheduler, "other", other, object{})
	eventually(t, "the activation is handed back", func() bool {
		calls, _ := c.scheduler.Calls()
		return slices.ContainsFunc(calls, func(call testbed.Call) bool {
			return call.Rev == `"`+other+`"` && strings.Contains(call.ActivationMessage, id)
		})
	})
	c.awaitContainers()
	eventually(t, "it is unhealthy", func() bool { return c.report(m)["status"] == "unhealthy" })
	mend()
	c.await(m)
	equal(t, "completions of that activation", len(c.Acks("0", id)), 0)

	t.Log("sigterm, with a fetch that is answered afterwards")
	c.create(m, order)
	eventually(t, "a fetch is open", func() bool { _, open := c.scheduler.Calls(); return open == 1 })
	check(t, m.Process.Signal(syscall.SIGTERM))
	eventually(t, "it is down", func() bool { return c.report(m)["status"] == "down" })
	c.awaitContainers()
	time.Sleep(3 * time.Second)
	id, _ = enqueue(c.scheduler, "hello", revision, object{"n": 4}), enqueue(c.scheduler, "hello", revision, object{"n": 5})
	check(t, <-m.ended)
	equal(t, "the result", c.resultOf(id), object{"n": 4})
	calls, _ = c.scheduler.Calls()
	equal(t, "what is left in the queue, whether the last fetch was alive, and its report", []any{c.scheduler.Waiting(), calls[len(calls)-1].Alive, c.report(m)}, []any{1, false, nil})
}

func TestTwoInvokersUnderFPCOutliveAKillAndARestartOfEtcdAndRunNothingTwice(t *testing.T) {
	c := newFPCCluster(t)
	base, hasRun := countRuns(t)
	limits := whisk.DefaultLimits
	limits.TimeoutMs = 300_000
	revision := must(c.Store("hello", node, fetcher, object{"limits": limits}))
	order := loadRecording(t, "first-call").orders[0]
	order["revision"] = revision
	c.lead("hello", c.scheduler)
	flags := []string{
		"--etcd-endpoints", "https://" + rig.SecureEtcdAddress, "--etcd-ca-file", c.certificate, "--etcd-cert-file", c.certificate, "--etcd-key-file", c.certificate,
		"--grace", "5m", "--tags", "microvm", "--dedicated-namespaces", "guest, team",
	}
	members := []*member{c.start("a", flags...), c.start("b", flags...)}
	a, b := c.await(members[0]), c.await(members[1])
	equal(t, "its tags and namespaces", []any{c.report(a)["tags"], c.report(a)["dedicatedNamespaces"]}, [][]string{{"microvm"}, {"guest", "team"}})
	var sent []string
	send := func(query string) string {
		message, id := testbed.Message("hello", revision, nil)
		message["content"] = object{"urls": []string{base + id + query}}
		c.scheduler.Enqueue(must(whisk.Marshal(message)))
		sent = append(sent, id)
		return id
	}
	underLoad := func(event func() error) {
		t.Helper()
		ended := make(chan error, 1)
		go func() { time.Sleep(2 * time.Second); ended <- event() }()
		for ; len(ended) == 0 && len(sent) < 2000; time.Sleep(100 * time.Millisecond) {
			send("")
		}
		check(t, <-ended)
	}

	// b's only container is busy when it is killed, so it holds one activation and no open fetch.
	c.create(b, order)
	c.completion("0", send(""))
	interrupted := send("?hold")
	eventually(t, "the held activation runs", func() bool { return hasRun(interrupted) > 0 })
	c.create(a, order)
	underLoad(b.Process.Kill)
	<-b.ended
	underLoad(func() error {
		stopErr := c.server.Stop()
		for began := time.Now(); a.isReady() && time.Since(began) < time.Minute; {
			time.Sleep(time.Second)
		}
		if a.isReady() {
			stopErr = errors.Join(stopErr, errors.New("an invoker is ready without etcd"))
		}
		return errors.Join(stopErr, c.server.Start())
	})
	again := c.start("b", flags...)
	eventually(t, "the killed invoker's container has gone", func() bool { return len(c.containers()) == 1 })
	c.await(a)
	c.create(c.await(again), order)
	underLoad(func() error { return nil })

	byInvoker := map[any]int{}
	for _, id := range slices.DeleteFunc(sent, func(id string) bool { return id == interrupted }) {
		byInvoker[c.completion("0", id).Instance["uniqueName"]]++
		equal(t, "runs, and the result of "+id, []any{hasRun(id), c.resultOf(id)}, []any{1, object{"got": []string{""}}})
	}
	equal(t, "runs and acks of the activation that was cut off", []int{hasRun(interrupted), len(c.Acks("0", interrupted))}, []int{1, 0})
	if t.Logf("completed by %v", byInvoker); byInvoker["a"] < 2 || byInvoker["b"] < 2 {
		t.Error("the load was not shared")
	}
}
