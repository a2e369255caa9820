package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
	"fireworks/snapshotter"
)

var couchDB = sync.OnceValue(func() *rig.Service {
	return must(rig.StartCouchDB("../.tools/couchdb", filepath.Dir(dataDir)))
})

// A cluster is databases and topics of one test's own, on the real CouchDB and Kafka.
type cluster struct {
	*testbed.Controller
	t *testing.T
}

func newCluster(t *testing.T) cluster {
	if rig.Nested() {
		t.Skip("Kafka and CouchDB are too slow inside the emulated host, and the cluster front end does not know its hypervisor")
	}
	couchDB()
	checkForLeaks(t)
	c := cluster{must(testbed.NewController("t" + whisk.NewID()[:6] + "_")), t}
	t.Cleanup(c.Close)
	return c
}

func (c cluster) databaseFlags() []string {
	return []string{
		"--couchdb-url", rig.CouchDBURL, "--couchdb-user", rig.User, "--couchdb-password", rig.Password,
		"--db-actions", c.Prefix + "whisks", "--db-activations", c.Prefix + "activations", "--db-subjects", c.Prefix + "subjects",
	}
}

// A member is a running `fireworks invoker`.
type member struct {
	*command
	id       int
	dir, url string
	ended    chan error
}

var (
	joining   = regexp.MustCompile(`"joining the cluster","invoker":(\d+),.*"listen":"(.*?)"`)
	successes = regexp.MustCompile(`(?m)^.*"status":"success".*\n`)
)

// start leaves the invoker to claim its ID. Its name also chooses its data folder, whose base snapshots outlive the test.
func (c cluster) start(name string, flags ...string) *member {
	m := &member{dir: filepath.Join(filepath.Dir(dataDir), "invoker-"+name), ended: make(chan error, 1)}
	if !slices.Contains(flags, "--kafka-brokers") {
		flags = append(flags, "--kafka-brokers", rig.KafkaAddress)
	}
	m.command = newCommand(c.t, append(append([]string{
		"invoker", "--name", name, "--data-dir", m.dir, "--listen", "127.0.0.1:0", "--topic-prefix", c.Prefix,
	}, c.databaseFlags()...), flags...)...)
	if err := m.Start(); err != nil {
		c.t.Fatal(err)
	}
	go func() { m.ended <- m.Wait(); close(m.ended) }()
	c.t.Cleanup(func() {
		_ = m.Process.Signal(syscall.SIGTERM)
		if err := <-m.ended; err != nil || c.t.Failed() {
			log := successes.ReplaceAllString(m.stderr.String(), "")
			c.t.Errorf("invoker %s ended with %v, and printed:\n%s", name, err, log[max(0, len(log)-6000):])
		}
	})
	return m
}

// await returns once the controllers have been told that the invoker is up.
func (c cluster) await(m *member) *member {
	c.t.Helper()
	return c.awaitThat(m, func() bool { return c.Up(m.id) })
}

func (c cluster) awaitThat(m *member, isUp func() bool) *member {
	c.t.Helper()
	eventually(c.t, "the invoker is up", func() bool {
		if len(m.ended) > 0 {
			c.t.FailNow()
		}
		found := joining.FindStringSubmatch(m.stderr.String())
		if found == nil {
			return false
		}
		must(fmt.Sscan(found[1], &m.id))
		m.url = "http://" + found[2]
		return m.isReady() && isUp()
	})
	return m
}

func (c cluster) join(name string, flags ...string) *member { return c.await(c.start(name, flags...)) }

func (m *member) get(path string) (int, string) {
	response := must(http.Get(m.url + path))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (m *member) isReady() bool {
	status, _ := m.get("/readyz")
	return status == http.StatusOK
}

// snapshots counts those of an action in guest, or with no name those that are retired and still on disk.
func (m *member) snapshots(name string) (count int) {
	for _, entry := range snapshotter.List(m.dir) {
		if entry.Action == "guest/"+name || name == "" && entry.Generation == 0 {
			count++
		}
	}
	return count
}

func (c cluster) send(m *member, message any) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	if err := c.Send(ctx, m.id, message); err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) completion(controller, id string) (ack testbed.Ack) {
	c.t.Helper()
	eventually(c.t, id+" is complete", func() bool {
		acks := c.Acks(controller, id)
		if len(acks) > 0 {
			ack = acks[0]
		}
		return len(acks) > 0
	})
	return ack
}

// call sends a blocking activation, and returns the record in its ack.
func (c cluster) call(m *member, message object, id string) (activation whisk.Activation) {
	c.t.Helper()
	c.send(m, message)
	if err := json.Unmarshal(c.completion("0", id).Response, &activation); err != nil {
		c.t.Fatal(err)
	}
	return activation
}

func (c cluster) invoke(m *member, name, revision string, content any) whisk.Activation {
	c.t.Helper()
	message, id := testbed.Message(name, revision, content)
	return c.call(m, message, id)
}

func (c cluster) record(namespace, id string) (doc json.RawMessage) {
	c.t.Helper()
	eventually(c.t, id+" has its record", func() bool {
		return rig.Couch("GET", c.Prefix+"activations/"+url.PathEscape(namespace+"/"+id), nil, &doc) == nil
	})
	return doc
}

func (c cluster) put(database, id string, doc any) {
	c.t.Helper()
	name, query, _ := strings.Cut(id, "?")
	if err := rig.Couch("PUT", c.Prefix+database+"/"+url.PathEscape(name)+"?"+query, doc, nil); err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) remove(name, revision string) {
	c.put("whisks", "guest/"+name, object{"_rev": revision, "_deleted": true})
}

// countRuns counts the requests for base and an ID. One with the query "hold" is answered only when the test ends.
func countRuns(t *testing.T) (base string, hasRun func(id string) int) {
	var mu sync.Mutex
	runs, path := map[string]int{}, "/"+whisk.NewID()+"/"
	world.Web.HandleFunc(path+"{id}", func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		runs[r.PathValue("id")]++
		mu.Unlock()
		if r.URL.RawQuery == "hold" {
			<-t.Context().Done()
		}
	})
	return "http://" + testbed.PublicIP + ":" + testbed.WebPort + path, func(id string) int { mu.Lock(); defer mu.Unlock(); return runs[id] }
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(string(must(os.ReadFile(path)))))
	decoder.UseNumber()
	check(t, decoder.Decode(into))
}
