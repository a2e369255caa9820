package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/invoker"
	"fireworks/snapshotter"
)

var traffic = object{"fireworks-warmup": "traffic"}

// Each keeps a connection alive, and sleeps so that its times level off soon.
var trafficHandlers = map[string]string{
	node: `const http = require('http'), agent = new http.Agent({keepAlive: true});
		let calls = 0, replayed = null;
		exports.afterRestore = () => { replayed = process.env.__OW_ACTIVATION_ID ?? null; };
		exports.main = async ({url}) => {
			console.log('in', process.env.__OW_ACTIVATION_ID);
			await new Promise((done, fail) => http.get(url, {agent}, (reply) => reply.resume().on('end', done)).on('error', fail));
			await new Promise((done) => setTimeout(done, 200));
			return {calls: ++calls, replayed, drawn: [require('os').hostname(), String(Math.random()), require('crypto').randomUUID()]};
		};`,
	python: `import os, random, socket, time, uuid
import requests
session, calls, replayed = requests.Session(), 0, None
def afterRestore():
    global replayed
    replayed = os.environ.get("__OW_ACTIVATION_ID")
def main(params):
    global calls
    print("in", os.environ["__OW_ACTIVATION_ID"])
    session.get(params["url"]).raise_for_status()
    time.sleep(0.2)
    calls += 1
    return {"calls": calls, "replayed": replayed, "drawn": [socket.gethostname(), str(random.random()), str(uuid.uuid4())]}`,
}

func isWarmed(e snapshotter.Entry) bool { return e.Traffic != nil }

// inTrainee calls the action until a trainee answers.
func (d deployed) inTrainee(params any) {
	eventually(d.t, d.name+" has a trainee", func() bool { return d.invoke(params).Trainee })
}

func TestClonesOfAVMThatTrafficHasWarmedStartWithItsStateAndShareNoneOfItsDraws(t *testing.T) {
	flags := []string{"--grace", "0s", "--kind-image", java + "=" + pushed("java")}
	s := serveImages(t, flags...)
	// Its calls stop before their times have levelled off.
	jvm := s.deploy(t, "warmed-java", action{kind: java, code: builtJar("draws"), main: "Draws", annotations: traffic}).snapshotted()
	jvm.inTrainee(nil)

	params := object{"url": fmt.Sprintf("http://%s:%s/whoami", testbed.PublicIP, testbed.WebPort)}
	var actions []deployed
	for kind, code := range trafficHandlers {
		d := s.deploy(t, "warmed-"+strings.Split(kind, ":")[0], action{kind: kind, code: code, annotations: traffic}).snapshotted()
		// A snapshot that is made again, with what the first calls have loaded, replaces the trainee.
		eventually(t, d.name+" is warmed", func() bool {
			for calls := 0; calls < 1024 && d.invoke(params).Trainee; calls++ {
				continue
			}
			return isWarmed(d.snapshot())
		})
		actions = append(actions, d)
	}
	equal(t, "why the JVM is not warmed", jvm.snapshot(isWarmed).Declined, "")
	s.stop()

	s = startServer(t, slices.Concat(flags, allowRegistries, []string{"--idle-timeout", "1ms"})...)
	inNewVM := func(d deployed, params any) record {
		eventually(t, "all VMs have ended", func() bool { return len(guests()) == 0 })
		return d.invoke(params)
	}
	for _, d := range actions {
		d.server = s
		warmed := d.snapshot()
		equal(t, "why it is not warmed", warmed.Declined, "")
		drawn := map[string]bool{}
		for range 2 {
			r := inNewVM(d, params)
			got := result[struct {
				Calls    int
				Replayed *string
				Drawn    []string
			}](t, r)
			equal(t, d.name+"'s start, calls and earlier ID", []any{r.Start, r.WarmedBy, got.Calls, got.Replayed},
				[]any{invoker.Restore, warmed.Traffic.Calls, warmed.Traffic.Calls + 1, nil})
			equal(t, "the activations in the log", []int{strings.Count(r.log(), "stdout: in "), strings.Count(r.log(), r.ActivationID)}, []int{1, 1})
			for _, value := range got.Drawn {
				drawn[value] = true
			}
		}
		equal(t, "different names and draws", len(drawn), 6)
		s.call("DELETE", "actions/"+d.name, nil)
	}
	jvm.server = s
	var draws []string
	for range 2 {
		r := inNewVM(jvm, nil)
		got := result[drawn](t, r)
		// That is the second value of new Random(42), after the trainee's.
		equal(t, "the JVM's calls, seeded generator and hooks", []any{r.WarmedBy, got.Seeded, got.BeforeCheckpoint, got.AfterRestore}, []any{1, 234785527, 1, 1})
		draws = slices.AppendSeq(draws, maps.Values(got.Draws))
	}
	slices.Sort(draws)
	equal(t, "the JVMs' different draws", len(slices.Compact(draws)), 26)
	s.call("DELETE", "actions/"+jvm.name, nil)
}
