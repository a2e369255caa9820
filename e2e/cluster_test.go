package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/rig"
)

const echo = "function main(params) { return params }"

// fetcher answers with what it could get from each URL, where API stands for its API host.
const fetcher = `const get = (url) => new Promise((resolve) => require('http').get(url.replace('API', process.env.__OW_API_HOST), (r) => {
	let text = ''; r.on('data', (part) => text += part).on('end', () => resolve(text))
}).on('error', (error) => resolve(error.code)));
const main = async ({urls}) => ({got: await Promise.all(urls.map(get))}); exports.main = main`

func TestTwoInvokersOutliveAKillAndRestartsAndRunNothingTwice(t *testing.T) {
	c := newCluster(t)
	base, hasRun := countRuns(t)
	limits := whisk.DefaultLimits
	limits.Concurrency, limits.TimeoutMs = 50, 300_000
	revision := must(c.Store("count", node, fetcher, object{"limits": limits}))
	members := []*member{c.start("a"), c.start("b")}
	a, b := c.await(members[0]), c.await(members[1])
	equal(t, "the sum of the IDs", a.id+b.id, 1)

	// sent has each activation's controller.
	sent := map[string]string{}
	send := func(m *member, query string) string {
		message, id := testbed.Message("count", revision, nil)
		sent[id] = fmt.Sprint(len(sent) / 2 % 2)
		message["content"] = object{"urls": []string{base + id + query}}
		message["rootControllerIndex"], message["blocking"] = object{"asString": sent[id]}, len(sent)%3 > 0
		c.send(m, message)
		return id
	}
	underLoad := func(event func() error) {
		t.Helper()
		ended := make(chan error, 1)
		go func() { time.Sleep(time.Second); ended <- event() }()
		for len(ended) == 0 && len(sent) < 5000 {
			send(a, "")
			send(b, "")
			time.Sleep(200 * time.Millisecond)
		}
		check(t, <-ended)
	}
	for _, m := range members {
		id := send(m, "")
		c.completion(sent[id], id)
	}

	// b is killed while CouchDB is away: with one activation running, and one finished whose record it could not store.
	interrupted := send(b, "?hold")
	eventually(t, "the held activation runs", func() bool { return hasRun(interrupted) > 0 })
	underLoad(couchDB().Stop)
	unstored := send(b, "")
	c.completion(sent[unstored], unstored)
	atRisk := map[string]bool{}
	for id, controller := range sent {
		atRisk[id] = len(c.Acks(controller, id)) == 0
	}
	check(t, b.Process.Kill())
	<-b.ended
	underLoad(couchDB().Start)
	again := c.join("b")
	equal(t, "the ID after a restart", again.id, b.id)
	underLoad(func() error { return nil })
	underLoad(func() error { return errors.Join(kafka.Stop(), kafka.Start()) })
	underLoad(func() error { return nil })

	for id, controller := range sent {
		if !atRisk[id] {
			c.completion(controller, id)
		}
	}
	byInvoker, unprovisioned := map[string]int{}, 0
	for id, controller := range sent {
		acks := c.Acks(controller, id)
		// An ack is sent again if the broker has stopped before confirming it.
		differs := func(other testbed.Ack) bool { return !reflect.DeepEqual(other, acks[0]) }
		if slices.ContainsFunc(acks, differs) || hasRun(id) > 1 {
			t.Errorf("%s ran %d times, and has %d acks", id, hasRun(id), len(acks))
		}
		if len(acks) > 0 {
			var stored whisk.Activation
			check(t, json.Unmarshal(c.record("guest", id), &stored))
			want := []any{1, object{"got": []string{""}}}
			if stored.Response.Status == whisk.InternalError {
				want = []any{0, object{"error": "Failed to provision resources to run the action."}}
				unprovisioned++
			}
			equal(t, "runs, and the result of "+id, []any{hasRun(id), stored.Response.Result}, want)
			byInvoker[fmt.Sprint(acks[0].Instance["uniqueName"])]++
		}
	}
	// Only a VM that starts while Kafka is away may fail, since its parameters come that way.
	equal(t, "activations that got no VM", unprovisioned, strings.Count(a.stderr.String()+again.stderr.String(), `a VM's parameters: `))
	equal(t, "acks of the activation that was cut off", len(c.Acks(sent[interrupted], interrupted)), 0)
	if t.Logf("%d sent, completed by %v", len(sent), byInvoker); byInvoker["a"] < 10 || byInvoker["b"] < 10 {
		t.Error("the load was not shared")
	}
}

func TestSnapshotsAreMadeAtDeployTimeWhereCallsWillComeAndGoWithTheirAction(t *testing.T) {
	c := newCluster(t)
	members := []*member{c.start("a", "--id", "0", "--grace", "1s"), c.start("b", "--id", "1", "--grace", "1s")}
	other, home := c.await(members[0]), c.await(members[1])
	eventually(t, "each has heard the other", func() bool { return len(c.Seen("health")) > 8 })
	// A real controller with two invokers sends guest/pkg/greet to the second.
	const name = "pkg/greet"
	c.put("whisks", "guest/pkg", object{"parameters": []object{{"key": "GREETING", "value": "hello", "init": true}}})
	deploy := func(version string) string {
		return must(c.Store(name, node, "const main = () => (console.log('greeted'), {v: '"+version+"', env: process.env.GREETING}); exports.main = main",
			object{"namespace": "guest/pkg", "name": "greet", "version": version}))
	}
	invoke := func(m *member, revision, version string) invoker.Start {
		message, id := testbed.Message(name, revision, object{"GREETING": "hello"})
		message["action"], message["initArgs"] = object{"path": "guest/pkg", "name": "greet"}, []string{"GREETING"}
		activation := c.call(m, message, id)
		equal(t, "the result", activation.Response.Result, object{"v": version, "env": "hello"})
		return must(invoker.ReportOf(&activation)).Start
	}
	made := func(m *member, count int) {
		eventually(t, "the snapshot is made", func() bool { return strings.Count(m.stderr.String(), `"made a snapshot"`) >= count })
	}

	revision := deploy("0.0.1")
	made(home, 1)
	logs := watching(t, "logs", name, "--data-dir", home.dir)
	equal(t, "the first start at home", invoke(home, revision, "0.0.1"), invoker.Restore)
	logs.awaitOutput(t, "stdout: greeted")
	home.seesInside(t, name)
	equal(t, "the first start elsewhere", invoke(other, revision, "0.0.1"), invoker.Cold)
	made(other, 1)

	revision = deploy("0.0.2")
	for _, m := range members {
		made(m, 2)
		equal(t, "the first start after an update", invoke(m, revision, "0.0.2"), invoker.Restore)
		equal(t, "snapshots after an update", m.snapshots(name), 1)
	}

	check(t, other.Process.Signal(syscall.SIGTERM))
	check(t, <-other.ended)
	c.remove(name, revision)
	eventually(t, "the snapshot has gone", func() bool { return home.snapshots(name) == 0 && home.snapshots("") == 0 })
	equal(t, "snapshots of an invoker that was away", other.snapshots(name), 1)
	equal(t, "its snapshots once it is back", c.join("a", "--id", "0").snapshots(name), 0)
}

func TestAnInvokerIsHealthyOnlyWhileItCanRunActions(t *testing.T) {
	c := newCluster(t)
	// A spare would serve one more activation after VMs can no longer be made.
	m := c.join("a", "--spares", "0")
	down := func(cause string) {
		t.Helper()
		eventually(t, "the controllers know that it is down", func() bool { return !c.Up(m.id) })
		ready, why := m.get("/readyz")
		alive, _ := m.get("/healthz")
		equal(t, "/readyz and /healthz", []int{ready, alive}, []int{503, 200})
		contains(t, "/readyz", why, cause)
	}

	check(t, syscall.Mount("/dev/null", "/dev/net/tun", "", syscall.MS_BIND, ""))
	mend := sync.OnceFunc(func() { check(t, syscall.Unmount("/dev/net/tun", 0)) })
	defer mend()
	s := loadScenario(t, "error-container-start")
	s.UserEvents = nil
	c.storeFor(s, s.ActivationMessages[0])
	c.replay(t, m, s, s.ActivationMessages[0])
	down("VMs")
	mend()
	c.await(m)
	_, metrics := m.get("/metrics")
	contains(t, "the metrics", metrics, `fireworks_errors_total{message="could not run an activation"} `)

	check(t, couchDB().Stop())
	down("CouchDB")
	check(t, couchDB().Start())
	c.await(m)

	check(t, m.Process.Signal(syscall.SIGTERM))
	check(t, <-m.ended)
	m = c.start("a", "--topic-prefix", c.Prefix+"wrong_")
	eventually(t, "a ping has failed", func() bool { return strings.Contains(m.stderr.String(), "could not ping") })
	m.url = "http://" + joining.FindStringSubmatch(m.stderr.String())[2]
	_, why := m.get("/readyz")
	contains(t, "/readyz with a wrong prefix", why, "--topic-prefix")
}

func TestAnInvokerGuardsTheClusterRefusesClearlyAndDrains(t *testing.T) {
	c := newCluster(t)
	c.put("subjects", "mallory", object{"blocked": true, "namespaces": []object{{"name": "stopped"}}})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.URL.Path) }))
	defer api.Close()
	m := c.join("a", "--api-host", api.URL, "--allow-egress", "10.0.0.0/8", "--deny-egress", testbed.PrivateIP)
	unsnapshotted := object{"annotations": whisk.KeyValues{}.With("fireworks-snapshot", false)}
	revision := must(c.Store("fetch", node, fetcher, unsnapshotted))
	web := func(ip, path string) string { return "http://" + ip + ":" + testbed.WebPort + path }

	equal(t, "what a guest reaches", c.invoke(m, "fetch", revision, object{"urls": []string{
		rig.CouchDBURL, "http://" + rig.KafkaAddress, web(testbed.PrivateIP, "/whoami"), web(testbed.AllowedIP, "/whoami"), "API/api/v1",
	}}).Response.Result, object{"got": []string{
		"ECONNREFUSED", "ECONNREFUSED", "ECONNREFUSED", testbed.HostIP, strings.TrimPrefix(api.URL, "http://") + "/api/v1",
	}})

	c.send(m, "no activation")
	for want, change := range map[string]func(message, user object){
		"1 blacklisted namespace":                                  func(_, user object) { user["namespace"] = object{"name": "stopped"} },
		"1 memory size 256 MB exceeds allowed threshold of 128 MB": func(_, user object) { user["limits"] = object{"maxActionMemory": 128} },
		"3 could not be decrypted":                                 func(message, _ object) { message["lockedArgs"] = object{"secret": "aes-128"} },
		"3 could not be fetched":                                   func(message, _ object) { message["initArgs"] = 7 },
		"2 Valid values are: 'nodejs:18'": func(message, _ object) {
			message["action"] = object{"path": "guest", "name": "java"}
			must(c.Store("java", "java:7", "UEsDBA==", nil))
		},
		"2 in the store 's3'": func(message, _ object) {
			message["action"] = object{"path": "guest", "name": "far"}
			must(c.Store("far", node, "", object{"exec": object{"kind": node, "code": object{"attachmentName": "s3:x"}}}))
		},
	} {
		message, id := testbed.Message("fetch", revision, object{"secret": "AAAA"})
		change(message, message["user"].(object))
		activation := c.call(m, message, id)
		equal(t, "the status for "+want, fmt.Sprint(int(activation.Response.Status)), want[:1])
		contains(t, "the result", string(activation.Response.Result), want[2:])
		if activation.Namespace != "stopped" {
			c.record(activation.Namespace, id)
		}
	}

	// CouchDB takes neither 8 MB in one document nor half a surrogate pair.
	awkward := must(c.Store("awkward", node, `function main() { console.log('x'.repeat(9e6)); return {s: '\ud800'} }`, unsnapshotted))
	contains(t, "the record", string(c.record("guest", c.invoke(m, "awkward", awkward, nil).ID)), "truncated to fit", "could not be stored")

	// A controller stores an action's document first, and its attachment in the next revision.
	uploading := must(c.Store("upload", node, "", object{
		"exec": object{"kind": node, "code": object{"attachmentName": "couch:code"}}, "annotations": unsnapshotted["annotations"],
	}))
	early, earlyID := testbed.Message("upload", uploading, object{"n": 1})
	c.send(m, early)
	time.Sleep(time.Second)
	var doc object
	check(t, rig.Couch("GET", c.Prefix+"whisks/guest%2Fupload", nil, &doc))
	doc["_attachments"] = object{"code": object{"content_type": "text/plain", "data": []byte(echo)}}
	c.put("whisks", "guest/upload", doc)
	contains(t, "a call during an upload", string(c.completion("0", earlyID).Response), `"result":{"n":1}`)

	arrived, release := make(chan struct{}), make(chan struct{})
	world.Web.HandleFunc("/drain", func(w http.ResponseWriter, _ *http.Request) { close(arrived); <-release; fmt.Fprint(w, "late") })
	message, id := testbed.Message("fetch", revision, object{"urls": []string{web(testbed.PublicIP, "/drain")}})
	c.send(m, message)
	select {
	case <-arrived:
	case <-time.After(patience):
		t.Fatal("the last activation did not start")
	}
	check(t, m.Process.Signal(syscall.SIGTERM))
	eventually(t, "it has left", func() bool { return !c.Up(m.id) })
	time.Sleep(4 * time.Second)
	close(release)
	check(t, <-m.ended)
	contains(t, "its record", string(c.record("guest", id)), `"late"`)
	contains(t, "its result", string(c.completion("0", id).Response), `"late"`)
}

func TestAnInvokerLogsInOrNamesWhatIsWrong(t *testing.T) {
	c := newCluster(t)
	certificate := must(rig.Certificate(filepath.Dir(dataDir)))
	login := func(mechanism, password string) []string {
		return []string{
			"--kafka-ca-file", certificate, "--kafka-cert-file", certificate, "--kafka-key-file", certificate,
			"--kafka-sasl", mechanism, "--kafka-user", rig.User, "--kafka-password", password,
		}
	}
	start := func(flags ...string) *command {
		return newCommand(t, append(append([]string{"invoker", "--listen", "127.0.0.1:0", "--topic-prefix", c.Prefix,
			"--kafka-brokers", rig.SecureKafkaAddress}, c.databaseFlags()...), flags...)...)
	}
	for _, mechanism := range []string{"plain", "scram-sha-256"} {
		cmd := start(login(mechanism, rig.Password)...)
		check(t, cmd.Start())
		eventually(t, "it has logged in", func() bool {
			return strings.Contains(cmd.stderr.String(), "fireworks: ") || joining.MatchString(cmd.stderr.String())
		})
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait() // It may be stopped before it has joined.
		contains(t, mechanism, cmd.stderr.String(), "joining the cluster")
	}
	for want, flags := range map[string][]string{
		"SASL_AUTHENTICATION_FAILED": login("plain", "wrong"),
		"401 unauthorized":           {"--couchdb-password", "wrong"},
		"--db-actions":               {"--db-actions", "missing"},
		"certificate":                {"--couchdb-url", rig.SecureCouchDBURL},
		"--aes-128-key":              {"--aes-128-key", "c2hvcnQ="},
		"--api-host":                 {"--api-host", "nginx"},
	} {
		cmd := start(flags...)
		if cmd.Run() == nil {
			t.Errorf("%v worked", flags)
		}
		contains(t, fmt.Sprint(flags), cmd.stderr.String(), want)
	}
}

func TestDoctorListsTheStoredActionsThatCouldNotRun(t *testing.T) {
	c := newCluster(t)
	c.storeRecorded()
	var filler []object
	for n := range 450 {
		filler = append(filler, object{"_id": fmt.Sprint("guest/old", n), "exec": object{"kind": "nodejs:14", "code": echo}})
	}
	check(t, rig.Couch("POST", c.Prefix+"whisks/_bulk_docs", object{"docs": filler}, nil))
	must(c.Store("zz", "php:5.6", "<?php", nil))
	cmd := newCommand(t, append([]string{"doctor", "--cluster", "--aes-128-key", "MDEyMzQ1Njc4OWFiY2RlZg=="}, c.databaseFlags()...)...)
	_ = cmd.Run() // Its status is checked next.
	equal(t, "the exit status", cmd.ProcessState.ExitCode(), 1)
	equal(t, "the report", strings.Split(cmd.stdout.String(), "\n"), []string{
		`FAIL  "guest/lockedaes-256" ("python:3.10"): a parameter is encrypted, and --aes-256-key is not set`,
		`FAIL  "guest/zz" ("php:5.6"): its kind is not supported: name an image for it with --kind-image`,
		"note  blackbox would run on the image example/image: 1", "note  nodejs:14 would run as nodejs:18: 450",
		"note  fireworks cannot serve a cluster that keeps activations in Elasticsearch, logs in a log store (Elasticsearch, Splunk or a log driver), " +
			"or anything in MongoDB or CosmosDB; check the controllers' settings",
		"2 of 460 stored actions cannot run on fireworks", "",
	})
}
