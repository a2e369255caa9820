package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	etcd "go.etcd.io/etcd/client/v3"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

// An fpcCluster is a cluster with a real etcd of its own, and a stand-in for the scheduler.
type fpcCluster struct {
	cluster
	server      *rig.Service
	etcd        *etcd.Client
	scheduler   *testbed.Scheduler
	certificate string
}

func newFPCCluster(t *testing.T) *fpcCluster {
	c := &fpcCluster{cluster: newCluster(t), certificate: must(rig.Certificate(filepath.Dir(dataDir)))}
	var err error
	c.server, c.etcd, err = rig.StartEtcd("../.tools/etcd", t.TempDir(), c.certificate)
	check(t, err)
	t.Cleanup(func() { c.etcd.Close(); check(t, c.server.Stop()) })
	c.scheduler = c.newScheduler()
	return c
}

func (c *fpcCluster) newScheduler() *testbed.Scheduler {
	scheduler := must(testbed.NewScheduler())
	c.t.Cleanup(scheduler.Close)
	return scheduler
}

// lead makes a scheduler the one that has the queue of an action in guest.
func (c *fpcCluster) lead(name string, scheduler *testbed.Scheduler) {
	must(c.etcd.Put(c.t.Context(), "whisk/queue/guest/guest/"+name+"/leader", fmt.Sprintf(`{"host":%q,"pekkoPort":25520,"rpcPort":%d}`, rig.ServiceIP, scheduler.Port)))
}

func (c *fpcCluster) start(name string, flags ...string) *member {
	return c.cluster.start(name, append([]string{"--scheduler", "fpc"}, flags...)...)
}

func (c *fpcCluster) await(m *member) *member {
	c.t.Helper()
	return c.awaitThat(m, func() bool { return c.report(m)["status"] == "up" })
}

// report is what the invoker says of itself, or nothing.
func (c *fpcCluster) report(m *member) (report object) {
	for _, found := range must(c.etcd.Get(c.t.Context(), fmt.Sprint("whisk/invokers/", m.id))).Kvs {
		check(c.t, json.Unmarshal(found.Value, &report))
	}
	return report
}

var containerID = regexp.MustCompile(`/container/\w+$`)

// containers lists the keys of those that pull or are paused, without their IDs.
func (c *fpcCluster) containers() (keys []string) {
	for _, found := range must(c.etcd.Get(c.t.Context(), "whisk/", etcd.WithPrefix())).Kvs {
		if containerID.Match(found.Key) && found.Lease != 0 {
			keys = append(keys, containerID.ReplaceAllString(string(found.Key), ""))
		}
	}
	return keys
}

func (c *fpcCluster) awaitContainers(want ...string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the containers are ", want), func() bool { return slices.Equal(c.containers(), want) })
}

// create sends a creation for our scheduler, and returns its ack.
func (c *fpcCluster) create(m *member, order object) (ack object) {
	c.t.Helper()
	id := whisk.NewID()
	order["creationId"], order["schedulerHost"], order["rpcPort"] = id, rig.ServiceIP, c.scheduler.Port
	c.send(m, order)
	eventually(c.t, "the creation is answered", func() bool {
		acks := c.Seen("creationAck0")
		at := slices.IndexFunc(acks, func(text json.RawMessage) bool { return strings.Contains(string(text), id) })
		return at >= 0 && json.Unmarshal(acks[at], &ack) == nil
	})
	return ack
}

// enqueue gives a scheduler a call of an action in guest.
func enqueue(scheduler *testbed.Scheduler, name, revision string, content any) (id string) {
	message, id := testbed.Message(name, revision, content)
	scheduler.Enqueue(must(whisk.Marshal(message)))
	return id
}

func (c *fpcCluster) resultOf(id string) json.RawMessage {
	c.t.Helper()
	var activation whisk.Activation
	check(c.t, json.Unmarshal(c.completion("0", id).Response, &activation))
	return activation.Response.Result
}

// A recording is what a real scheduler and a stock invoker did.
type recording struct {
	orders, acks, reports []object
	fetches               []testbed.Call
	// messages are the activations that were fetched, and keys those of containers that were written, without their IDs.
	messages []json.RawMessage
	keys     []string
}

func loadRecording(t *testing.T, name string) (r recording) {
	var file struct {
		Events []struct {
			Kafka struct {
				Topic string
				Value object
			}
			Etcd struct{ Op, Key, Value string }
			GRPC *struct {
				Request testbed.Call
				Reply   struct{ ActivationMessage string }
			}
		}
	}
	readJSON(t, "testdata/fpc/"+name+".json", &file)
	for _, e := range file.Events {
		switch {
		case e.Kafka.Topic == "invoker0":
			r.orders = append(r.orders, e.Kafka.Value)
		case e.Kafka.Topic == "creationAck0":
			r.acks = append(r.acks, e.Kafka.Value)
		case e.Etcd.Op == "PUT" && containerID.MatchString(e.Etcd.Key):
			r.keys = append(r.keys, containerID.ReplaceAllString(e.Etcd.Key, ""))
		case strings.HasPrefix(e.Etcd.Key, "whisk/invokers/"):
			r.reports = append(r.reports, object{})
			check(t, json.Unmarshal([]byte(e.Etcd.Value), &r.reports[len(r.reports)-1]))
		case e.GRPC != nil:
			// A fetch has no reply if its scheduler ended first.
			var reply struct{ Message json.RawMessage }
			check(t, json.Unmarshal([]byte(cmp.Or(e.GRPC.Reply.ActivationMessage, "{}")), &reply))
			if r.fetches = append(r.fetches, e.GRPC.Request); strings.Contains(string(reply.Message), `"activationId"`) {
				r.messages = append(r.messages, reply.Message)
			}
		}
	}
	return r
}
