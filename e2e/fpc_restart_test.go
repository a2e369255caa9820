package e2e

import (
	"slices"
	"strings"
	"testing"

	etcd "go.etcd.io/etcd/client/v3"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

func TestAPausedContainerOutlivesItsSchedulerAndAPullingOneEndsWithItsQueue(t *testing.T) {
	c := newFPCCluster(t)
	restart := loadRecording(t, "scheduler-restart")
	active, resting := restart.orders[1], restart.orders[3]
	pulling, resumed := restart.keys[0], restart.keys[2]
	paused := strings.NewReplacer("/namespace/", "/warmed/", "/invoker0", "/invoker/0").Replace(resumed)
	m := c.await(c.start("a", "--id", "0", "--etcd-endpoints", rig.EtcdAddress, "--grace", "4s"))
	// begin gives an action a container that has run it once.
	begin := func(name string, order object) {
		c.put("whisks", "guest/"+name+"?new_edits=false", object{"_rev": order["revision"], "namespace": "guest", "name": name, "version": "0.0.1",
			"exec": object{"kind": node, "code": echo}, "annotations": whisk.KeyValues{}.With("fireworks-snapshot", false)})
		c.lead(name, c.scheduler)
		id := enqueue(c.scheduler, name, order["revision"].(string), object{})
		c.create(m, order)
		c.resultOf(id)
	}
	begin("resting", resting)
	c.awaitContainers(paused)
	calls, _ := c.scheduler.Calls()
	restingID := calls[0].ContainerID
	c.scheduler.Hold(true)
	begin("active", active)
	c.awaitContainers(pulling, paused)

	must(c.etcd.Delete(t.Context(), "whisk/queue/", etcd.WithPrefix()))
	c.scheduler.Close()
	c.awaitContainers(paused)

	// The new scheduler names itself the leader before it has the queue.
	c.scheduler = c.newScheduler()
	c.scheduler.AnswerWith("NoMemoryQueue")
	c.lead("resting", c.scheduler)
	c.scheduler.Enqueue(restart.messages[1])
	c.create(m, resting)
	eventually(t, "it asks again", func() bool { calls, _ = c.scheduler.Calls(); return len(calls) > 1 })
	c.scheduler.AnswerWith("")
	equal(t, "the result", c.resultOf("5b13cb4ac866417a93cb4ac866617ac4"), object{"n": 2})
	equal(t, "the container", calls[1].ContainerID, restingID)
	stock := slices.DeleteFunc(restart.fetches, func(call testbed.Call) bool { return !strings.Contains(call.Fqn, "resting") })
	equal(t, "its fetch", steady(t, calls[1:2]), steady(t, stock[:1]))
	c.awaitContainers(paused)

	// A stock invoker refuses this container, and its scheduler then orders hundreds more. Ours fails the activation.
	gone := loadRecording(t, "failed-action-deleted")
	id := enqueue(c.scheduler, "gone", gone.orders[0]["revision"].(string), object{})
	equal(t, "its refusal", c.create(m, gone.orders[0])["error"], nil)
	equal(t, "the result, and whether it is a system error", []any{c.resultOf(id), c.completion("0", id).IsSystemError}, []any{object{"error": gone.acks[0]["reason"]}, false})
}
